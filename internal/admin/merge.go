package admin

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/selector"
)

// sameFailureSeconds is how far apart daemons may fail one run that has no id.
const sameFailureSeconds = 5

// Daemon is one of those behind a merged report.
type Daemon struct {
	Address     string `json:"address"`         // of its admin port
	Error       string `json:"error,omitempty"` // why it did not answer
	Draining    bool   `json:"draining,omitempty"`
	Connections int    `json:"connections,omitempty"`
	Pool        Pool   `json:"pool,omitzero"`
}

// part is what one daemon says of a run.
type part struct {
	*Exchange
	daemon string
}

// runKey tells runs apart. It is not enough for those that have ended, since a daemon
// may list several failures under one key.
type runKey struct{ name, run string }

// merge gives one report for several daemons, with each exchange diagnosed anew from all
// their rows.
func merge(answers []answer, filter string) *Report {
	r := &Report{Filter: filter}
	live, ended := map[runKey][]part{}, map[runKey][]part{}
	var cutShort []string // daemons that have more live exchanges than they listed
	var unlisted, unlistedEnded int
	var names []string
	v := viewpoint{merged: true, dataAddrs: map[string]string{}}
	for _, a := range answers {
		if r.addDaemon(a); a.err != nil {
			continue
		}
		v.dataAddrs[a.addr], names = dataAddr(a.report.Listen, a.addr), append(names, a.report.OtherNames...)
		listedEnded := len(where(a.report.Exchanges, (*Exchange).ended))
		for i := range a.report.Exchanges {
			x, group := &a.report.Exchanges[i], live
			if x.ended() {
				group = ended
			}
			if key := (runKey{x.Name, x.Run}); filter == "" || x.Name == filter {
				group[key] = append(group[key], part{x, a.addr})
			} else {
				names = append(names, x.Name)
			}
		}
		moreEnded := max(0, a.report.EndedCount-listedEnded)
		more := a.report.ExchangeCount - len(a.report.Exchanges) - moreEnded
		if more > 0 {
			cutShort = append(cutShort, a.addr)
		}
		if a.report.Filter == filter {
			unlisted, unlistedEnded = max(unlisted, more), max(unlistedEnded, moreEnded)
		}
	}
	var all []Exchange
	for key, parts := range live {
		all = append(all, mergeLive(parts, ended[key], cutShort))
	}
	for _, parts := range ended {
		all = append(all, mergeEnded(parts)...)
	}
	// Daemons mostly have the same exchanges, so the largest count is the best guess.
	r.ExchangeCount, r.EndedCount = unlisted+unlistedEnded, unlistedEnded
	r.list(all, names, v)
	return r
}

func (r *Report) addDaemon(a answer) {
	if a.err != nil {
		r.Daemons = append(r.Daemons, Daemon{Address: a.addr, Error: a.err.Error()})
		r.Notes = append(r.Notes, fmt.Sprintf("The daemon at %s did not answer, so its figures are left out.", a.addr))
		return
	}
	d, p, q := a.report, &r.Pool, a.report.Pool
	r.Daemons = append(r.Daemons, Daemon{Address: a.addr, Draining: d.Draining, Connections: d.Connections, Pool: q})
	r.Notes = append(r.Notes, d.warnings("the daemon at "+a.addr)...)
	if d.Time.After(r.Time) {
		r.Time = d.Time
	}
	r.Draining, r.MemoryBytes, r.Connections = r.Draining || d.Draining, r.MemoryBytes+d.MemoryBytes, r.Connections+d.Connections
	r.Totals.Add(d.Totals)
	r.Store = r.Store.plus(d.Store, a.addr)
	*p = Pool{
		p.TotalBytes + q.TotalBytes, p.ReservedBytes + q.ReservedBytes, p.LentBytes + q.LentBytes, p.ChargedBytes + q.ChargedBytes,
		p.FreeBytes + q.FreeBytes, p.UsedBytes + q.UsedBytes, p.SharedBytes + q.SharedBytes,
	}
}

// mergeEnded lists each failure once, with the error of the daemon that saw it first.
func mergeEnded(parts []part) (all []Exchange) {
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(b.EndedSeconds, a.EndedSeconds) })
	for _, p := range parts {
		i := slices.IndexFunc(all, func(x Exchange) bool {
			return x.State == p.State && !slices.Contains(x.Daemons, p.daemon) && (p.Run != "" || x.EndedSeconds-p.EndedSeconds <= sameFailureSeconds)
		})
		if i < 0 {
			all, i = append(all, newExchange(p.Status)), len(all)
		} else {
			all[i].Records, all[i].Bytes = all[i].Records+p.Records, all[i].Bytes+p.Bytes
		}
		all[i].Daemons = append(all[i].Daemons, p.daemon)
	}
	return all
}

