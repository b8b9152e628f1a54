package server

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func cancelAt(t *testing.T, o client.Options, addrs ...string) error {
	return client.Cancel(testContext(t), client.CancelConfig{Addrs: addrs, Exchange: "x", Options: o})
}

func TestAConsumersAbortFailsEveryClientWithItsReason(t *testing.T) {
	withAndWithoutIDs(t, func(t *testing.T, launch func() client.Options) {
		for _, producers := range []int{2, 0} {
			a, b, o, ctx := newDaemon(t, Config{}), newDaemon(t, Config{}), launch(), testContext(t)
			o.Grace = time.Hour // so that nothing fails by waiting
			bystander := startReader(t, client.ConsumerConfig{Index: 1, Options: o}, a, b)
			o.Label = "worker"
			failing := newConsumer(t, client.ConsumerConfig{ManualConfirm: true, Options: o}, a.Addr(), b.Addr())
			var senders []sender
			for i, s := range []*Server{a, b} {
				p := newProducer(t, client.ProducerConfig{
					Addr: s.Addr(), Index: i, Producers: producers, Open: producers == 0, Consumers: 2, Options: o,
					PartitionFunc: func(key []byte, _ int) int { return len(key) },
				})
				ok(t, errors.Join(p.Send(ctx, []byte("1"), nil), p.Flush(ctx), p.Send(ctx, nil, nil)))
				_, err := failing.Next(ctx)
				for errors.Is(err, client.ErrConfirmNeeded) {
					_, err = failing.Next(ctx)
				}
				ok(t, err)
				senders = append(senders, sender{p, t})
			}
			ok(t, failing.Abort(errors.New("the disk is full")))
			for _, p := range senders {
				p.fails(client.ErrConsumerLost, `consumer 0 ("worker")`, "the disk is full")
			}
			bystander.fails(client.ErrConsumerLost, "the disk is full")
			_, err := failing.Next(ctx)
			wantError(t, err, client.ErrClosed)
			wantIdle(t, a)
			wantIdle(t, b)
		}
	})
}

func TestAnAbortAfterTheEndOfInputOnlyCloses(t *testing.T) {
	t.Parallel()
	s, j := newDaemon(t, Config{}), newJob(t)
	j.produce(newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 2}), 0, 100, 8)
	c := newConsumer(t, client.ConsumerConfig{}, s.Addr())
	read := readToEnd(t, c)
	ok(t, c.Abort(nil))
	j.consume(newConsumer(t, client.ConsumerConfig{Index: 1}, s.Addr()))
	j.wantClean(100 - read)
}

func TestAnAbortThatNoDaemonHeardSaysSo(t *testing.T) {
	t.Parallel()
	c := newConsumer(t, client.ConsumerConfig{Options: brisk}, newProxy(t, "").Addr())
	wantError(t, c.Abort(nil), client.ErrUnavailable, "no daemon could be told")
}

func TestCancelEndsARunAtEveryDaemon(t *testing.T) {
	withAndWithoutIDs(t, func(t *testing.T, launch func() client.Options) {
		a, b, unused, o := newDaemon(t, Config{}), newDaemon(t, Config{}), newDaemon(t, Config{}), launch()
		other := withNewID()
		spared, sparedSender := startReader(t, client.ConsumerConfig{Options: other}, a), startSender(t, a, other, 0, 1, "spared").flush()
		c := startReader(t, client.ConsumerConfig{Options: o}, a, b)
		senders := []sender{startSender(t, a, o, 0, 2, "0").flush(), startSender(t, b, o, 1, 2, "1").flush()}

		o.Label = "operator"
		ok(t, cancelAt(t, o, a.Addr(), b.Addr(), unused.Addr()))
		c.fails(client.ErrCancelled, `"operator"`)
		for _, p := range senders {
			p.fails(client.ErrCancelled, `"operator"`)
		}
		sparedSender.finish()
		spared.got("spared")
		wantIdle(t, a)
		wantIdle(t, b)
	})
}

