package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/store"
)

// Bounds on a report. What is left out is what has the least to do with any trouble.
const (
	// MaxExchanges is how many live exchanges a report lists.
	MaxExchanges = 64
	maxEnded     = 32   // failed and refused ones, besides
	maxProducers = 256  // of one exchange
	maxConsumers = 1024 // of one exchange
	maxRows      = 1536 // producers and consumers in all, after which each list gets minRows
	minRows      = 4
)

// justFailedSeconds is how long a failure comes before exchanges that are doing well.
const justFailedSeconds = 60

// Snapshot is a daemon's state, as it hands it over.
type Snapshot struct {
	ID          uint64   // new at each start
	Listen      []string // where clients connect
	ClientFlags []string // what a command needs besides, in order to be let in
	Time        time.Time
	Draining    bool
	MemoryBytes int
	Connections int
	Pool        memseg.Stats
	Totals      exchange.Totals
	Exchanges   []exchange.Status
	Store       *store.Status // nil without a data directory
}

// Report is the body of /status, or several merged. docs/operations.md describes its fields.
type Report struct {
	ID            string          `json:"id,omitempty"`
	Listen        []string        `json:"listen,omitempty"`
	Daemons       []Daemon        `json:"daemons,omitempty"`     // in a merged report
	Filter        string          `json:"filter,omitempty"`      // the only name that is listed
	OtherNames    []string        `json:"other_names,omitempty"` // a few that exist, if that one does not
	Time          time.Time       `json:"time"`
	Cause         Cause           `json:"cause"`
	Diagnosis     string          `json:"diagnosis"`
	Notes         []string        `json:"notes,omitempty"`   // the sentences of the diagnosis that concern no one exchange
	Example       []string        `json:"example,omitempty"` // commands to try, while nothing is running
	Draining      bool            `json:"draining"`
	MemoryBytes   int             `json:"memory_bytes"`
	Connections   int             `json:"connections"`
	Pool          Pool            `json:"pool"`
	Totals        exchange.Totals `json:"totals"`
	ExchangeCount int             `json:"exchange_count"`
	EndedCount    int             `json:"ended_count"` // of those, the failed and refused
	Exchanges     []Exchange      `json:"exchanges"`   // the worst first
	Store         *Store          `json:"store,omitempty"`

	// For metrics, over all exchanges and not only those listed.
	causes map[Cause]int
	load   load
}

// Pool divides the memory for exchanges.
type Pool struct {
	TotalBytes    int `json:"total_bytes"`
	ReservedBytes int `json:"reserved_bytes"`
	LentBytes     int `json:"lent_bytes"`
	ChargedBytes  int `json:"charged_bytes"`
	FreeBytes     int `json:"free_bytes"`
	UsedBytes     int `json:"used_bytes"`   // of reserved and lent
	SharedBytes   int `json:"shared_bytes"` // of lent
}

// newReport diagnoses every exchange, or those with the name in filter, and keeps no
// more of s than the bounds allow.
func newReport(s Snapshot, filter string) *Report {
	p := s.Pool
	r := &Report{
		ID: fmt.Sprintf("%016x", s.ID), Listen: s.Listen, Filter: filter, Store: newStore(s.Store, filter),
		Time: s.Time, Draining: s.Draining, MemoryBytes: s.MemoryBytes, Connections: s.Connections, Totals: s.Totals,
		Pool: Pool{TotalBytes: p.Total, ReservedBytes: p.Reserved, LentBytes: p.Lent, ChargedBytes: p.Charged, FreeBytes: p.Free(), UsedBytes: p.InUse, SharedBytes: p.Shared},
	}
	var all []Exchange
	var names []string
	for _, x := range s.Exchanges {
		if filter == "" || x.Name == filter {
			all = append(all, newExchange(x))
		} else {
			names = append(names, x.Name)
		}
	}
	r.Notes = r.warnings("the daemon")
	addr, everywhere := localAddr(s.Listen)
	r.list(all, names, viewpoint{addr: addr, localOnly: everywhere})
	if r.ExchangeCount == r.EndedCount && filter == "" && addr != "" && !r.Draining && !r.Store.hasRuns() {
		r.Example = example(addr, s.ClientFlags)
	}
	return r
}

func example(addr string, clientFlags []string) []string {
	flags := "--addr " + shellWord(addr)
	for _, flag := range clientFlags {
		flags += " " + flag
	}
	return []string{
		"shuffled recv " + flags + " --exchange demo --index 0 | wc -l &",
		"seq 10000000 | shuffled send " + flags + " --exchange demo --consumers 1",
	}
}

// warnings words what concerns all of one daemon's exchanges.
func (r *Report) warnings(daemon string) (notes []string) {
	if p := r.Pool; p.FreeBytes < p.TotalBytes/10 {
		notes = append(notes, fmt.Sprintf("Only %s of the pool's %s is free, so %s may refuse new exchanges: raise --memory.", size(p.FreeBytes), size(p.TotalBytes), daemon))
	}
	if r.Draining {
		notes = append(notes, sentence(daemon+" is shutting down"))
	}
	return append(notes, r.Store.warnings(daemon)...)
}

