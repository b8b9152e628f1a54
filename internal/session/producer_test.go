package session_test

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/session/produce"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/testkit/transcript"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

func TestRecordsBatchWhileTheLinkIsBusyAndLeaveWhenItIsFree(t *testing.T) {
	p := readyProducer(t, 1)
	p.add("a")
	p.d.hears("batch 0:a")
	p.add("b", "c")
	p.d.hears("batch 1:b,c")
	p.d.stalled = true
	p.add("d")
	p.event(frame.KindWatermark, 5)
	p.add("e")
	p.d.stalled = false
	p.d.hears("batch 2:d", "batch 3:Watermark=5", "batch 4:e")
}

func TestBatchesAreChecksummedOnlyOnRequest(t *testing.T) {
	for _, feature := range []frame.Features{0, frame.FeatureChecksum} {
		p := newProducer(t, shape(1, 1))
		p.d.features |= feature
		p.reconnect(0)
		p.add("a")
		check.Equal(t, p.d.headers[0].Checksummed, feature != 0)
	}
}

func TestAProducerWithoutCreditAnnouncesABatchOnceAndDoesNotChangeIt(t *testing.T) {
	p := newProducer(t, shape(1, 1))
	p.d.connect()
	check.Equal(t, p.Append(0, nil, []byte("a")), nil)
	p.d.write()
	p.add("b")
	cost := uint64(frame.Cost(1, 3, 1))
	p.d.hears(fmt.Sprint("backlog ", cost, " ", cost+64<<10))
	p.d.say(frame.TypeCredit, cost-1)
	p.d.hears()
	p.d.say(frame.TypeCredit, 1)
	p.d.hears("batch 0:a", "backlog *")
}

func TestAProducerReplaysFromWhereTheDaemonAsks(t *testing.T) {
	p := readyProducer(t, 1)
	p.add("a")
	p.event(frame.KindWatermark, 5)
	p.add("b")
	p.add("c")
	p.d.say(frame.TypeConfirmed, 2, 0)
	p.d.cut()
	p.add("d")
	p.d.welcome(wire.Welcome{Welcome: frame.Welcome{Next: 3}}).hears("backlog *")
	check.Prints(t, []any{transcript.Position(p.d.hello.Position), p.d.hello.Sent}, "[#99 next=2 watermark=5 4]")
	p.d.say(frame.TypeCredit, 1<<20)
	p.d.hears("batch 3:c", "batch 4:d")
	p.d.cut()
	p.reconnect(2)
	p.d.hearsLast("batch 2:b", "batch 3:c", "batch 4:d")
}

func TestADaemonsMistakeFailsAProducer(t *testing.T) {
	for want, mistake := range map[string]func(*producer){
		"the daemon asks for batch 0*":    func(p *producer) { p.d.cut(); p.d.connect() },
		"the daemon asks for batch 3*":    func(p *producer) { p.d.cut(); p.d.welcome(wire.Welcome{Welcome: frame.Welcome{Next: 3}}) },
		"the daemon confirmed 3 batches*": func(p *producer) { p.d.say(frame.TypeConfirmed, 3, 0) },
		"control frame ends*":             func(p *producer) { p.d.say(frame.TypeConfirmed, 2) },
		"control frame ends before*":      func(p *producer) { p.d.say(frame.TypeCredit) },
		"Consumers frame ends*":           func(p *producer) { p.d.say(frame.TypeConsumers) },
		"* unexpected frame of type 15*":  func(p *producer) { p.d.say(frame.TypeData) },
		"* unexpected frame of type 2*":   func(p *producer) { p.d.tell(frame.TypeWelcome, wire.Welcome{}) },
	} {
		p := readyProducer(t, 1)
		p.add("a", "b")
		p.add("c", "d")
		p.d.say(frame.TypeConfirmed, 1, 0)
		p.wasNotified(true)
		mistake(p)
		p.wasNotified(true)
		check.Prints(t, p.Err(), "daemon at a: malformed frame: "+want+"; records 3 to 4 of this producer*")
	}
}

func TestAFullBufferHasRoomAgainWhenBatchesAreConfirmed(t *testing.T) {
	p := readyProducer(t, 1)
	p.add(text(60_000), text(60_000))
	check.Equal(t, p.Append(0, nil, []byte(text(60_000))), produce.ErrFull)
	p.d.say(frame.TypeConfirmed, 1, 0)
	p.wasNotified(true)
	p.add(text(60_000))
	check.Equal(t, p.Append(0, nil, []byte(text(maxRecord))), produce.ErrFull)
	p.d.say(frame.TypeConfirmed, 3, 0)
	p.add(text(maxRecord)) // larger than the buffer
	p.d.hears("batch 0:<60000>", "batch 1:<60000>", "batch 2:<60000>", "batch 3:<200000>")
}

