package admin

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/selector"
)

// Cause is the answer to "why is it slow?", for programs.
type Cause string

// The causes. docs/operations.md says what to do about each.
const (
	CauseConflict        Cause = "conflict" // only among several daemons
	CauseFailed          Cause = "failed"
	CauseHandoverStuck   Cause = "handover_stuck"
	CauseConsumerMissing Cause = "consumer_missing"
	CauseConsumerStalled Cause = "consumer_stalled"
	CauseProducerAway    Cause = "producer_away"
	CauseConsumerSlow    Cause = "consumer_slow"
	CauseBarrier         Cause = "barrier"
	CauseProducerAbsent  Cause = "producer_absent"
	CauseSkew            Cause = "skew"
	CauseNone            Cause = "none"
)

// causes holds those that one daemon can find, the worst first.
var causes = []Cause{
	CauseFailed, CauseHandoverStuck, CauseConsumerMissing, CauseConsumerStalled, CauseProducerAway, CauseConsumerSlow,
	CauseBarrier, CauseProducerAbsent, CauseSkew, CauseNone,
}

// rank is lower for a worse cause, and lowest for a conflict.
func (c Cause) rank() int { return slices.Index(causes, c) }

// Problem is one thing that is wrong with an exchange.
type Problem struct {
	Cause Cause  `json:"cause"`
	Text  string `json:"text"` // a clause, to follow the exchange's name
}

func problem(cause Cause, format string, args ...any) Problem {
	return Problem{Cause: cause, Text: fmt.Sprintf(format, args...)}
}

const (
	notableSkew     = 1.3
	notableKeyShare = 0.1
)

// viewpoint is where an exchange is seen from.
type viewpoint struct {
	merged    bool              // from several daemons
	dataAddrs map[string]string // theirs, by admin address
	addr      string            // of the only daemon
	localOnly bool              // addr stands in for all the addresses of its machine
}

func (v viewpoint) place() string {
	if v.merged {
		return "the daemons that answered"
	}
	return "this daemon"
}

// diagnose judges every row of x and adds every problem to those that it has. The first
// problem is its cause.
func (x *Exchange) diagnose(v viewpoint) {
	x.judge()
	x.addStuckHandovers()
	switch x.State {
	case exchange.StateFailed:
		x.add(problem(CauseFailed, "the run failed %s ago: %s", span(x.EndedSeconds), printable(x.Error)))
	case exchange.StateRefused:
		x.add(problem(CauseFailed, "the job was refused %s ago: %s", span(x.EndedSeconds), printable(x.Error)))
	case exchange.StateWaiting:
		if x.justRefused {
			x.add(problem(CauseProducerAbsent, "consumers have waited %s for a producer, and the rest of the job has been refused", span(x.AgeSeconds)))
		} else if !x.failedElsewhere && (v.merged || x.Group == nil || len(x.Consumers) == 0) { // a coordinator needs none
			x.add(problem(CauseProducerAbsent, "no producer has come to %s in the %s that consumers have waited: start one, or check the exchange's name and run id", v.place(), span(x.AgeSeconds)))
		}
	default:
		x.diagnoseRunning(v)
	}
	calm := len(x.Problems) == 0
	x.addSkew()
	x.addHotKey()
	if len(x.Problems) > 0 {
		x.Cause = x.Problems[0].Cause
	}

	var clauses []string
	if calm {
		clauses = append(clauses, "nothing is holding producers back")
	}
	for _, p := range x.Problems {
		clauses = append(clauses, p.Text)
	}
	x.Diagnosis = fmt.Sprintf("In %s, %s.", x.title(), strings.TrimSuffix(clauses[0], "."))
	for _, clause := range slices.Concat(clauses[1:], x.Notes) {
		x.Diagnosis += " " + sentence(clause)
	}
	if x.Abandoned { // with no full stop, which would be copied along with the command
		x.Command = x.cancelCommand(v)
		place := ""
		if v.localOnly {
			place = " on the daemon's machine"
		}
		x.Diagnosis += " If nobody is coming back, end the run" + place + " with: " + x.Command
	}
}

func (x *Exchange) add(problems ...Problem) { x.Problems = append(x.Problems, problems...) }

func (x *Exchange) note(format string, args ...any) {
	x.Notes = append(x.Notes, fmt.Sprintf(format, args...))
}

