package admin

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/selector"
)

// Cause is the answer to "why is it slow?", for programs.
type Cause string

// The causes. docs/operations.md says what to do about each.
const (
	CauseFailed          Cause = "failed"
	CauseConsumerMissing Cause = "consumer_missing"
	CauseConsumerStalled Cause = "consumer_stalled"
	CauseProducerAway    Cause = "producer_away"
	CauseConsumerSlow    Cause = "consumer_slow"
	CauseBarrier         Cause = "barrier"
	CauseProducerAbsent  Cause = "producer_absent"
	CauseSkew            Cause = "skew"
	CauseNone            Cause = "none"
)

// causes holds them all, the worst first.
var causes = []Cause{
	CauseFailed, CauseConsumerMissing, CauseConsumerStalled, CauseProducerAway, CauseConsumerSlow,
	CauseBarrier, CauseProducerAbsent, CauseSkew, CauseNone,
}

func (c Cause) rank() int { return slices.Index(causes, c) }

// A producer at full speed is often blocked by its own buffer, so that alone blames
// nobody. These say how far behind a consumer must be as well.
const (
	stalledSeconds      = 1
	quietStalledSeconds = 10 // while no producer waits: it may confirm by hand, and seldom
	slowSeconds         = 0.15
	outlierSeconds      = 0.03 // for a few consumers that hold outlierShare of what is unconfirmed
	outlierShare        = 0.8

	notableSkew     = 1.3
	notableKeyShare = 0.1
)

// finding is the diagnosis of one exchange.
type finding struct {
	x        *exchange.Status
	cause    Cause
	sentence string
	blamed   []int // positions in x.Consumers, which are their indexes
	held     []int // positions in x.Producers
	skew     float64
}

// diagnose names the one cause that best explains x. It depends on nothing else.
func diagnose(x *exchange.Status) finding {
	f := finding{x: x, cause: CauseNone, sentence: "nothing is holding producers back"}
	for _, check := range []func() bool{
		f.failed, f.undeclared, f.missingConsumers, f.awayProducers, f.lateForBarrier, f.stalledConsumers, f.slowConsumers, f.atBarrier, f.onlyAbsentLeft,
	} {
		if check() {
			break
		}
	}
	f.sentence = fmt.Sprintf("In %q, %s.", x.Name, f.sentence)
	f.addSkew()
	if len(x.Absent) > 0 && f.cause != CauseProducerAbsent && f.cause != CauseBarrier {
		f.sentence += fmt.Sprintf(" Not seen at this daemon: %s.", series("producer", x.Absent))
	}
	return f
}

func (f *finding) say(cause Cause, format string, args ...any) bool {
	f.cause, f.sentence = cause, fmt.Sprintf(format, args...)
	return true
}

func where[T any](rows []T, match func(T) bool) (positions []int) {
	for i, row := range rows {
		if match(row) {
			positions = append(positions, i)
		}
	}
	return positions
}

func (f *finding) failed() bool {
	return f.x.State == exchange.StateFailed && f.say(CauseFailed, "the run has failed: %s", printable(clip(f.x.Error)))
}

func (f *finding) undeclared() bool {
	return f.x.State == exchange.StateWaiting &&
		f.say(CauseProducerAbsent, "no producer has come to this daemon in the %s that consumers have waited: start one, or check the exchange's name", span(f.x.AgeSeconds))
}

func (f *finding) missingConsumers() bool {
	for _, kind := range []struct{ state, did string }{
		{exchange.StateAway, "been disconnected for"}, {exchange.StateMissing, "not connected in"},
	} {
		if gone := where(f.x.Consumers, func(c exchange.ConsumerStatus) bool { return c.State == kind.state }); len(gone) > 0 {
			return f.blame(CauseConsumerMissing, gone, kind.did+" %s", func(c exchange.ConsumerStatus) float64 { return c.AwaySeconds })
		}
	}
	return false
}