func TestMemoryThatTheDriverIsWritingIsNotReused(t *testing.T) {
	for _, release := range []func(*daemon){func(d *daemon) { d.write() }, (*daemon).cut} {
		p := readyProducer(t, 1)
		p.d.stalled = true
		p.add(text(60_000), text(60_000))
		p.d.write()
		p.d.say(frame.TypeConfirmed, 2, 0)
		check.Equal(t, p.Append(0, nil, []byte(text(60_000))), produce.ErrFull)
		p.notified = false
		release(p.d)
		p.wasNotified(true)
		p.add(text(60_000))
	}
}

func TestNothingFollowsABarrierUntilItIsResolved(t *testing.T) {
	p := readyProducer(t, 1)
	p.event(frame.KindBarrier, 3)
	p.add("a")
	p.d.say(frame.TypeConfirmed, 1, 2)
	p.pass(tick)
	p.d.hears("batch 0:Barrier=3", "waiting")
	p.add("b")
	p.event(frame.KindBarrier, 4)
	p.d.say(frame.TypeConfirmed, 1, 3)
	p.d.hears("batch 1:a,b", "batch 2:Barrier=4")
	check.Prints(t, p.Event(frame.KindBarrier, 4), "invalid: barrier id 4 must be above 4*")
}

func TestAnIdleProducerBecomesActiveBeforeARecordOrAWatermark(t *testing.T) {
	p := readyProducer(t, 1)
	p.event(frame.KindIdle, 0)
	p.add("a")
	p.event(frame.KindIdle, 0)
	p.event(frame.KindWatermark, 5)
	p.event(frame.KindIdle, 0)
	p.event(frame.KindBarrier, 1)
	p.d.say(frame.TypeConfirmed, 8, 1)
	p.add("b")
	p.d.hears("*:Idle", "*:Active", "*:a", "*:Idle", "*:Active", "*:Watermark=5", "*:Idle", "*:Barrier=1", "*:Active", "*:b")
}

func TestAnOpenExchangesProducerSendsNoEventButItsEnd(t *testing.T) {
	p := newProducer(t, shape(0, 1))
	check.Prints(t, p.Event(frame.KindWatermark, 1), "invalid: an open exchange carries no*")
	p.event(frame.KindEnd, 0)
}

func TestFlushTellsOfTheWaitAndEndsWithTheConfirmation(t *testing.T) {
	p := readyProducer(t, 1)
	check.Equal(t, p.Flushed(p.Flush()), true)
	p.d.hears()
	check.Equal(t, p.Append(0, nil, []byte("a")), nil)
	mark := p.Flush()
	p.d.hears("batch 0:a", "waiting")
	p.add("b")
	check.Equal(t, p.Flushed(mark), false)
	p.d.say(frame.TypeConfirmed, 1, 0)
	check.Equal(t, p.Flushed(mark), true)
}

func TestABlockedCallIsReportedOnEachTickWithoutPilingUp(t *testing.T) {
	p := readyProducer(t, 1)
	p.add("a")
	p.pass(tick)
	p.Waiters++
	p.pass(2 * tick)
	p.d.hears("batch 0:a", "waiting", "waiting")
	p.d.stalled = true
	p.pass(3 * tick)
	p.d.stalled = false
	p.d.hears("waiting")
}

func TestAProducerTicksOftenOnlyWhileItMakesProgress(t *testing.T) {
	p := readyProducer(t, 1)
	p.pass(2 * time.Second)
	check.Equal(t, p.again, tick)
	p.add("a")
	p.add("b")
	p.pass(2 * tick)
	check.Equal(t, p.again < tick, true)
	p.pass(time.Second - 2*tick)
	check.Equal(t, p.again, tick)
	p.d.say(frame.TypeConfirmed, 1, 0)
	p.pass(tick)
	check.Equal(t, p.again < tick, true)
}

func TestAnIdleProducerHandsBackAllButItsExclusiveCredit(t *testing.T) {
	p := newProducer(t, shape(1, 1))
	exclusive, _ := rules.ProducerCredit(shape(1, 1))
	p.d.connect().say(frame.TypeCredit, uint64(exclusive+frame.Cost(1, 3, 1)+1000))
	p.add("a")
	p.d.say(frame.TypeConfirmed, 1, 0)
	p.pass(1)
	p.pass(tick - 1)
	p.d.hears("batch 0:a")
	p.pass(1)
	p.d.hears("release 1000")
	p.pass(time.Second)
	p.d.hears()
}