func mergeLive(parts, ended []part, cutShort []string) Exchange {
	x := newExchange(exchange.Status{Name: parts[0].Name, Run: parts[0].Run, State: exchange.StateWaiting})
	var running []part
	for _, p := range parts {
		x.Daemons = append(x.Daemons, p.daemon)
		x.AgeSeconds, x.Records, x.Bytes = max(x.AgeSeconds, p.AgeSeconds), x.Records+p.Records, x.Bytes+p.Bytes
		x.ClaimedBytes, x.UsedBytes = x.ClaimedBytes+p.ClaimedBytes, x.UsedBytes+p.UsedBytes
		x.ProducerCount += p.ProducerCount
		x.Partial = x.Partial || len(p.Producers) < p.ProducerCount || len(p.Consumers) < p.ConsumerCount
		for _, producer := range p.Producers {
			x.Producers = append(x.Producers, Producer{ProducerStatus: producer.ProducerStatus, Daemon: p.daemon})
		}
		if p.State == exchange.StateRunning {
			running, x.ConsumerCount = append(running, p), max(x.ConsumerCount, p.ConsumerCount)
		}
	}
	unheard := slices.ContainsFunc(cutShort, func(daemon string) bool { return !slices.Contains(x.Daemons, daemon) })
	if x.Partial = x.Partial || unheard; x.Partial {
		x.note("a daemon left out some rows, so totals may be low")
	}
	x.addFailuresElsewhere(ended)
	if len(running) > 0 {
		x.State, x.Partitioner, x.DeclaredProducers = exchange.StateRunning, running[0].Partitioner, running[0].DeclaredProducers
		x.HotKeys = mergeHotKeys(running)
		x.addConflicts(running)
		if !unheard && !x.failedElsewhere {
			x.Absent = absentFromAll(running)
		}
	}
	x.mergeGroups(parts)
	x.mergeConsumers(parts)
	return x
}

// addFailuresElsewhere notices a run that goes on here after another daemon has ended it.
// Without a run id, a failure from before it began was that of another run.
func (x *Exchange) addFailuresElsewhere(ended []part) {
	for _, p := range ended {
		if (x.Run != "" || p.EndedSeconds < x.AgeSeconds) && !slices.Contains(x.Daemons, p.daemon) {
			x.failedElsewhere = true
			x.add(problem(CauseFailed, "the daemon at %s lists the run as %s, %s ago: %s", p.daemon, p.State, span(p.EndedSeconds), printable(clip(p.Error))))
			return
		}
	}
}

func (x *Exchange) addConflicts(running []part) {
	if how := disagreement(running); how != "" {
		x.add(problem(CauseConflict, "producers disagree: %s", how))
	}
	holders := map[int]Producer{}
	for _, p := range x.Producers {
		if x.DeclaredProducers == 0 || p.State != exchange.StateConnected {
			continue
		}
		if other, ok := holders[p.Index]; ok && other.Daemon != p.Daemon {
			x.add(problem(CauseConflict, "two producers have index %d: %s at %s, and %s at %s", p.Index, quote(other.Label), other.Daemon, quote(p.Label), p.Daemon))
			return
		}
		holders[p.Index] = p
	}
}

// absentFromAll returns the producers that no daemon has seen, or has heard the end of.
func absentFromAll(running []part) (absent []int) {
	for index := range min(running[0].DeclaredProducers, selector.MaxKeyGroups) {
		if !slices.ContainsFunc(running, func(p part) bool { return p.knows(index) }) {
			absent = append(absent, index)
		}
	}
	return absent
}

func (p part) knows(producer int) bool {
	if p.AbsentProducers == nil { // a daemon of a version that does not say
		return len(p.Producers) < p.ProducerCount || slices.ContainsFunc(p.Producers, func(q Producer) bool { return q.Index == producer })
	}
	return !slices.ContainsFunc(p.AbsentProducers, func(r [2]int) bool { return r[0] <= producer && producer <= r[1] })
}

// mergeHotKeys weighs each daemon's shares by its mean rate, for want of its recent one.
func mergeHotKeys(running []part) (keys []exchange.HotKey) {
	rate := func(p part) float64 { return float64(p.Records) / math.Max(p.AgeSeconds, 0.001) }
	total, most := 0.0, 0
	for _, p := range running {
		total, most = total+rate(p), max(most, len(p.HotKeys))
	}
	for _, p := range running {
		for _, k := range p.HotKeys {
			k.Share *= rate(p) / math.Max(total, math.SmallestNonzeroFloat64)
			if i := slices.IndexFunc(keys, func(o exchange.HotKey) bool { return o.Key == k.Key }); i >= 0 {
				keys[i].Share += k.Share
			} else {
				keys = append(keys, k)
			}
		}
	}
	slices.SortStableFunc(keys, func(a, b exchange.HotKey) int { return cmp.Compare(b.Share, a.Share) })
	return keys[:min(len(keys), most)]
}

