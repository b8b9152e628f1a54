package server

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/faultproxy"
	"github.com/shuffled-dev/shuffled/selector"
)

var brisk = client.Options{Timeout: 400 * time.Millisecond}

// sendUntil sends until done, and returns how many records that took.
func sendUntil(j *job, p *client.Producer, done func() bool) (sent int) {
	for ; !done(); sent += 200 {
		ok(j.t, errors.Join(sendNumbered(j.ctx, p, sent, sent+200, 100), p.Flush(j.ctx)))
	}
	j.produce(p, 0, 0, 0)
	return sent
}

func TestCutsAfterSwallowedRepliesRepeatNothing(t *testing.T) {
	s, j := newDaemon(t, Config{}), newJob(t)
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	var cuts [2]atomic.Int64
	var addrs [2]string
	for side, data := range []faultproxy.Direction{faultproxy.ToTarget, faultproxy.ToClient} {
		proxy := newProxy(t, s.Addr())
		addrs[side] = proxy.Addr()
		proxy.OnLink(func(l *faultproxy.Link) {
			mu.Lock()
			defer mu.Unlock()
			if n := cuts[side].Add(1); n <= 200 && n%2 == 0 {
				l.CutAfter(data, 300+random.IntN(60_000))
			} else if n <= 200 { // the data passes, and the reply does not
				l.CutAfter(1-data, 300+random.IntN(200))
			}
		})
	}
	j.consume(newConsumer(t, client.ConsumerConfig{}, addrs[1]))
	p := newProducer(t, client.ProducerConfig{Addr: addrs[0], Consumers: 1})
	j.wantClean(sendUntil(j, p, func() bool { return min(cuts[0].Load(), cuts[1].Load()) > 200 }))
}

func TestASupersededConnectionCanNoLongerWrite(t *testing.T) {
	s, hello := newDaemon(t, Config{}), producerHello("x", 1)
	old := greetAs(t, s.Addr(), hello)
	old.hear(frame.TypeCredit)
	hello.Resume = true
	current := greetAs(t, s.Addr(), hello)
	current.hear(frame.TypeCredit)
	old.say(batchFrame(frame.Batch{Count: 1, Body: frame.AppendRecord(nil, nil, []byte("old"))}))
	wantError(t, old.lastWord(), frame.CodeFenced)
	current.say(batchFrame(frame.Batch{Count: 1, Body: frame.AppendRecord(nil, nil, []byte("current"))}))
	if r, err := newConsumer(t, client.ConsumerConfig{}, s.Addr()).Next(testContext(t)); string(r.Value) != "current" {
		t.Fatalf("got %q, %v", r.Value, err)
	}
}

func TestAFlippedBitIsNeverDelivered(t *testing.T) {
	for _, compression := range []client.Compression{client.CompressionNone, client.CompressionS2, client.CompressionZstd} {
		s, j := newDaemon(t, Config{}), newJob(t)
		o := client.Options{Checksum: client.ChecksumOn, Compression: compression, Timeout: brisk.Timeout}
		proxy := newProxy(t, s.Addr())
		var links atomic.Int64
		proxy.OnLink(func(l *faultproxy.Link) {
			if n := int(links.Add(1)); n <= 16 {
				l.Flip(faultproxy.Direction(n%2), n*n*131)
			}
		})
		j.consume(newConsumer(t, client.ConsumerConfig{Options: o}, proxy.Addr()))
		p := newProducer(t, client.ProducerConfig{Addr: proxy.Addr(), Consumers: 1, Options: o})
		j.wantClean(sendUntil(j, p, func() bool { return links.Load() > 16 }))
	}
}

func TestSendingGoesOnAcrossADaemonsDeath(t *testing.T) {
	s, j := newDaemon(t, Config{}), newJob(t)
	proxy := newProxy(t, s.Addr())
	p := newProducer(t, client.ProducerConfig{Addr: proxy.Addr(), Consumers: 2})
	j.consume(newConsumer(t, client.ConsumerConfig{}, proxy.Addr()))
	ok(t, sendNumbered(j.ctx, p, 0, 1000, 100))
	until(t, "one consumer has confirmed its share", func() bool {
		x := statusOf(s, "x")
		return x.Records == 1000 && x.Consumers[0].UnconfirmedBytes == 0
	})
	crash(proxy, s)
	ok(t, sendNumbered(j.ctx, p, 1000, 2000, 100))
	soon, cancel := context.WithTimeout(j.ctx, 50*time.Millisecond)
	defer cancel()
	wantError(t, p.Flush(soon), context.DeadlineExceeded)

	s = newDaemon(t, Config{})
	proxy.SetTarget(s.Addr())
	j.consume(newConsumer(t, client.ConsumerConfig{Index: 1}, proxy.Addr()))
	j.produce(p, 2000, 3000, 100)
	j.wantClean(3000)
	wantIdle(t, s)
}