// diagnoseRunning puts first what holds a producer back. A lost producer comes next,
// since consumers that leave or stop confirming are often its effect.
func (x *Exchange) diagnoseRunning(v viewpoint) {
	away := x.producers(ConditionAway)
	var harmless []Problem
	for _, kind := range consumerTroubles {
		consumers := x.consumers(kind.condition)
		if len(consumers) == 0 {
			continue
		}
		for _, c := range consumers {
			c.Blamed = c.UnconfirmedBytes > 0 || len(away) == 0
		}
		if held := x.waitingOn(consumers); len(held) > 0 {
			x.add(x.describe(kind, consumers, held))
		} else {
			harmless = append(harmless, x.describe(kind, consumers, nil))
		}
	}
	if len(away) > 0 {
		x.add(x.describeAway(away))
	}
	x.add(harmless...)

	absent, late := x.Absent, where(x.Producers, owes(x.barrier()))
	// One that a consumer holds back has been named above, and is named again only for a second reason.
	waiting := where(x.Producers, func(p *Producer) bool {
		return p.Condition == ConditionBarrier || p.Condition == ConditionHeld && p.Barrier > 0 && len(late) > 0
	})
	if len(waiting) > 0 {
		x.add(x.describeBarrier(v, waiting, late))
	}
	// Until this daemon's own producers end, absent ones are normal: in a deployment of
	// sidecars, all but one are elsewhere.
	sending := slices.ContainsFunc(x.Producers, func(p Producer) bool { return p.State == exchange.StateConnected })
	switch {
	case len(absent) > 0 && v.merged:
		x.add(problem(CauseProducerAbsent, "consumers are waiting for %s, which %s not come to any daemon that answered", series("producer", absent), agree(absent, "has", "have")))
	case len(absent) > 0 && !sending:
		x.add(problem(CauseProducerAbsent, "consumers are waiting for %s, which %s not started or %s another daemon",
			series("producer", absent), agree(absent, "has", "have"), agree(absent, "uses", "use")))
	case len(absent) > 0 && len(waiting) == 0:
		x.note("not seen at this daemon: %s", series("producer", absent))
	}
	x.Abandoned = x.abandoned(away)
}

// abandoned reports whether no producer is at work, and the run cannot go on as it is.
func (x *Exchange) abandoned(away []*Producer) bool {
	if slices.ContainsFunc(x.Producers, func(p Producer) bool { return p.State == exchange.StateConnected || p.BlockedSeconds > 0 }) {
		return false
	}
	if x.DeclaredProducers > 0 && len(away) > 0 {
		return true
	}
	closing := len(x.producers(exchange.StateEnded)) > 0 // and so still waiting for its consumers
	reading := slices.ContainsFunc(x.Consumers, func(c Consumer) bool { return c.State == exchange.StateConnected })
	return len(x.Producers) > 0 && !closing && !reading && len(x.consumers(ConditionAway, ConditionMissing)) > 0
}

func (x *Exchange) cancelCommand(v viewpoint) string {
	command := "shuffled cancel --addr " + shellWord(v.addrFlag(x.Daemons)) + " --exchange=" + shellWord(x.Name)
	if x.Run != "" {
		command += " --run=" + shellWord(x.Run)
	}
	return command
}

// consumerTrouble says how to word the consumers in one condition.
type consumerTrouble struct {
	condition Condition
	cause     Cause
	did       string
	seconds   func(*Consumer) float64
}

var consumerTroubles = []consumerTrouble{
	{ConditionAway, CauseConsumerMissing, "been disconnected for %s", func(c *Consumer) float64 { return c.AwaySeconds }},
	{ConditionMissing, CauseConsumerMissing, "not connected in %s", func(c *Consumer) float64 { return c.AwaySeconds }},
	{ConditionStalled, CauseConsumerStalled, "confirmed nothing for %s", func(c *Consumer) float64 { return c.StalledSeconds }},
	{ConditionSlow, CauseConsumerSlow, "fallen %s behind", lagOf},
}

func lagOf(c *Consumer) float64 { return c.LagSeconds }

func (x *Exchange) describe(kind consumerTrouble, consumers []*Consumer, held []*Producer) Problem {
	var indexes []int
	var unconfirmed, backlog, credit int
	for _, c := range consumers {
		indexes = append(indexes, c.Index)
		unconfirmed, backlog, credit = unconfirmed+c.UnconfirmedBytes, backlog+c.BacklogBytes, credit+c.CreditBytes
	}
	who := series(x.noun(), indexes)
	if len(consumers) == 1 || x.Group != nil && !slices.ContainsFunc(consumers, func(c *Consumer) bool { return c.Label != consumers[0].Label }) {
		who = labelled(who, consumers[0].Label)
	} else if len(consumers) == x.ConsumerCount {
		who = fmt.Sprintf("all %d %ss", len(consumers), x.noun())
	}
	text := fmt.Sprintf("%s %s "+kind.did, who, agree(consumers, "has", "have"), spans(consumers, kind.seconds))
	if kind.condition == ConditionStalled && slices.ContainsFunc(consumers, (*Consumer).wasBehind) {
		text += fmt.Sprintf(" and %s %s behind", agree(consumers, "is", "are"), spans(consumers, lagOf))
	}
	if len(held) > 0 {
		text += fmt.Sprintf(", holding back %s for %s", nameProducers(held), span(longestWait(held)))
	} else if unconfirmed > 0 && !slices.ContainsFunc(x.Producers, func(p Producer) bool { return p.BlockedSeconds > 0 || p.Condition == ConditionAway }) {
		text += ", though no producer is waiting yet"
	}
	if unconfirmed > 0 {
		text += fmt.Sprintf(" (%s unconfirmed, %s backlog, %s credit)", size(unconfirmed), size(backlog), size(credit))
	}
	return Problem{Cause: kind.cause, Text: text + describeMissingFrom(consumers)}
}

