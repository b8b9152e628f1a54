package session_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

func TestTheWatermarkIsTheLeastOfTheActiveProducers(t *testing.T) {
	c := readyConsumer(t, 2, 1)
	p, q := c.a.producer(1, 0), c.a.producer(2, 1)
	p.event(frame.KindWatermark, 10)
	c.reads("empty")
	q.event(frame.KindWatermark, 5)
	q.event(frame.KindIdle, 0)
	q.event(frame.KindWatermark, 50) // ignored while it is idle
	p.event(frame.KindIdle, 0)
	q.event(frame.KindActive, 0)
	q.event(frame.KindWatermark, 20)
	c.reads("Watermark 5", "Watermark 10", "Idle", "Active", "Watermark 20", "empty")
	p.end()
	q.end()
	c.reads("empty")
}

func TestAnEndedProducerDoesNotHoldTimeOrABarrierBack(t *testing.T) {
	c := readyConsumer(t, 2, 1)
	p, q := c.a.producer(1, 0), c.a.producer(2, 1)
	p.event(frame.KindWatermark, 10)
	p.event(frame.KindBarrier, 1)
	c.reads("empty")
	q.end()
	c.reads("Watermark 10", "Barrier 1", "empty")
}

func TestABarrierIsResolvedOnlyAfterTheApplicationHasHandledIt(t *testing.T) {
	c := readyConsumer(t, 2, 2)
	p := c.a.producer(1, 0)
	p.event(frame.KindBarrier, 1)
	c.reads("empty")
	c.a.hears("confirm #1 next=1 barrier=1")
	q := c.b.producer(2, 1)
	q.event(frame.KindBarrier, 1)
	q.send("a")
	c.reads("Barrier 1")
	c.a.hears()
	c.reads("a")
	c.a.hears("confirm #1 next=1 barrier=1 resolved=1")
	c.b.hearsLast("confirm #2 next=1 barrier=1 resolved=1")
}

func TestAManualConsumerResolvesABarrierByConfirming(t *testing.T) {
	c := readyConsumer(t, 1, 1, manual)
	c.a.producer(1, 0).event(frame.KindBarrier, 1)
	c.reads("Barrier 1", "empty")
	c.a.hears("confirm #1 next=1 barrier=1")
	c.Confirm()
	c.a.hears("confirm #1 next=1 barrier=1 resolved=1")
}

func TestABarrierThatAProducerSkipsIsAborted(t *testing.T) {
	for _, order := range [][2]uint64{{1, 2}, {2, 1}} {
		c := readyConsumer(t, 3, 1)
		feeds := map[uint64]*feed{1: c.a.producer(1, 0), 2: c.a.producer(2, 1)}
		for _, id := range order {
			feeds[id].event(frame.KindBarrier, id)
		}
		c.reads("Aborted 1", "empty")
		late := c.a.producer(3, 2)
		c.a.hearsLast("confirm #3 resolved=1")
		late.event(frame.KindBarrier, 1)
		late.event(frame.KindBarrier, 2)
		feeds[1].event(frame.KindBarrier, 2)
		c.reads("Barrier 2", "empty")
	}
}

func TestAReplacementDoesNotRepeatABarrierThatItsPredecessorResolved(t *testing.T) {
	c := readyConsumer(t, 2, 1)
	c.a.producer(1, 0, func(p *frame.Producer) { p.Position.Barrier, p.Position.Resolved = 3, 3 })
	c.a.producer(2, 1, func(p *frame.Producer) { p.Position.Barrier = 3 })
	c.reads("empty")
	c.a.hears("confirm #2 barrier=3 resolved=3")
}

func TestAReplacedProducersRecordsCountAndItsEventsDoNot(t *testing.T) {
	for _, oldFirst := range []bool{true, false} {
		c := readyConsumer(t, 1, 2)
		old, p := c.a.unmet(1, 0), c.b.unmet(2, 0)
		if oldFirst {
			old.introduce()
		}
		p.introduce(replacing)
		old.introduce().send("a")
		old.event(frame.KindWatermark, 5)
		old.end()
		p.event(frame.KindWatermark, 3)
		c.reads("Replaced 0 #2", "a", "Watermark 3", "empty")
		c.pass(2 * grace)
		p.end()
		c.reads("empty")
		c.Close(c.now)
		check.Equal(t, c.Err(), nil)
	}
}