// list diagnoses all the exchanges, and lists as many as fit. The filter has left out
// those with otherNames.
func (r *Report) list(all []Exchange, otherNames []string, v viewpoint) {
	if len(all) == 0 {
		r.OtherNames = nearest(otherNames, r.Filter)
	}
	relate(all)
	r.causes = map[Cause]int{}
	for i := range all {
		all[i].complete(v)
		if !all[i].Past {
			r.causes[all[i].Cause]++
		}
		r.load.add(all[i].load)
	}
	slices.SortFunc(all, func(a, b Exchange) int { return cmp.Or(byUrgency(a, b), cmp.Compare(b.Bytes, a.Bytes), byName(a, b)) })
	r.Exchanges = []Exchange{}
	live, ended := 0, 0
	for _, x := range all {
		count, limit := &live, MaxExchanges
		if x.ended() {
			count, limit = &ended, maxEnded
		}
		if *count++; *count <= limit {
			r.Exchanges = append(r.Exchanges, x)
		}
	}
	r.ExchangeCount, r.EndedCount = r.ExchangeCount+len(all), r.EndedCount+ended
	slices.SortStableFunc(r.Exchanges, func(a, b Exchange) int { return cmp.Or(byUrgency(a, b), byName(a, b)) })

	rows := maxRows
	for i := range r.Exchanges {
		x := &r.Exchanges[i]
		if x.Declared != nil { // only for those that are listed, since a header may be long
			x.Declaration, x.Declared = newDeclaration(*x.Declared), nil
		}
		producers := max(minRows, min(rows/4, maxProducers))
		x.trim(producers, max(minRows, min(rows-producers, maxConsumers)))
		rows -= len(x.Producers) + len(x.Consumers)
	}
	r.summarize(len(where(all, (*Exchange).notable)))
}

// nearest returns a few of names, first those that start most like the one that was wanted.
func nearest(names []string, wanted string) []string {
	wanted = strings.ToLower(wanted)
	shared := func(name string) (n int) {
		for name = strings.ToLower(name); n < min(len(name), len(wanted)) && name[n] == wanted[n]; {
			n++
		}
		return n
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(shared(b), shared(a)), compareNaturally(a, b)) })
	names = slices.Compact(names)
	return names[:min(len(names), namedInList)]
}

// relate tells each exchange what the other runs of its name mean for it.
func relate(all []Exchange) {
	newest := map[string]*Exchange{}
	for _, x := range where(all, func(x *Exchange) bool { return x.State == exchange.StateRunning }) {
		if other := newest[x.Name]; other == nil || x.AgeSeconds < other.AgeSeconds {
			newest[x.Name] = x
		}
	}
	refused := map[[2]string]bool{}
	for _, x := range where(all, func(x *Exchange) bool { return x.State == exchange.StateRefused }) {
		refused[[2]string{x.Name, x.Run}] = x.EndedSeconds <= justFailedSeconds
	}
	for i := range all {
		all[i].justRefused = refused[[2]string{all[i].Name, all[i].Run}]
		switch x, running := &all[i], newest[all[i].Name]; {
		case x.ended():
			x.Past = x.EndedSeconds > justFailedSeconds || running != nil && running.AgeSeconds <= x.EndedSeconds
		case x.State == exchange.StateWaiting && running != nil && running.Run == "":
			x.note("producers are sending to this name with no run id")
		case x.State == exchange.StateWaiting && running != nil:
			x.note("producers are sending to this name under the run id %s", quote(running.Run))
		}
	}
}

// notable reports whether x has a problem now.
func (x *Exchange) notable() bool { return x.Cause != CauseNone && !x.Past }

// summarize speaks for the whole report: its worst exchange, and what concerns them all.
func (r *Report) summarize(notable int) {
	live := r.ExchangeCount - r.EndedCount
	r.Cause = CauseNone
	switch {
	case notable > 0 || live == 1 && len(r.Exchanges) > 0:
		r.Cause, r.Diagnosis = r.Exchanges[0].Cause, r.Exchanges[0].Diagnosis
	case live > 0:
		r.Diagnosis = fmt.Sprintf("Nothing is holding back any of the %d exchanges.", live)
	case r.Store.hasRuns():
		r.Diagnosis = fmt.Sprintf("No exchange is running in memory. The disk holds %s.", plural(r.Store.RunCount, "stored run"))
	case len(r.OtherNames) > 0:
		var names []string
		for _, name := range r.OtherNames {
			names = append(names, quote(name))
		}
		r.Diagnosis = fmt.Sprintf("No exchange is named %s. Names in use include %s.", quote(r.Filter), list(names))
	case r.Filter != "":
		r.Diagnosis = fmt.Sprintf("No exchange named %s is running.", quote(r.Filter))
	default:
		r.Diagnosis = "No exchange is running."
	}
	var more []string
	if notable > 1 {
		more = append(more, fmt.Sprintf("See also %s.", plural(notable-1, "other exchange")))
	}
	if i := slices.IndexFunc(r.Exchanges, func(x Exchange) bool { return x.Past }); i >= 0 && notable == 0 {
		more = append(more, r.Exchanges[i].Diagnosis)
	}
	for _, s := range append(more, r.Notes...) {
		r.Diagnosis += " " + s
	}
}
