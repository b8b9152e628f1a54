package server

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/selector"
)

func TestNoDeadlockAtABarrierInTheSmallestPool(t *testing.T) {
	const before, after, size = 10 << 10, 5000, 1 << 10
	s, j := newDaemon(t, withPool(0)), newJob(t)
	for i, early := range []int{0, before} {
		p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Index: i, Producers: 2, Consumers: 2, Partitioner: selector.Rebalance})
		j.group.Go(func() error {
			return errors.Join(sendNumbered(j.ctx, p, 0, early, size), p.Barrier(j.ctx, 7), sendNumbered(j.ctx, p, early, early+after, size), p.Close(j.ctx))
		})
	}
	var seen [2][]string
	for i := range seen {
		l := &tally{}
		j.consumeInto(l, newConsumer(t, client.ConsumerConfig{Index: i, OnEvent: func(e client.Event) error {
			seen[i] = append(seen[i], fmt.Sprint(e.Kind == client.EventBarrier, e.Barrier, l.count, len(l.last)))
			return nil
		}}, s.Addr()))
	}
	j.wantClean(before + 2*after)
	for i := range seen {
		if want := fmt.Sprint(true, 7, before/2, 1); !slices.Equal(seen[i], []string{want}) {
			t.Errorf("consumer %d saw (aligned, id, records, producers) %q, want %q", i, seen[i], want)
		}
	}
}

func TestASkippedBarrierIsAborted(t *testing.T) {
	s, j := newDaemon(t, Config{}), newJob(t)
	var got []client.Event
	for i, ids := range [][]uint64{{1, 2}, {2}, {}} { // the third has ended, which counts as aligned
		p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Index: i, Producers: 3, Consumers: 1})
		for _, id := range ids {
			ok(t, p.Barrier(j.ctx, id))
		}
		j.produce(p, 0, 1, 8)
	}
	j.consume(newConsumer(t, client.ConsumerConfig{OnEvent: func(e client.Event) error { got = append(got, e); return nil }}, s.Addr()))
	j.wantClean(3)
	if want := []client.Event{{Kind: client.EventBarrierAborted, Barrier: 1}, {Kind: client.EventBarrier, Barrier: 2}}; !slices.Equal(got, want) {
		t.Fatalf("got %+v", got)
	}
}

func TestIdleAndEndedInputsDoNotFreezeTime(t *testing.T) {
	s, j := newDaemon(t, Config{}), newJob(t)
	var producers [3]*client.Producer
	for i := range producers { // global, so consumer 1 gets no keys
		producers[i] = newProducer(t, client.ProducerConfig{Addr: s.Addr(), Index: i, Producers: 3, Consumers: 2, Partitioner: selector.Global})
	}
	var watermarks [2]atomic.Int64
	for i := range watermarks {
		l := &tally{}
		j.consumeInto(l, newConsumer(t, client.ConsumerConfig{Index: i, OnEvent: func(e client.Event) error {
			if e.Kind == client.EventWatermark && (e.Watermark <= watermarks[i].Swap(e.Watermark) || i == 0 && int(e.Watermark) > l.count) {
				return fmt.Errorf("watermark %d went back, or passed a record", e.Watermark)
			}
			return nil
		}}, s.Addr()))
	}
	ok(t, errors.Join(producers[1].Idle(j.ctx), producers[2].Close(j.ctx)))
	for n := range 100 {
		ok(t, errors.Join(sendNumbered(j.ctx, producers[0], n, n+1, 8), producers[0].Watermark(j.ctx, int64(n+1))))
	}
	until(t, "time advances for both", func() bool { return watermarks[0].Load() == 100 && watermarks[1].Load() == 100 })
	j.produce(producers[0], 0, 0, 0)
	j.produce(producers[1], 0, 0, 0)
	j.wantClean(100)
}

func TestInputIsCompleteOnlyAfterEveryProducer(t *testing.T) {
	for _, killed := range []bool{false, true} {
		s, j := newDaemon(t, Config{}), newJob(t)
		config := client.ProducerConfig{Addr: s.Addr(), Producers: 3, Consumers: 1}
		c := newConsumer(t, client.ConsumerConfig{}, s.Addr())
		j.consume(c)
		ok(t, newProducer(t, config).Close(j.ctx)) // an empty one
		config.Index = 1
		p := newProducer(t, config)
		ok(t, errors.Join(sendNumbered(j.ctx, p, 0, 5, 8), p.Close(j.ctx)))
		if who := c.WaitingFor(); who != "producer 2" {
			t.Fatalf("waiting for %q", who)
		}
		if !killed {
			config.Index = 2
			j.produce(newProducer(t, config), 0, 5, 8)
			j.wantClean(10)
			continue
		}
		hello := producerHello("x", 3)
		hello.Position.Index, hello.Label, hello.Grace = 2, "victim", 10*time.Millisecond
		victim := greetAs(t, s.Addr(), hello)
		victim.hear(frame.TypeWelcome)
		victim.Close()
		wantError(t, j.group.Wait(), client.ErrProducerLost, `producer 2 ("victim")`)
	}
}

func TestEventsAreRefusedWhereTheyCannotWork(t *testing.T) {
	s, ctx := newDaemon(t, Config{}), testContext(t)
	open := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Exchange: "open", Open: true, Consumers: 1})
	wantError(t, open.Watermark(ctx, 1), client.ErrInvalid, "open exchange")

	hello := producerHello("x", 1)
	hello.Consumer = true // without the events feature
	minimal := greetAs(t, s.Addr(), hello)
	minimal.hear(frame.TypeWelcome)
	ok(t, newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1}).Watermark(ctx, 1))
	wantError(t, minimal.lastWord(), frame.CodeUnsupported, "watermarks")
	wantError(t, greetAs(t, s.Addr(), hello).lastWord(), frame.CodeUnsupported, "watermarks")
}