func TestAProducerThatLeftBeforeTheCrashStillCountsAsFinished(t *testing.T) {
	s, j := newDaemon(t, Config{}), newJob(t)
	proxy := newProxy(t, s.Addr())
	config := client.ProducerConfig{Addr: proxy.Addr(), Producers: 2, Consumers: 1}
	l := &tally{}
	stopFirst := readUntilStopped(j, l, newConsumer(t, client.ConsumerConfig{}, proxy.Addr()))
	early := newProducer(t, config)
	ok(t, errors.Join(sendNumbered(j.ctx, early, 0, 10, 8), early.Close(j.ctx)))
	crash(proxy, s)
	s = newDaemon(t, Config{})
	proxy.SetTarget(s.Addr())
	config.Index = 1
	late := newProducer(t, config)
	ok(t, errors.Join(sendNumbered(j.ctx, late, 0, 5, 8), late.Flush(j.ctx)))
	stopFirst() // by now it has told the new daemon, which tells its replacement
	j.consumeInto(l, newConsumer(t, client.ConsumerConfig{}, proxy.Addr()))
	j.produce(late, 5, 10, 8)
	j.wantClean(20)
	wantIdle(t, s)
}

func TestBothEndsNoticeAHalfOpenLink(t *testing.T) {
	for name, records := range map[string]int{"idle": 0, "at zero credit": 30_000} {
		s, j := newDaemon(t, Config{BuffersPerChannel: 1, FloatingBuffers: 1}), newJob(t)
		proxy := newProxy(t, s.Addr())
		p := newProducer(t, client.ProducerConfig{Addr: proxy.Addr(), Consumers: 1, Options: client.Options{Timeout: brisk.Timeout, BufferBytes: 8 << 20}})
		ok(t, sendNumbered(j.ctx, p, 0, records, 100))
		until(t, "the producer is "+name, func() bool {
			x := statusOf(s, "x")
			return len(x.Producers) == 1 && (records == 0 || x.Producers[0].BlockedSeconds > 0)
		})
		proxy.OnLink((*faultproxy.Link).Stall)
		for _, l := range proxy.Links() {
			l.Stall()
		}
		until(t, "both ends notice", func() bool { return statusOf(s, "x").Producers[0].State == "away" && len(proxy.Links()) > 1 })
		proxy.OnLink(nil)
		j.produce(p, records, records+10, 100)
		j.consume(newConsumer(t, client.ConsumerConfig{}, s.Addr()))
		j.wantClean(records + 10)
	}
}

func TestAReplacementGetsWhatWasUnconfirmedAndTheOldOneIsFenced(t *testing.T) {
	s, j := newDaemon(t, Config{}), newJob(t)
	proxy := newProxy(t, s.Addr())
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1})
	old := newConsumer(t, client.ConsumerConfig{ManualConfirm: true}, proxy.Addr())
	read := func(c *client.Consumer, from, to int, redelivered bool) {
		t.Helper()
		for n := from; n < to; n++ {
			if r, err := c.Next(j.ctx); err != nil || int(r.Value[7]) != n || r.Redelivered != redelivered {
				t.Fatalf("want record %d, redelivered %v; got %+v, %v", n, redelivered, r, err)
			}
		}
	}
	ok(t, sendNumbered(j.ctx, p, 0, 4, 8))
	read(old, 0, 4, false)
	old.Confirm()
	ok(t, errors.Join(p.Flush(j.ctx), sendNumbered(j.ctx, p, 4, 10, 8)))
	until(t, "all are in the daemon", func() bool { return statusOf(s, "x").Records == 10 })
	asleep := proxy.Links()[0]
	asleep.Stall()

	successor := newConsumer(t, client.ConsumerConfig{}, s.Addr())
	read(successor, 4, 10, true)
	ok(t, sendNumbered(j.ctx, p, 10, 11, 8))
	read(successor, 10, 11, false)
	asleep.Resume()
	var err error
	for err == nil || errors.Is(err, client.ErrConfirmNeeded) {
		_, err = old.Next(j.ctx)
	}
	wantError(t, err, client.ErrFenced)
}