func TestCancelFreesANameAtOnceAndAnIDNever(t *testing.T) {
	t.Parallel()
	s, o := newDaemon(t, Config{}), withNewID()
	saysItWaitsFor(t, startSender(t, s, o, 0, 1), "consumer 0")
	ok(t, cancelAt(t, o, s.Addr()))
	startReader(t, client.ConsumerConfig{Options: o}, s).fails(client.ErrCancelled, o.Run)

	// After any other failure, this consumer would be taken for a late one of that run.
	saysItWaitsFor(t, startSender(t, s, withoutID(), 0, 1, "old"), "consumer 0")
	ok(t, cancelAt(t, withoutID(), s.Addr()))
	c := startReader(t, client.ConsumerConfig{}, s)
	consumerIs(t, s, "connected")
	startSender(t, s, withoutID(), 0, 1, "new").finish()
	c.got("new").inheritedNothing()
}

func TestCancelFailsUnlessItCancelledSomething(t *testing.T) {
	t.Parallel()
	a, b, monday := newDaemon(t, Config{}), newDaemon(t, Config{}), client.Options{Run: "monday"}
	wantError(t, cancelAt(t, withoutID(), a.Addr(), b.Addr()), client.ErrInvalid, `there is no exchange "x"`)

	c := startReader(t, client.ConsumerConfig{}, a)
	startSender(t, a, withoutID(), 0, 1).finish()
	c.got()
	wantIdle(t, a)
	wantError(t, cancelAt(t, withoutID(), a.Addr()), client.ErrAlreadyFinished, "has already ended")

	// What one daemon remembers of the name must not hide that another has the run that was meant.
	saysItWaitsFor(t, startSender(t, b, monday, 0, 1), "consumer 0")
	wantError(t, cancelAt(t, withoutID(), a.Addr(), b.Addr()), client.ErrInvalid, `there is one with --run "monday"`)
	wantError(t, cancelAt(t, client.Options{Run: "tuesday"}, b.Addr()), client.ErrInvalid, `no run "tuesday"`, `--run "monday"`)
	ok(t, cancelAt(t, monday, b.Addr()))
	wantError(t, cancelAt(t, monday, b.Addr()), client.ErrAlreadyFinished, `run "monday"`)
}

func TestCancelNamesADaemonThatWasNotToldAndTellsTheRest(t *testing.T) {
	t.Parallel()
	s, down := newDaemon(t, Config{}), newProxy(t, "").Addr()
	p := startSender(t, s, withoutID(), 0, 1)
	saysItWaitsFor(t, p, "consumer 0")
	wantError(t, cancelAt(t, withoutID(), down, s.Addr()), client.ErrUnavailable, down+" was not told")
	p.fails(client.ErrCancelled)
}

func TestAnAbandonedRunExpires(t *testing.T) {
	withAndWithoutIDs(t, func(t *testing.T, launch func() client.Options) {
		end := frame.Batch{Kind: frame.KindEnd, Body: make([]byte, 8)}
		record, endAfterIt := frame.Batch{Count: 1, Body: frame.AppendRecord(nil, nil, nil)}, end
		endAfterIt.Seq, endAfterIt.First = 1, 1
		for words, batches := range map[string][]frame.Batch{"expired unfinished": {end}, "1 records unconfirmed": {record, endAfterIt}} {
			s, o := newDaemon(t, Config{}), launch()
			hello := wire.Hello{Hello: producerHello("x", 2), Run: o.Run}
			hello.Features, hello.Grace = wire.FeatureRuns, 10*time.Millisecond
			p := dialPeer(t, s.Addr())
			p.say(frame.Append(nil, hello.Type(), hello))
			p.hear(frame.TypeCredit)
			for _, b := range batches {
				p.say(batchFrame(b))
			}
			until(t, "its End is in the daemon", func() bool { return statusOf(s, "x").Producers[0].State == "ended" })
			p.Close()
			wantIdle(t, s)
			if x := statusOf(s, "x"); x.State != "failed" || !strings.Contains(x.Error, words) {
				t.Fatalf("status: %+v", x)
			}

			if o.Run != "" {
				startSender(t, s, o, 1, 2).fails(client.ErrConsumerLost, words)
			}
			o = launch()
			zero := startSender(t, s, o, 0, 2, "0")
			saysItWaitsFor(t, zero, "consumer 0")
			c := startReader(t, client.ConsumerConfig{Options: o}, s)
			zero.finish()
			startSender(t, s, o, 1, 2, "1").finish()
			c.got("0", "1").inheritedNothing()
		}
	})
}
