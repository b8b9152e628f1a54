package exchange_test

import (
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/selector"
)

// twoLargeProducers returns a producer that has been lent the reserve for a record of that
// size, and one that waits its turn with another. The clock never moves in the tests that
// use it, so no heartbeat can make up for a missing wake-up.
func twoLargeProducers(t *testing.T, size int) (holder, waiter, c *peer, cost int) {
	d := newDaemon(t, 2, 1)
	waiter = d.producer(1)
	holder, c = d.pair(manual)
	cost = holder.ask(text(size))
	waiter.ask(text(size))
	check.Equal(t, holder.credit, cost)
	check.Equal(t, waiter.credit, waiter.exclusive())
	return holder, waiter, c, cost
}

func TestTheReserveMovesOnWhenItsRecordIsConfirmed(t *testing.T) {
	holder, waiter, c, cost := twoLargeProducers(t, maxRecord)
	holder.send(0, text(maxRecord))
	check.Equal(t, waiter.credit, waiter.exclusive())
	c.confirm(holder.at(1))
	check.Equal(t, waiter.credit, cost)
}

func TestTheReserveMovesOnWhenEnoughOfItWasOnlyForGathering(t *testing.T) {
	holder, waiter, _, cost := twoLargeProducers(t, 150_000)
	holder.send(0, text(150_000))
	check.Equal(t, waiter.credit, cost)
}

func TestTheReserveMovesOnWhenItsHolderIsCut(t *testing.T) {
	holder, waiter, _, cost := twoLargeProducers(t, maxRecord)
	holder.cut()
	check.Equal(t, waiter.credit, cost)
}

func TestTheReserveMovesOnWhenItsHolderIsAwayAndItsRecordIsConfirmed(t *testing.T) {
	holder, waiter, c, cost := twoLargeProducers(t, maxRecord)
	holder.send(0, text(maxRecord))
	holder.cut()
	c.confirm(holder.at(1))
	check.Equal(t, waiter.credit, cost)
}

func TestAProducersBacklogBorrowsCreditUntilItIsHandedBack(t *testing.T) {
	d := newDaemon(t, 1, 1)
	d.FloatingBuffers = 4
	p, _ := d.pair()
	p.say(frame.TypeBacklog, 100, 1<<20)
	check.Equal(t, p.credit, p.exclusive()+4*memseg.SegmentBytes)
	check.Equal(t, d.Pool.Stats().Lent, 4*memseg.SegmentBytes)
	p.say(frame.TypeRelease, 4*memseg.SegmentBytes)
	check.Equal(t, d.Pool.Stats().Lent, 0)
}

func TestAnIdleLinkHandsAConsumersCreditBack(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair(stingy)
	c.say(frame.TypeCredit, rules.ConsumerCredit+1027)
	p.send(0, "a")
	d.pass(timeout * 2 / 5)
	c.hears("#1/0:a")
	d.pass(timeout * 2 / 5)
	c.hears("release 1000")
	d.pass(timeout)
	c.hears()
	check.Equal(t, d.status().Consumers[0].CreditBytes, rules.ConsumerCredit)
}

func TestALinkStaysIdleIfItsBacklogIsConfirmedBeforeItIsSent(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.producer(0, replaying(0, 1)), d.consumer(0, stingy).isIn()
	c.say(frame.TypeCredit, 64<<10+5)
	c.confirm(p.at(1))
	p.send(0, "a")
	d.pass(timeout * 2 / 5)
	c.hears("release 5")
}

func TestAProducerIsToldOfFreedMemoryOnlyWhenThatIsWorthIt(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair()
	for range 20 {
		p.send(0, text(1000))
	}
	for n := range uint64(20) {
		c.confirm(p.at(n + 1))
	}
	if n := len(p.heard); n < 3 || n > 12 || p.heard[0] == "confirmed 1 0" {
		t.Fatalf("it heard %q", p.heard)
	}
	p.hearsLast("confirmed 20 0")
	check.Equal(t, p.credit, p.exclusive())
}

func TestAWaitingProducerIsToldAtOnceOfWhatIsConfirmed(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair()
	p.send(0, "a")
	p.send(0, text(50_000))
	c.confirm(p.at(1))
	p.hears()
	p.say(frame.TypeWaiting)
	p.hears("confirmed 1 0")
}

func TestABatchKeepsOnlyTheCreditForTheFragmentsThatItHas(t *testing.T) {
	d := newDaemon(t, 1, 3)
	p := d.producer(0)
	p.send(0, "a", "b", "c")
	check.Equal(t, d.status().Producers[0].UnconfirmedBytes, frame.Cost(1, 15, 1))
}

func TestWaitingReachesOnlyManualConsumersThatHoldSomething(t *testing.T) {
	d := newDaemon(t, 1, 4)
	idle, automatic := d.consumer(1, manual), d.consumer(2)
	p, c := d.pair(manual)
	for _, channel := range []int{0, 2, 3} {
		p.send(channel, "a")
	}
	d.forget()
	p.say(frame.TypeWaiting)
	c.hears("waiting")
	idle.hears()
	automatic.hears()

	d.pass(199 * time.Millisecond)
	p.say(frame.TypeWaiting)
	c.hears()
	d.pass(time.Millisecond)
	p.say(frame.TypeWaiting)
	c.hears("waiting")
	c.confirm(p.at(0))
	p.say(frame.TypeWaiting)
	c.hears("waiting")

	c.cut()
	d.pass(tick)
	p.say(frame.TypeWaiting)
	c.connect().hears("welcome", "declaration", "producer #3", "waiting", "#3/0:a")
}

func TestWaitingReachesAConsumerThatHasNotResolvedABarrier(t *testing.T) {
	p, c := newDaemon(t, 1, 1).pair(manual)
	p.event(frame.KindBarrier, 1)
	c.confirm(p.at(1))
	p.say(frame.TypeWaiting)
	c.hearsLast("waiting")
}

func TestWaitingForTheReserveReachesAnotherProducersConsumer(t *testing.T) {
	d := newDaemon(t, 2, 2)
	d.shape.Partitioner = uint8(selector.Forward)
	waiter := d.producer(1)
	holder, c := d.pair(manual)
	holder.ask(text(maxRecord))
	holder.send(0, text(maxRecord))
	waiter.say(frame.TypeWaiting)
	c.hears("#2/0:<200000>")
	waiter.ask(text(maxRecord))
	waiter.say(frame.TypeWaiting)
	c.hears("waiting")
}

func TestAReplacementGetsTheCreditOfItsPredecessorsRecords(t *testing.T) {
	d := newDaemon(t, 1, 1)
	old, c := d.pair()
	old.send(0, text(60_000))
	d.pass(tick)
	p := d.producer(0, replacing)
	check.Equal(t, p.credit, old.credit)
	check.Equal(t, d.status().Producers[0].State, exchange.StateLeft)
	c.confirm(old.at(1))
	check.Equal(t, p.credit, p.exclusive())
	check.Equal(t, len(d.status().Producers), 1)
}