func TestAReplacementUndoesItsPredecessorsEnd(t *testing.T) {
	c := readyConsumer(t, 2, 1)
	c.a.producer(1, 0, done, reported)
	c.a.producer(2, 0, replacing, func(p *frame.Producer) { p.Position.Next = 1 })
	c.a.producer(3, 1, done, replacing)
	c.reads("Inherited 0 ended", "Inherited 0 #2", "Replaced 0 #2", "Inherited 1 #3 ended", "empty")
	c.pass(2 * grace)
	check.Equal(t, c.a.Leaving(), false)
}

func TestTwoProducersOnOneIndexFailTheConsumer(t *testing.T) {
	c := readyConsumer(t, 1, 2)
	c.a.producer(1, 0)
	c.b.producer(2, 0)
	c.reads(`*two producers claim index 0 * "#1" at the daemon a and "#2" at the daemon b*`)

	c = idleConsumer(t, 1, 1)
	c.a.connect().producer(1, 0, done, reported)
	c.a.producer(2, 0, done, reported)
	c.a.tell(frame.TypeDeclaration, c.shape)
	c.reads("*two producers claim index 0 * one that has finished and one*")
}

func TestAConsumerCountsOnlyTheProducersWiredToIt(t *testing.T) {
	c := idleConsumer(t, 3, 1, func(h *wire.Hello) { h.Position.Index = 1 })
	c.shape.Partitioner, c.shape.Consumers = uint8(selector.Forward), 3
	c.reconnect(c.a)
	c.a.producer(1, 0).end()
	c.a.producer(3, 2).end()
	c.reads("empty")
	check.Equal(t, c.WaitingFor(), "producer 1")
	c.a.producer(2, 1, done)
	c.reads("Inherited 1*", "empty")
	c.a.hearsLast("close finished*")
}

func TestAProducerThatLeavesAnOpenExchangeWithoutItsEndIsReported(t *testing.T) {
	c := readyConsumer(t, 0, 2)
	p, q := c.a.producer(1, 5), c.a.producer(2, 6)
	p.end()
	c.reads("empty")
	c.a.hears("confirm #1 next=1 ended")
	c.b.cut()
	c.reconnect(c.b)
	p.introduce(done).introduce(gone)
	c.b.hears()
	q.introduce(gone).introduce(gone).send("of one that is forgotten")
	c.reads("Lost 6 #2", "empty")
	c.a.producer(3, 7)
	c.a.producer(4, 8).introduce(gone)
	c.a.cut()
	c.reconnect(c.a)
	c.a.hears("confirm #3")
}

func TestACountedExchangeNeverForgetsAProducer(t *testing.T) {
	c := readyConsumer(t, 1, 1)
	c.a.producer(1, 0).introduce(gone).send("a")
	c.reads("a")
}

func TestAProducerLostWithItsDaemonIsReportedOnceAndRememberedForLonger(t *testing.T) {
	c := readyConsumer(t, 0, 2)
	p := c.a.producer(1, 0)
	c.a.cut()
	c.pass(grace)
	c.reads("empty")
	c.notified = false
	c.pass(1)
	c.wasNotified(true)
	c.pass(2 * grace)
	c.reads("Lost 0 #1", "empty")

	c.reconnect(c.a)
	p.introduce()
	c.a.cut()
	c.pass(time.Second)
	c.reconnect(c.a)
	c.pass(2 * grace)
	p.send("remembered")
	c.reads("Lost 0 #1", "remembered")
	c.pass(1)
	p.send("forgotten")
	c.reads("empty")
}

func TestAProducerOfADaemonThatIsNoLongerListedIsForgottenInTheEnd(t *testing.T) {
	c := readyConsumer(t, 0, 2)
	c.a.producer(1, 0)
	c.list([]string{"b"})
	c.a.cut()
	p := c.b.unmet(1, 0)
	c.pass(2 * grace)
	p.send("remembered")
	c.reads("Lost 0 #1", "remembered")
	c.pass(1)
	p.send("forgotten")
	c.reads("empty")
}

func TestEventsForAnApplicationThatIsNotReadingAreBounded(t *testing.T) {
	c := readyConsumer(t, 0, 1)
	for _, extra := range []int{3, 1} {
		for n := range 1024 + extra {
			c.a.producer(uint64(n+1), 0).introduce(gone)
		}
		c.reads(append(slices.Repeat([]string{"Lost 0 #*"}, 1024), fmt.Sprint("Lost -1 ", extra, " more producers"), "empty")...)
	}
}