func (f *finding) stalledConsumers() bool {
	stalledFor := func(seconds float64) []int {
		return where(f.x.Consumers, func(c exchange.ConsumerStatus) bool { return c.StalledSeconds >= seconds })
	}
	stalled := stalledFor(stalledSeconds)
	if len(f.waitingOn(stalled)) == 0 {
		stalled = stalledFor(quietStalledSeconds)
	}
	return len(stalled) > 0 &&
		f.blame(CauseConsumerStalled, stalled, "confirmed nothing for %s", func(c exchange.ConsumerStatus) float64 { return c.StalledSeconds })
}

func (f *finding) slowConsumers() bool {
	worst, all, theirs := 0.0, 0, 0
	for _, c := range f.x.Consumers {
		worst, all = max(worst, c.LagSeconds), all+c.UnconfirmedBytes
	}
	slow := where(f.x.Consumers, func(c exchange.ConsumerStatus) bool { return c.LagSeconds >= worst/2 })
	for _, i := range slow {
		theirs += f.x.Consumers[i].UnconfirmedBytes
	}
	outliers := 2*len(slow) <= len(f.x.Consumers) && float64(theirs) >= outlierShare*float64(all)
	return (worst >= slowSeconds || outliers && worst >= outlierSeconds) && len(f.waitingOn(slow)) > 0 &&
		f.blame(CauseConsumerSlow, slow, "fallen %s behind", func(c exchange.ConsumerStatus) float64 { return c.LagSeconds })
}

// waitingOn returns the blocked producers that one of these consumers has yet to answer.
func (f *finding) waitingOn(consumers []int) []int {
	owing := slices.DeleteFunc(slices.Clone(consumers), func(i int) bool { return f.x.Consumers[i].UnconfirmedBytes == 0 })
	return where(f.x.Producers, func(p exchange.ProducerStatus) bool {
		i, _ := slices.BinarySearch(owing, p.FirstConsumer)
		return p.BlockedSeconds > 0 && i < len(owing) && owing[i] <= p.LastConsumer
	})
}

// blame words what consumers have done, with the least of their times, and its effect.
func (f *finding) blame(cause Cause, consumers []int, did string, seconds func(exchange.ConsumerStatus) float64) bool {
	f.blamed, f.held = consumers, f.waitingOn(consumers)
	least, unconfirmed, backlog, credit := math.Inf(1), 0, 0, 0
	for _, i := range consumers {
		c := f.x.Consumers[i]
		least, unconfirmed, backlog, credit = min(least, seconds(c)), unconfirmed+c.UnconfirmedBytes, backlog+c.BacklogBytes, credit+c.CreditBytes
	}
	who, long, effect := series("consumer", consumers), "at least "+span(least), ", though no producer is waiting yet"
	if len(consumers) == 1 {
		who, long = labelled(who, f.x.Consumers[consumers[0]].Label), span(least)
	} else if len(consumers) == len(f.x.Consumers) {
		who = fmt.Sprintf("all %d consumers", len(consumers))
	}
	if len(f.held) > 0 {
		effect = fmt.Sprintf(", holding back %s for %s", f.producers(f.held), span(f.longestWait()))
	}
	return f.say(cause, "%s %s %s%s (%s unconfirmed, %s backlog, %s credit)",
		who, agree(consumers, "has", "have"), fmt.Sprintf(did, long), effect, size(unconfirmed), size(backlog), size(credit))
}

// producers names the producers at those positions.
func (f *finding) producers(positions []int) string {
	indexes := make([]int, len(positions))
	for i, at := range positions {
		indexes[i] = f.x.Producers[at].Index
	}
	slices.Sort(indexes)
	if len(positions) == 1 {
		return labelled(series("producer", indexes), f.x.Producers[positions[0]].Label)
	}
	return series("producer", indexes)
}

func (f *finding) longestWait() (seconds float64) {
	for _, i := range f.held {
		seconds = max(seconds, f.x.Producers[i].BlockedSeconds)
	}
	return seconds
}

func (f *finding) awayProducers() bool {
	away := where(f.x.Producers, func(p exchange.ProducerStatus) bool { return p.State == exchange.StateAway })
	if len(away) == 0 {
		return false
	}
	least, outcome := math.Inf(1), "the exchange fails"
	for _, i := range away {
		least = min(least, f.x.Producers[i].AwaySeconds)
	}
	if f.x.DeclaredProducers == 0 {
		outcome = "the exchange goes on without " + agree(away, "it", "them")
	}
	return f.say(CauseProducerAway, "%s %s been disconnected for %s; when the grace period ends, %s", f.producers(away), agree(away, "has", "have"), span(least), outcome)
}