// describeMissingFrom words the consumers that are connected to only some of the daemons.
func describeMissingFrom(consumers []*Consumer) string {
	var indexes []int
	var daemons []string
	for _, c := range consumers {
		if len(c.MissingFrom) > 0 {
			indexes, daemons = append(indexes, c.Index), append(daemons, c.MissingFrom...)
		}
	}
	if len(indexes) == 0 {
		return ""
	}
	slices.Sort(daemons)
	return fmt.Sprintf("; %s %s missing from %s but connected elsewhere, so check that %s --addr covers every daemon",
		series("consumer", indexes), agree(indexes, "is", "are"), list(slices.Compact(daemons)), agree(indexes, "its", "their"))
}

func nameProducers(producers []*Producer) string {
	var indexes []int
	for _, p := range producers {
		indexes = append(indexes, p.Index)
	}
	if len(producers) == 1 {
		return labelled(series("producer", indexes), producers[0].Label)
	}
	return series("producer", indexes)
}

func longestWait(producers []*Producer) (seconds float64) {
	for _, p := range producers {
		seconds = max(seconds, p.BlockedSeconds)
	}
	return seconds
}

func (x *Exchange) describeAway(away []*Producer) Problem {
	outcome := "the exchange fails"
	if x.DeclaredProducers == 0 {
		outcome = "the exchange goes on without " + agree(away, "it", "them")
	}
	return problem(CauseProducerAway, "%s %s been disconnected for %s; when the grace period ends, %s",
		nameProducers(away), agree(away, "has", "have"), spans(away, func(p *Producer) float64 { return p.AwaySeconds }), outcome)
}

func (x *Exchange) describeBarrier(v viewpoint, waiting, late []*Producer) Problem {
	id, reason := x.barrier(), "consumers have not confirmed"
	if len(late) > 0 {
		reason = fmt.Sprintf("%s %s not sent", nameProducers(late), agree(late, "has", "have"))
	} else if len(x.Absent) > 0 {
		reason += fmt.Sprintf(", or %s (not seen at %s) %s not sent", series("producer", x.Absent), v.place(), agree(x.Absent, "has", "have"))
	}
	verb := agree(waiting, "is", "are") + " waiting"
	if wait := longestWait(waiting); wait > 0 {
		verb = agree(waiting, "has", "have") + " waited " + span(wait)
	}
	return problem(CauseBarrier, "%s %s behind barrier %d, which %s", nameProducers(waiting), verb, id, reason)
}

func (x *Exchange) keyed() bool {
	return x.Partitioner == selector.Hash.String() || x.Partitioner == selector.Custom.String()
}

// addSkew names the busiest consumer, if keys and not chance made it so.
func (x *Exchange) addSkew() {
	total := 0.0
	for _, c := range x.Consumers {
		total += float64(c.Records)
	}
	if total == 0 || x.Partial {
		return
	}
	busiest := slices.MaxFunc(x.Consumers, func(a, b Consumer) int { return cmp.Compare(a.Records, b.Records) })
	most, mean := float64(busiest.Records), total/float64(len(x.Consumers))
	x.Skew = math.Round(100*most/mean) / 100
	if x.keyed() && x.Skew >= notableSkew && most-mean > 6*math.Sqrt(mean)+10 {
		x.add(problem(CauseSkew, "%s %d gets %s of the records, %.1f times an even share", x.noun(), busiest.Index, percent(most/total), x.Skew))
	}
}

func (x *Exchange) addHotKey() {
	if !x.keyed() || len(x.HotKeys) == 0 {
		return
	}
	if k := x.HotKeys[0]; k.Consumer != exchange.NoConsumer && (k.Share >= notableKeyShare || k.Share*float64(x.ConsumerCount) > 1) {
		x.note("key %s is %s of recent records, and goes to %s %d", quote(k.Key), percent(k.Share), x.noun(), k.Consumer)
	}
}
