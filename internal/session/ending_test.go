package session_test

import (
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// leavesAfter lets time pass until the consumer starts to leave, and checks how long that took.
func (c *consumer) leavesAfter(span time.Duration) {
	c.t.Helper()
	leaving := func() bool { return c.Gone() || slices.ContainsFunc(c.daemons, (*daemon).Leaving) }
	c.pass(span - tick)
	check.Equal(c.t, leaving(), false)
	c.pass(tick)
	check.Equal(c.t, leaving(), true)
}

// atItsEnd returns a consumer of two daemons that has confirmed the End of a producer at the first.
func atItsEnd(t *testing.T) (*consumer, *feed) {
	c := readyConsumer(t, 1, 2)
	c.pass(time.Second)
	p := c.a.producer(1, 0)
	p.end()
	c.reads("empty")
	return c, p
}

func TestEveryDaemonHearsOfAnEnd(t *testing.T) {
	c, p := atItsEnd(t)
	c.a.hears("confirm #1 next=1 ended")
	c.b.hears("confirm #1 next=1 ended")
	c.b.cut()
	c.reconnect(c.b)
	c.b.hears("confirm #1 next=1 ended")
	p.introduce(ended)
	c.b.hears()
	p.introduce(done)
	c.b.hears("confirm #1 next=1 ended done")
	c.a.hears()
}

func TestAnInheritedEndIsPassedToTheOtherDaemons(t *testing.T) {
	c := readyConsumer(t, 2, 2)
	c.a.producer(1, 0, ended, reported)
	c.b.hears("confirm #1 next=1 ended")
	c.a.hears()
}

func TestAFinishedConsumerStaysUntilItsProducersDaemonMustKnow(t *testing.T) {
	c, _ := atItsEnd(t)
	c.b.cut()
	c.leavesAfter(2 * timeout)
	c.a.close(frame.CodeFinished)
	c.reads("EOF")

	c, _ = atItsEnd(t)
	c.a.cut()
	c.pass(time.Second)
	c.reconnect(c.a)
	c.leavesAfter(2 * timeout)

	c, _ = atItsEnd(t)
	c.pass(2*timeout - tick)
	c.a.Heard.Store(true)
	c.a.cut()
	c.leavesAfter(grace - 2*timeout + 2*tick)
	check.Equal(t, c.Err(), nil)
}

func TestBytesThatWaitedForAFrozenConsumerProveNothing(t *testing.T) {
	c, _ := atItsEnd(t)
	c.now = c.now.Add(timeout)
	c.pass(tick)
	c.b.cut()
	c.leavesAfter(grace - timeout) // which comes before two more timeouts

	c, _ = atItsEnd(t)
	c.now = c.now.Add(timeout - tick) // no daemon drops a link in that time
	c.pass(tick)
	c.b.cut()
	c.leavesAfter(timeout)
}

func TestAnInheritedEndMayBeAskedAboutAtAnyDaemon(t *testing.T) {
	c := readyConsumer(t, 1, 2)
	c.a.producer(1, 0, ended, reported)
	c.b.cut()
	c.reads("Inherited 0 ended", "empty")
	c.leavesAfter(grace + tick)
}

func TestAConsumerThatOnlyInheritedHearsFromEveryDaemonBeforeItSucceeds(t *testing.T) {
	c := idleConsumer(t, 1, 2)
	c.a.connect().producer(1, 0, done, reported)
	c.a.tell(frame.TypeDeclaration, c.shape)
	c.reads("Inherited 0 ended", "empty")
	c.pass(time.Second)
	c.b.cut()
	c.leavesAfter(tick)

	c = idleConsumer(t, 1, 2)
	c.reconnect(c.a)
	p := c.a.producer(1, 0)
	p.end()
	c.reads("empty")
	p.introduce(done)
	c.leavesAfter(tick)
}

func TestADaemonsFinishedStandsForItsProducersDone(t *testing.T) {
	c, _ := atItsEnd(t)
	c.a.close(frame.CodeFinished)
	c.reads("empty")
	c.b.hears("confirm #1 next=1 ended", "confirm #1 next=1 ended done", "close finished*")
}

func TestFinishedEndsAConsumerUnlessAnotherDaemonHasAProducerAtWork(t *testing.T) {
	c := idleConsumer(t, 1, 1)
	c.a.accept().close(frame.CodeFinished)
	c.reads("already finished: an earlier consumer had read all the input*")

	c = idleConsumer(t, 4, 3, func(h *wire.Hello) { h.Position.Index = 1 })
	c.shape.Partitioner, c.shape.Consumers = uint8(selector.Rescale), 2
	for _, d := range c.daemons {
		c.reconnect(d)
	}
	c.a.producer(1, 2)
	c.a.close(frame.CodeFinished)
	c.reads("Inherited 3 ended", "empty")
	c.b.hears("close finished*")
	c.b.close(frame.CodeFinished)
	c.daemons[2].close(frame.CodeFinished)
	c.reads("EOF")

	c = readyConsumer(t, 1, 2)
	p := c.b.producer(1, 0)
	c.a.close(frame.CodeFinished)
	c.reads("empty")
	c.pass(2 * grace)
	p.end()
	c.reads("empty")
	c.b.hears("confirm #1 next=1 ended")
}

func TestAlreadyFinishedIsASuccessOnlyForAConsumerThatReadEverything(t *testing.T) {
	c, _ := atItsEnd(t)
	c.a.close(frame.CodeAlreadyFinished)
	check.Equal(t, c.Err(), nil)

	c = readyConsumer(t, 1, 1)
	c.a.producer(1, 0).send("a")
	c.reads("a")
	c.a.close(frame.CodeAlreadyFinished)
	c.reads("daemon at a: already finished*")

	c = readyConsumer(t, 1, 1)
	c.a.producer(1, 0, ended)
	c.a.close(frame.CodeAlreadyFinished)
	c.reads("daemon at a: already finished*")
}

func TestClosingAtTheEndIsASuccess(t *testing.T) {
	c := readyConsumer(t, 1, 1)
	p := c.a.producer(1, 0)
	p.event(frame.KindWatermark, 1)
	c.reads("Watermark 1")
	p.introduce(func(p *frame.Producer) { p.Position.Next = 2 }, done)
	c.Close(c.now)
	c.a.hearsLast("close finished*")
	check.Equal(t, c.Err(), nil)
	check.Equal(t, c.Abort(c.now, "too late"), false)
}

func TestClosingWithAnEventUnreadIsNot(t *testing.T) {
	c := readyConsumer(t, 1, 1)
	c.a.producer(1, 0, done)
	c.Close(c.now)
	c.a.hears("close leaving*")
}

func TestOnlyTheFailureOfARunIsPassedToTheOtherDaemons(t *testing.T) {
	for _, tt := range []struct {
		producers int
		code      frame.Code
		passed    bool
	}{{1, frame.CodeProducerLost, true}, {0, frame.CodeProducerLost, false}, {0, frame.CodeCancelled, true}, {1, frame.CodeFenced, false}} {
		c := readyConsumer(t, tt.producers, 3)
		away := c.daemons[2]
		away.cut()
		c.a.close(tt.code)
		c.Fail(c.now, io.ErrNoProgress)
		word := tt.code.Error() + ": its reason"
		c.reads("daemon at a: " + word)
		check.Equal(t, away.Retired(), !tt.passed)
		if tt.passed {
			c.b.hears("close " + word)
			away.connect().hears("close " + word)
		} else {
			c.b.hears("close leaving: daemon at a: " + word)
		}
		c.b.cut()
		check.Equal(t, c.Gone(), !tt.passed)
		check.Equal(t, c.WaitingFor(), "")
		check.Equal(t, len(c.list([]string{"new"})), 0)
	}
}

func TestAbortSaysWhetherADaemonFailedTheRun(t *testing.T) {
	for want, answer := range map[string]func(*consumer){
		"<nil>": func(c *consumer) { c.a.close(frame.CodeConsumerLost); c.b.close(frame.CodeConsumerLost) },
		"unsupported: the daemon at a is too old*": func(c *consumer) { c.a.close(frame.CodeConsumerLost) },
		"daemon unavailable: no daemon could be*":  func(c *consumer) { c.b.putOff(frame.CodeLeaving) },
	} {
		c := idleConsumer(t, 1, 2)
		c.a.features = 0
		c.reconnect(c.a)
		c.reconnect(c.b)
		c.a.producer(1, 0).send("a", "b")
		c.reads("a")
		c.notified = false
		check.Equal(t, c.Abort(c.now, "no"), true)
		c.wasNotified(true)
		check.Equal(t, c.Abort(c.now, "again"), false)
		c.reads("client is closed: no")
		c.b.hears(`close consumer lost: consumer 0 ("me") of exchange "x" failed: no`)
		answer(c)
		check.Prints(t, c.AbortErr(), want)
	}
	c, _ := atItsEnd(t)
	check.Equal(t, c.Abort(c.now, "too late"), false)
}

func TestAnAbortOutlastsBeingToldToWait(t *testing.T) {
	c := idleConsumer(t, 1, 1)
	c.a.accept().putOff(frame.CodeWait)
	c.a.accept().putOff(frame.CodeWait)
	c.Abort(c.now, "no")
	c.a.accept().putOff(frame.CodeWait)
	check.Equal(t, c.Gone(), false)
	c.a.connect()
	c.a.hearsLast("close consumer lost*")
	c.a.close(frame.CodeConsumerLost)
	check.Prints(t, c.AbortErr(), "<nil>")
}

func TestAConsumerGivesUpWhenNoDaemonHasAnsweredForTheGrace(t *testing.T) {
	for _, answer := range []func(*consumer){
		func(c *consumer) { c.a.accept().putOff(frame.CodeWait) },
		func(c *consumer) { c.a.connect().cut() },
		func(c *consumer) { c.a.connect(); c.pass(2 * grace); c.a.cut() },
	} {
		c := idleConsumer(t, 1, 2)
		c.pass(time.Second)
		answer(c)
		c.b.accept().putOff(frame.CodeLimit)
		c.leavesAfter(grace + tick)
		check.Prints(t, c.Err(), "daemon unavailable: gave up on the daemon at a * and the daemon at b * after 10s")
		check.Equal(t, errors.Is(c.Err(), frame.CodeLimit), true)
	}
}

func TestAConsumerGivesAProducerItsOwnGrace(t *testing.T) {
	c := readyConsumer(t, 2, 1)
	c.a.producer(1, 0, func(p *frame.Producer) { p.Grace = 2 * grace })
	c.a.producer(2, 1, done)
	c.a.cut()
	c.pass(time.Second)
	c.a.connect().cut()
	c.leavesAfter(2*grace - time.Second + tick)
	check.Prints(t, c.Err(), `producer lost: producer 0 ("#1") * not been heard of for 20s, since the link to the daemon at a*`)
}

func TestAProducerThatTurnsUpElsewhereOrIsReplacedIsNotLost(t *testing.T) {
	c := readyConsumer(t, 3, 2)
	c.a.producer(1, 0)
	c.a.producer(2, 1)
	c.b.producer(4, 2)
	c.a.cut()
	c.b.producer(1, 0)
	c.b.producer(3, 1, replacing)
	c.pass(3 * grace)
	c.reads("Replaced 1 #3", "empty")
}

func TestAConsumerWaitsForTheNextSidecarOnlyAfterOneThatDidItsWork(t *testing.T) {
	for name, tt := range map[string]struct {
		producers int
		story     func(*consumer)
		waits     bool
	}{
		"it did its work":       {2, func(c *consumer) { c.a.producer(1, 0, done); c.a.putOff(frame.CodeLeaving) }, true},
		"the exchange is open":  {0, func(c *consumer) { c.a.putOff(frame.CodeLeaving) }, true},
		"it did nothing":        {2, func(c *consumer) { c.a.putOff(frame.CodeLeaving) }, false},
		"it died":               {2, func(c *consumer) { c.a.producer(1, 0, done); c.a.cut() }, false},
		"no other is to come":   {0, func(c *consumer) { c.b.connect().cut(); c.a.putOff(frame.CodeLeaving) }, false},
		"it was the only one":   {0, func(c *consumer) { c.list([]string{"a"}); c.a.putOff(frame.CodeLeaving) }, false},
		"it came back and died": {0, func(c *consumer) { c.a.putOff(frame.CodeLeaving); c.a.connect().cut() }, false},
	} {
		t.Run(name, func(t *testing.T) {
			c := idleConsumer(t, tt.producers, 2)
			c.reconnect(c.a)
			tt.story(c)
			c.pass(2 * grace)
			check.Equal(t, c.Err() == nil, tt.waits)
		})
	}
}

func TestAProducerThatNobodyKnowsIsGivenUpOnOnlyIfItsRecordMayBeLost(t *testing.T) {
	for _, tt := range []struct {
		daemons        int
		replaced       bool
		replayed, next uint64
		fails          bool
	}{{2, true, 0, 0, true}, {1, true, 1, 1, false}, {2, false, 1, 1, true}, {2, false, 1, 0, false}, {2, false, 0, 1, false}} {
		c := idleConsumer(t, 2, tt.daemons)
		for range 2 {
			c.a.welcome(wire.Welcome{Welcome: frame.Welcome{Replaced: tt.replaced}}).tell(frame.TypeDeclaration, c.shape)
			c.a.producer(1, 0, func(p *frame.Producer) { p.Replayed, p.Position.Next = tt.replayed, tt.next })
			c.pass(grace / 2)
			c.a.cut()
		}
		check.Equal(t, c.Err(), nil)
		c.pass(1)
		check.Prints(t, c.Err(), map[bool]string{true: "producer lost: nothing is known of producer 1 *", false: "<nil>"}[tt.fails])
	}
}