// barrier returns the highest barrier that producers are waiting behind, and those producers.
func (f *finding) barrier() (id uint64, waiting []int) {
	for _, p := range f.x.Producers {
		id = max(id, p.Barrier)
	}
	return id, where(f.x.Producers, func(p exchange.ProducerStatus) bool { return id > 0 && p.Barrier == id })
}

// lateForBarrier comes before consumers are blamed, since those that confirm only at
// barriers look stalled until the last producer has sent its own.
func (f *finding) lateForBarrier() bool {
	id, waiting := f.barrier()
	first, last := math.MaxInt, -1
	for _, i := range waiting {
		first, last = min(first, f.x.Producers[i].FirstConsumer), max(last, f.x.Producers[i].LastConsumer)
	}
	late := where(f.x.Producers, func(p exchange.ProducerStatus) bool {
		return p.State == exchange.StateConnected && p.Barrier < id && p.BlockedSeconds == 0 && p.FirstConsumer <= last && p.LastConsumer >= first
	})
	return len(late) > 0 && f.sayBarrier(fmt.Sprintf("%s %s not sent", f.producers(late), agree(late, "has", "have")))
}

func (f *finding) atBarrier() bool {
	switch id, _ := f.barrier(); {
	case id == 0:
		return false
	case len(f.x.Absent) > 0:
		return f.sayBarrier(fmt.Sprintf("consumers have not confirmed, or %s (not seen at this daemon) %s not sent", series("producer", f.x.Absent), agree(f.x.Absent, "has", "have")))
	}
	return f.sayBarrier("consumers have not confirmed")
}

func (f *finding) sayBarrier(reason string) bool {
	id, waiting := f.barrier()
	f.held = waiting
	verb := agree(waiting, "is", "are") + " waiting"
	if wait := f.longestWait(); wait > 0 {
		verb = agree(waiting, "has", "have") + " waited " + span(wait)
	}
	return f.say(CauseBarrier, "%s %s behind barrier %d, which %s", f.producers(waiting), verb, id, reason)
}

// onlyAbsentLeft waits for this daemon's own producers to end, since until then absent
// ones are normal: in a deployment of sidecars, all but one are elsewhere.
func (f *finding) onlyAbsentLeft() bool {
	absent := f.x.Absent
	return len(absent) > 0 && !slices.ContainsFunc(f.x.Producers, func(p exchange.ProducerStatus) bool { return p.State == exchange.StateConnected }) &&
		f.say(CauseProducerAbsent, "consumers are waiting for %s, which %s not started or %s another daemon", series("producer", absent), agree(absent, "has", "have"), agree(absent, "uses", "use"))
}

// addSkew names the busiest consumer, if keys and not chance made it so, and the hottest key.
func (f *finding) addSkew() {
	x, total := f.x, 0.0
	for _, c := range x.Consumers {
		total += float64(c.Records)
	}
	if total == 0 {
		return
	}
	busiest := slices.MaxFunc(x.Consumers, func(a, b exchange.ConsumerStatus) int { return cmp.Compare(a.Records, b.Records) })
	most, mean := float64(busiest.Records), total/float64(len(x.Consumers))
	f.skew = math.Round(100*most/mean) / 100
	keyed := x.Partitioner == selector.Hash.String() || x.Partitioner == selector.Custom.String()
	if keyed && f.skew >= notableSkew && most-mean > 6*math.Sqrt(mean)+10 {
		f.sentence += fmt.Sprintf(" Consumer %d gets %s of the records, %.1f times an even share.", busiest.Index, percent(most/total), f.skew)
		if f.cause == CauseNone {
			f.cause = CauseSkew
		}
	}
	if keyed && len(x.HotKeys) > 0 && (x.HotKeys[0].Share >= notableKeyShare || x.HotKeys[0].Share > mean/total) {
		k := x.HotKeys[0]
		f.sentence += fmt.Sprintf(" Key %q is %s of recent records, and goes to consumer %d.", k.Key, percent(k.Share), k.Consumer)
	}
}