// sighting is one daemon's row for a consumer.
type sighting struct {
	exchange.ConsumerStatus
	daemon string
	needed bool // the daemon has records for it, or a producer that may send some
}

func (x *Exchange) mergeConsumers(parts []part) {
	sightings := map[int][]sighting{}
	for _, p := range parts {
		p.sortRows()
		wired := p.wiredTo(func(*Producer) bool { return true })
		for i, c := range p.Consumers {
			sightings[c.Index] = append(sightings[c.Index], sighting{c.ConsumerStatus, p.daemon, wired[i] || c.UnconfirmedBytes > 0})
		}
	}
	for _, index := range slices.Sorted(maps.Keys(sightings)) {
		x.Consumers = append(x.Consumers, mergeConsumer(sightings[index]))
	}
	x.ConsumerCount = max(x.ConsumerCount, len(x.Consumers))
	if x.Group == nil { // a partition may move between two daemons' answers
		x.addSplitConsumer(sightings)
	}
	x.noteIdleDaemons(parts)
}

// mergeConsumer adds up a consumer's rows. It has the worst state that any daemon which
// needs it reports, unless one knows that it has finished.
func mergeConsumer(sightings []sighting) Consumer {
	var c Consumer
	in := func(state string) []*sighting {
		return where(sightings, func(s *sighting) bool { return s.State == state })
	}
	var transports []string
	for _, s := range sightings {
		if s.Transport != "" && !slices.Contains(transports, s.Transport) {
			transports = append(transports, s.Transport)
		}
		c.Index, c.Label, c.Transport = s.Index, cmp.Or(c.Label, s.Label), strings.Join(transports, "+")
		c.Records, c.ConfirmedRecords = c.Records+s.Records, c.ConfirmedRecords+s.ConfirmedRecords
		c.BacklogBytes, c.UnconfirmedBytes, c.CreditBytes = c.BacklogBytes+s.BacklogBytes, c.UnconfirmedBytes+s.UnconfirmedBytes, c.CreditBytes+s.CreditBytes
		c.LagSeconds, c.StalledSeconds = max(c.LagSeconds, s.LagSeconds), max(c.StalledSeconds, s.StalledSeconds)
	}
	if len(in(exchange.StateFinished)) > 0 && c.UnconfirmedBytes == 0 {
		c.State = exchange.StateFinished
		return c
	}
	connected := in(exchange.StateConnected)
	c.State = exchange.StateConnected
	for _, state := range []string{exchange.StateMissing, exchange.StateAway} {
		for _, s := range in(state) {
			if len(connected) > 0 && !s.needed {
				continue
			}
			if c.State != state {
				c.State, c.AwaySeconds = state, 0
			}
			c.AwaySeconds = max(c.AwaySeconds, s.AwaySeconds)
			if len(connected) > 0 {
				c.Label, c.MissingFrom = connected[0].Label, append(c.MissingFrom, s.daemon)
			}
		}
	}
	return c
}

// addSplitConsumer notices two processes that share an index, each at its own daemons.
func (x *Exchange) addSplitConsumer(sightings map[int][]sighting) {
	for _, c := range x.Consumers {
		connected := where(sightings[c.Index], func(s *sighting) bool { return s.State == exchange.StateConnected })
		for _, s := range connected {
			if first := connected[0]; s.Label != first.Label {
				x.add(problem(CauseConflict, "two consumers have index %d: %s at %s, and %s at %s", c.Index, quote(first.Label), first.daemon, quote(s.Label), s.daemon))
				return
			}
		}
	}
}

// noteIdleDaemons names consumers that a daemon lacks while it has no producer. That does
// no harm until one comes.
func (x *Exchange) noteIdleDaemons(parts []part) {
	var indexes []int
	var daemons []string
	for _, p := range parts {
		if p.State != exchange.StateWaiting || len(p.Consumers) < p.ConsumerCount {
			continue
		}
		for _, c := range x.Consumers {
			if _, there := slices.BinarySearchFunc(p.Consumers, c.Index, hasIndex); !there && c.State == exchange.StateConnected {
				indexes, daemons = append(indexes, c.Index), append(daemons, p.daemon)
			}
		}
	}
	slices.Sort(indexes)
	if indexes = slices.Compact(indexes); len(indexes) > 0 {
		x.note("%s %s missing from %s, where no producer has come yet", series("consumer", indexes), agree(indexes, "is", "are"), list(slices.Compact(daemons)))
	}
}
