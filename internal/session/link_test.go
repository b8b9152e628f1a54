package session_test

import (
	"io"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestAHelloGivesTheClientsAgeAndWhetherItWasEverWelcomed(t *testing.T) {
	p := newProducer(t, shape(1, 1))
	p.pass(time.Second)
	p.d.accept().cut()
	p.d.connect().cut()
	check.Prints(t, []any{p.d.hello.Age, p.d.hello.Resume}, "[1s false]")
	check.Equal(t, p.d.accept().hello.Resume, true)
}

func TestBackoffGrowsUntilAConnectionIsOfUse(t *testing.T) {
	p := newProducer(t, shape(1, 1))
	var waits []time.Duration
	for range 9 {
		p.d.connect().cut()
		waits = append(waits, p.d.backoff)
	}
	check.Prints(t, waits, "[5ms 10ms 20ms 40ms 80ms 160ms 320ms 640ms 1s]")
	p.d.accept().putOff(frame.CodeWait)
	check.Equal(t, p.d.backoff, 200*time.Millisecond)
	p.pass(time.Second)
	p.d.accept().cut()
	check.Equal(t, p.d.backoff, time.Second)
	p.d.connect()
	p.pass(time.Second)
	p.d.cut()
	check.Equal(t, p.d.backoff, 5*time.Millisecond)
}

func TestALinksLimitOnBackoffShortensItAndNeverLengthensIt(t *testing.T) {
	for limit, want := range map[time.Duration]time.Duration{30 * time.Millisecond: 30 * time.Millisecond, time.Minute: time.Second} {
		p := newProducer(t, shape(1, 1))
		p.LimitBackoff(limit)
		for range 10 {
			p.d.cut()
		}
		check.Equal(t, p.d.backoff, want)
	}
}

func TestOnlyNewDataResetsTheBackoff(t *testing.T) {
	p := readyProducer(t, 1)
	p.add("a")
	var waits []time.Duration
	for _, next := range []uint64{0, 0, 1, 1, 1} {
		p.d.cut()
		p.reconnect(next)
		waits = append(waits, p.d.backoff)
	}
	p.d.say(frame.TypeConfirmed, 1, 0)
	p.d.cut()
	check.Prints(t, append(waits, p.d.backoff), "[5ms 10ms 20ms 5ms 10ms 5ms]")

	c := readyConsumer(t, 1, 1)
	for _, want := range []time.Duration{5, 10} {
		c.a.producer(1, 0).send("a")
		c.next()
		c.a.cut()
		check.Equal(t, c.a.backoff, want*time.Millisecond)
		c.reconnect(c.a)
	}
	c.a.producer(1, 0, func(p *frame.Producer) { p.Position.Next = 1 }).send("b")
	c.reads("b")
	c.a.cut()
	check.Equal(t, c.a.backoff, 5*time.Millisecond)
}

func TestHeartbeatsAreEchoedAndSentOnAQuietLink(t *testing.T) {
	c := readyConsumer(t, 1, 1)
	c.a.say(frame.TypeHeartbeat, 42)
	c.a.hears("heartbeat 42")
	c.a.say(frame.TypeHeartbeat)
	c.pass(timeout / 2)
	check.Equal(t, c.a.heartbeats, 1)
	c.pass(1)
	check.Equal(t, c.a.heartbeats, 2)
}

func TestEchoesDoNotPileUpWithoutBound(t *testing.T) {
	c := readyConsumer(t, 1, 1)
	c.a.stalled = true
	for range 4000 {
		c.a.say(frame.TypeHeartbeat, 1)
	}
	c.a.stalled = false
	c.settle()
	check.Prints(t, []int{len(c.a.heard), c.a.heartbeats}, "[3277 0]") // 64 KiB
}

func TestASilentDaemonIsCutAfterTheTimeout(t *testing.T) {
	for _, welcomes := range []bool{false, true} {
		c := idleConsumer(t, 1, 1)
		c.pass(time.Second)
		if c.a.accept(); welcomes {
			c.a.tell(frame.TypeWelcome, wire.Welcome{})
			c.pass(time.Second)
			c.a.silent = true
		}
		c.pass(timeout)
		check.Equal(t, c.a.open, true)
		c.pass(1)
		check.Prints(t, c.a.Describe(), "the daemon at a (timed out: the daemon was silent for 4s)")
		c.a.down(frame.CodeLimit)
		check.Prints(t, c.a.LastErr(), "limit reached")
		check.Equal(t, c.a.connect().Describe(), "the daemon at a")
	}
}

func TestWhatWasQueuedForOneConnectionIsNotSentOnTheNext(t *testing.T) {
	c := readyConsumer(t, 1, 1)
	c.a.stalled = true
	c.a.say(frame.TypeHeartbeat, 42)
	c.a.cut()
	c.a.stalled = false
	c.reconnect(c.a)
	c.a.hears()
	check.Equal(t, c.a.credit, rules.ConsumerCredit)
}

func TestOnlyAWelcomeOrACloseMayAnswerAHello(t *testing.T) {
	for _, kind := range []frame.Type{frame.TypeCredit, frame.TypeWelcome} {
		p := newProducer(t, shape(1, 1))
		p.d.accept().say(kind, 1)
		check.Prints(t, p.Err(), "daemon at a: malformed frame*")
		check.Equal(t, p.Retired(), true)
		check.Equal(t, deliver(&p.Link, p.now, frame.TypeCredit, nil), session.ErrClosed)
	}
}

func TestADaemonTooOldForAStrictHelloIsNamedAsSuch(t *testing.T) {
	strict := func(h *wire.Hello) { h.Required = wire.FeatureRuns }
	for want, answer := range map[string]func(*daemon){
		"unsupported: the daemon is too old for run ids*": func(d *daemon) { d.accept().close(frame.CodeMalformed) },
		"conflict: its reason":                            func(d *daemon) { d.accept().close(frame.CodeConflict) },
		"malformed frame: its reason":                     func(d *daemon) { d.connect().close(frame.CodeMalformed) },
	} {
		p := newProducer(t, shape(1, 1), strict)
		answer(p.d)
		check.Prints(t, p.Err(), "daemon at a: "+want)
	}
	p := newProducer(t, shape(1, 1))
	p.d.accept().close(frame.CodeMalformed)
	check.Prints(t, p.Err(), "daemon at a: malformed frame*")
}

func TestALeavingClientIgnoresFramesAndWaitsOnlyBriefly(t *testing.T) {
	p := readyProducer(t, 1)
	p.Abort(p.now, io.ErrClosedPipe, "no")
	p.d.hears("close producer lost: no")
	p.d.say(frame.TypeData)
	p.pass(2 * time.Second)
	p.d.hears()
	check.Equal(t, p.d.open, true)
	p.pass(1)
	check.Prints(t, []bool{p.Retired(), p.d.open}, "[true false]")
}

func TestALeavingClientConnectsAgainOnlyIfTheDaemonMayBeThere(t *testing.T) {
	for name, tt := range map[string]struct {
		before, after func(*daemon)
		retired       bool
	}{
		"cut before":           {(*daemon).cut, func(*daemon) {}, false},
		"cut after":            {func(*daemon) {}, (*daemon).cut, false},
		"unreachable before":   {func(d *daemon) { d.cut(); d.cut() }, func(*daemon) {}, true},
		"unreachable after":    {(*daemon).cut, (*daemon).cut, true},
		"reached at last":      {func(d *daemon) { d.cut(); d.cut(); d.accept() }, func(*daemon) {}, false},
		"told to wait":         {(*daemon).cut, func(d *daemon) { d.accept().putOff(frame.CodeWait) }, true},
		"told that it is over": {func(*daemon) {}, func(d *daemon) { d.close(frame.CodeProducerLost) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			p := readyProducer(t, 1)
			tt.before(p.d)
			p.Abort(p.now, io.ErrClosedPipe, "no")
			tt.after(p.d)
			check.Equal(t, p.Retired(), tt.retired)
		})
	}
}

func TestANoticeExplainsAnAbsenceUntilTheNextWelcome(t *testing.T) {
	p := readyProducer(t, 1)
	p.d.tell(wire.TypeNotice, wire.Notice("another run id"))
	check.Equal(t, p.WaitingFor(), "")
	p.consumers(nil)
	check.Equal(t, p.WaitingFor(), "consumer 0 (another run id)")
	p.d.cut()
	check.Equal(t, p.Explain("x"), "x")
	p.reconnect(0)
	check.Equal(t, p.WaitingFor(), "")
	p.consumers(nil)
	check.Equal(t, p.WaitingFor(), "consumer 0")
}

func TestListsOfIndexesAreShort(t *testing.T) {
	nine := []int{0, 1, 2, 3, 4, 5, 6, 7, 8}
	check.Lines(t, []string{session.List("x", nil), session.List("x", nine[:1]), session.List("x", nine[:8]), session.List("x", nine)},
		"", "x 0", "xs 0, 1, 2, 3, 4, 5, 6, 7", "xs 0, 1, 2, 3, 4, 5, 6, 7 and 1 more")
}

func TestWakingWithNothingToWriteDoesNotPutOffAHeartbeat(t *testing.T) {
	c := readyConsumer(t, 1, 1)
	c.pass(timeout / 2)
	c.a.say(frame.TypeRelease, 0)
	c.pass(1)
	check.Equal(t, c.a.heartbeats, 1)
}