func TestAProducerSucceedsWhenEveryConsumerHasConfirmedItsEnd(t *testing.T) {
	p := readyProducer(t, 2)
	p.consumers(nil, 0, 1) // too early to be true
	p.event(frame.KindEnd, 0)
	p.event(frame.KindEnd, 0)
	check.Equal(t, p.Append(0, nil, nil), session.ErrClosed)
	p.consumers([]int{0, 1}, 1)
	p.consumers([]int{0}, 1)
	p.d.hears("batch 0:End", "done 1")
	p.pass(2 * grace)
	check.Equal(t, p.WaitingFor(), "")

	p.d.cut()
	p.reconnect(0)
	check.Prints(t, p.d.hello.Finished, "[2]")
	p.notified = false
	p.consumers([]int{0}, 0)
	p.d.hearsLast("batch 0:End", "done 0,1")
	p.wasNotified(true)
	check.Prints(t, []bool{p.Succeeded(), p.Flushed(1), p.Leaving()}, "[true true true]")

	p.Abort(p.now, io.ErrClosedPipe, "too late")
	p.d.cut()
	p.reconnect(0)
	p.d.hears()
	p.d.close(frame.CodeProducerLost)
	check.Equal(t, p.Err(), nil)
}

func TestAProducerBelievesFinishedOnlyAfterItHasSentItsEnd(t *testing.T) {
	p := readyProducer(t, 1)
	p.event(frame.KindEnd, 0)
	p.d.close(frame.CodeFinished)
	check.Equal(t, p.Succeeded(), true)

	p = newProducer(t, shape(1, 1))
	p.event(frame.KindEnd, 0)
	p.d.connect().close(frame.CodeFinished)
	check.Prints(t, []any{p.Succeeded(), p.Err()}, "[false daemon at a: finished: its reason]")
}

func TestAnAbortedProducerSendsOnlyItsReason(t *testing.T) {
	p := readyProducer(t, 1)
	check.Equal(t, p.Append(0, nil, []byte("a")), nil)
	p.Abort(p.now, io.ErrClosedPipe, "first")
	p.Abort(p.now, io.ErrNoProgress, "second")
	p.d.hears("close producer lost: first")
	check.Equal(t, p.Append(0, nil, []byte("b")), io.ErrClosedPipe)
	p.d.close(frame.CodeProducerLost)
	check.Equal(t, p.Err(), io.ErrClosedPipe)
	check.Equal(t, p.WaitingFor(), "")
}

func TestAProducerWaitsForEverForAConsumerThatItHasNotMet(t *testing.T) {
	p := newProducer(t, shape(1, 3))
	p.reconnect(0)
	p.consumers([]int{1})
	p.add("a")
	p.pass(3 * grace)
	check.Equal(t, p.Err(), nil)
	check.Equal(t, p.WaitingFor(), "consumers 0, 2")
}

func TestAProducerGivesUpOnAConsumerThatLeft(t *testing.T) {
	p := readyProducer(t, 3)
	p.add("a")
	p.consumers(nil)
	p.pass(time.Second)
	p.consumers([]int{0, 1, 2})
	p.consumers([]int{0})
	p.pass(grace)
	p.consumers([]int{0})
	check.Equal(t, p.Err(), nil)
	p.pass(1)
	check.Prints(t, p.Err(), "consumer lost: consumer 1 of * did not return within 10s; records 1 to 1 *")
	p.d.hearsLast("close producer lost: consumer lost: consumer 1*")
}

func TestAnAbsentConsumerMattersOnlyOnceTheProducerIsHeldUp(t *testing.T) {
	p := readyProducer(t, 1)
	p.consumers(nil)
	p.pass(2 * grace)
	p.add("a")
	p.pass(grace)
	p.d.cut()
	p.pass(tick)
	p.reconnect(0)
	p.pass(tick) // this daemon has yet to say who is there
	check.Equal(t, p.Err(), nil)
	p.consumers(nil)
	p.pass(tick)
	check.Prints(t, p.Err(), "consumer lost*")
}