func TestClosingInMidRunLeavesExactlyTheRest(t *testing.T) {
	s, j := newDaemon(t, Config{}), newJob(t)
	j.produce(newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1}), 0, 10, 8)
	first := newConsumer(t, client.ConsumerConfig{}, s.Addr())
	for range 4 { // asking for the fourth confirms the third
		_, err := first.Next(j.ctx)
		ok(t, err)
	}
	first.Close()
	j.consume(newConsumer(t, client.ConsumerConfig{}, s.Addr()))
	j.wantClean(7)
}

func TestManualConfirmationIsAskedForRatherThanHanging(t *testing.T) {
	s, j := newDaemon(t, Config{}), newJob(t)
	j.produce(newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1, Options: client.Options{BufferBytes: 128 << 10}}), 0, 5000, 100)
	c, l, asked := newConsumer(t, client.ConsumerConfig{ManualConfirm: true}, s.Addr()), &tally{}, 0
	for r, err := range c.Records(j.ctx) {
		if errors.Is(err, client.ErrConfirmNeeded) {
			asked++
			c.Confirm()
			continue
		}
		ok(t, err)
		ok(t, l.add(r))
	}
	c.Confirm()
	c.Close()
	j.tallies = []*tally{l}
	if j.wantClean(5000); asked < 3 {
		t.Fatalf("asked %d times, for four times the producer's buffer", asked)
	}
}

func TestARerunMustAskToReplace(t *testing.T) {
	s, j := newDaemon(t, Config{}), newJob(t)
	config := client.ProducerConfig{Addr: s.Addr(), Consumers: 1, Options: client.Options{Label: "first"}}
	var events []client.Event
	c := newConsumer(t, client.ConsumerConfig{OnEvent: func(e client.Event) error { events = append(events, e); return nil }}, s.Addr())
	j.consume(c)
	first := newProducer(t, config)
	ok(t, errors.Join(sendNumbered(j.ctx, first, 0, 5, 8), first.Flush(j.ctx)))
	config.Label = "rerun"
	wantError(t, newProducer(t, config).Close(j.ctx), client.ErrConflict, `"first"`, `"rerun"`, "--replace")
	config.Replace = true
	j.produce(newProducer(t, config), 5, 10, 8)
	j.wantClean(10)
	wantError(t, first.Close(j.ctx), client.ErrFenced, `"rerun"`)
	if len(events) != 1 || events[0] != (client.Event{Kind: client.EventProducerReplaced, Label: "rerun"}) {
		t.Fatalf("events: %+v", events)
	}
}

func TestWhatCannotBeRecoveredNamesWhoAndWhy(t *testing.T) {
	hasty := client.Options{Timeout: 2 * time.Second, Grace: 300 * time.Millisecond, Label: "me"}
	t.Run("consumer", func(t *testing.T) {
		s, ctx := newDaemon(t, Config{}), testContext(t)
		p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1, Options: client.Options{Grace: 2 * time.Second}})
		ok(t, sendNumbered(ctx, p, 0, 3, 8))
		until(t, "the producer is connected", func() bool { return p.WaitingFor() == "consumer 0" })
		c := newConsumer(t, client.ConsumerConfig{}, s.Addr())
		until(t, "they have met", func() bool { return p.WaitingFor() == "" })
		c.Close()
		wantError(t, p.Close(ctx), client.ErrConsumerLost, "consumer 0", "records 1 to 3")
	})
	t.Run("daemon", func(t *testing.T) {
		nobody, ctx := newProxy(t, "").Addr(), testContext(t)
		wantError(t, newProducer(t, client.ProducerConfig{Addr: nobody, Consumers: 1, Options: hasty}).Close(ctx), client.ErrUnavailable, nobody)
		_, err := newConsumer(t, client.ConsumerConfig{Options: hasty}, nobody).Next(ctx)
		wantError(t, err, client.ErrUnavailable, nobody)
	})
	t.Run("abort, heard by a consumer that starts late", func(t *testing.T) {
		s, j := newDaemon(t, Config{}), newJob(t)
		config := client.ProducerConfig{Addr: s.Addr(), Consumers: 1}
		p := newProducer(t, config)
		until(t, "the producer is connected", func() bool { return p.WaitingFor() == "consumer 0" })
		p.Abort(errors.New("line 7 is bad"))
		_, err := newConsumer(t, client.ConsumerConfig{}, s.Addr()).Next(j.ctx)
		wantError(t, err, client.ErrProducerLost, "producer 0", "line 7 is bad", "to start a new run", "--run")
		j.consume(newConsumer(t, client.ConsumerConfig{}, s.Addr()))
		j.produce(newProducer(t, config), 0, 3, 8) // the name is free for a rerun
		j.wantClean(3)
	})
}