func TestAProducerGivesUpOnItsDaemonAfterTheGrace(t *testing.T) {
	p := newProducer(t, shape(1, 1))
	p.add("a", "b")
	p.pass(time.Second)
	p.d.accept().putOff(frame.CodeWait) // an answer, so the grace starts again
	p.pass(time.Second)
	p.d.accept().putOff(frame.CodeNoMemory)
	check.Prints(t, p.WaitingFor(), "the daemon at a (not enough memory: its reason)")
	p.pass(grace - time.Second)
	check.Equal(t, p.Err(), nil)
	p.pass(1)
	check.Prints(t, p.Err(), "daemon unavailable: gave up on the daemon at a * after 10s; records 1 to 2 *")
	check.Prints(t, []bool{errors.Is(p.Err(), session.ErrUnavailable), errors.Is(p.Err(), frame.CodeNoMemory), errors.Is(p.Err(), frame.CodeLimit), p.Retired()}, "[true true false true]")
}

func TestAShortGraceDoesNotEndAQuietLink(t *testing.T) {
	short := func(h *wire.Hello) { h.Grace = time.Second }
	p := readyProducer(t, 1, short)
	p.d.silent = true
	p.pass(timeout)
	check.Equal(t, p.Err(), nil)

	p = newProducer(t, shape(1, 1), short)
	p.pass(time.Second + 1)
	check.Prints(t, p.Err(), "daemon unavailable: * after 1s")
}

func TestAProducerIsPacedOnlyWhileConfirmationsFlow(t *testing.T) {
	p := producerWithBuffer(t, 1<<20, shape(1, 1))
	p.reconnect(0)
	fill := func() (n int, err error) {
		for ; err == nil; n++ {
			err = p.Append(0, nil, make([]byte, 60_000))
		}
		p.settle()
		return n - 1, err
	}
	check.Prints(t, fmt.Sprint(fill()), "8 the window is full")
	check.Equal(t, p.hurried, 1)
	p.pass(1)
	busyTick := p.again
	p.pass(busyTick - 1)
	p.wasNotified(false)
	p.d.say(frame.TypeConfirmed, 1, 0)
	p.pass(busyTick - 1)
	check.Prints(t, fmt.Sprint(fill()), "1 the window is full")
	check.Equal(t, p.hurried, 1)

	p.notified = false
	p.pass(1)
	p.wasNotified(true)
	p.d.say(frame.TypeConfirmed, 1, 0) // nothing new
	check.Prints(t, fmt.Sprint(fill()), "8 the buffer is full")
	p.d.say(frame.TypeConfirmed, 2, 0)
	check.Prints(t, fmt.Sprint(fill()), "0 the window is full")

	p.confirmAll()
	p.pass(tick)
	check.Prints(t, fmt.Sprint(fill()), "* the buffer is full")
	p.confirmAll()
	check.Prints(t, fmt.Sprint(fill()), "* the window is full")
	check.Equal(t, p.hurried, 2) // the timer had slowed down
}

func TestAProducersWindowGrowsOnALongRoundTrip(t *testing.T) {
	p := producerWithBuffer(t, 4<<20, shape(1, 1))
	p.reconnect(0)
	p.add("a")
	p.now = p.now.Add(time.Millisecond)
	p.d.say(frame.TypeConfirmed, 1, 0)
	p.d.cut() // the next connection may take another path
	p.reconnect(1)
	var sent []int
	for range 3 {
		before := len(p.d.batches)
		for p.Append(0, nil, make([]byte, 60_000)) == nil {
		}
		p.settle()
		p.now, sent = p.now.Add(100*time.Millisecond), append(sent, len(p.d.batches)-before)
		p.d.say(frame.TypeConfirmed, uint64(len(p.d.batches)), 0)
	}
	check.Prints(t, sent, "[8 8 14]")
}

func TestAProducerWhoseBatchTurnsOutToHaveArrivedIsNotWaiting(t *testing.T) {
	p := readyProducer(t, 1)
	p.add("a")
	p.d.cut()
	p.d.connect().hears("backlog *")
	p.d.cut()
	p.reconnect(1)
	p.pass(tick)
	p.d.hears()
}

func TestAProducerMindsOnlyTheConsumersWiredToIt(t *testing.T) {
	d := shape(3, 3)
	d.Partitioner = uint8(selector.Forward)
	p := newProducer(t, d, func(h *wire.Hello) { h.Position.Index = 1 })
	p.reconnect(0)
	p.event(frame.KindEnd, 0)
	p.consumers([]int{0, 1, 2})
	p.consumers([]int{1})
	p.pass(2 * grace)
	p.consumers([]int{1}, 1)
	check.Equal(t, p.Succeeded(), true)
}