func TestAnAbortReachesEveryProducerEvenAfterTheEnd(t *testing.T) {
	a, b, ctx := newDaemon(t, Config{}), newDaemon(t, Config{}), testContext(t)
	config := client.ProducerConfig{Addr: b.Addr(), Index: 1, Producers: 3, Consumers: 2}
	elsewhere := newProducer(t, config)
	newConsumer(t, client.ConsumerConfig{}, a.Addr(), b.Addr())
	config.Addr, config.Index = a.Addr(), 0
	p := newProducer(t, config)
	closing, interrupt := context.WithCancel(ctx)
	go func() {
		until(t, "its End is in the daemon", func() bool {
			x := statusOf(a, "x")
			return len(x.Producers) == 1 && x.Producers[0].State == "ended" && x.Consumers[0].State == "connected" && elsewhere.WaitingFor() == "consumer 1"
		})
		interrupt()
	}()
	wantError(t, p.Close(closing), context.Canceled)
	config.Index = 2
	for _, other := range []*client.Producer{newProducer(t, config), elsewhere} { // one starts too late, one uses another daemon
		wantError(t, other.Close(ctx), client.ErrProducerLost, "producer 0", "canceled")
		wantError(t, other.Err(), client.ErrProducerLost)
	}
}

func TestTheNextRunsConsumerDoesNotInheritTheEnd(t *testing.T) {
	s, first, second := newDaemon(t, Config{}), newJob(t), newJob(t)
	config := client.ProducerConfig{Addr: s.Addr(), Consumers: 2, Partitioner: selector.Broadcast}
	first.produce(newProducer(t, config), 0, 3, 8)
	ok(t, (&tally{}).drain(first.ctx, newConsumer(t, client.ConsumerConfig{}, s.Addr())))
	eager := newConsumer(t, client.ConsumerConfig{}, s.Addr())
	second.consume(eager)
	until(t, "it is told to wait", func() bool { return strings.Contains(eager.WaitingFor(), "name to be free") })
	first.consume(newConsumer(t, client.ConsumerConfig{Index: 1}, s.Addr()))
	first.wantClean(3)
	second.produce(newProducer(t, config), 0, 5, 8)
	second.consume(newConsumer(t, client.ConsumerConfig{Index: 1}, s.Addr()))
	second.wantClean(10)
}

func TestACancelledReadRepeatsOnlyTheLastRecord(t *testing.T) {
	s, j := newDaemon(t, Config{}), newJob(t)
	j.produce(newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1}), 0, 3000, 8)
	reading, cancel := context.WithCancel(j.ctx)
	defer cancel()
	first, n := newConsumer(t, client.ConsumerConfig{}, s.Addr()), 0
	for _, err := range first.Records(reading) {
		if n++; n == 10 {
			cancel()
		} else if n > 10 {
			wantError(t, err, context.Canceled)
		}
	}
	first.Close()
	j.consume(newConsumer(t, client.ConsumerConfig{}, s.Addr()))
	j.wantClean(3000 - 9)
}

func TestAnEventHandlersEOFIsNotTheEndOfInput(t *testing.T) {
	s, ctx := newDaemon(t, Config{}), testContext(t)
	ok(t, newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1}).Barrier(ctx, 1))
	_, err := newConsumer(t, client.ConsumerConfig{OnEvent: func(client.Event) error { return io.EOF }}, s.Addr()).Next(ctx)
	if err == nil || errors.Is(err, io.EOF) {
		t.Fatalf("got %v", err)
	}
}
