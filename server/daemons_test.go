package server

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/faultproxy"
)

func TestADaemonMayLeaveAndAnotherBeUnreachable(t *testing.T) {
	early, late, j := newDaemon(t, Config{}), newDaemon(t, Config{}), newJob(t)
	proxy := newProxy(t, early.Addr()) // keeps its port when the daemon has gone
	addrs := []string{newProxy(t, "").Addr(), proxy.Addr(), late.Addr(), newProxy(t, late.Addr()).Addr()}
	config := client.ProducerConfig{Addr: early.Addr(), Producers: 2, Consumers: 1}
	l := &tally{}
	stopFirst := readUntilStopped(j, l, newConsumer(t, client.ConsumerConfig{}, addrs...))
	p := newProducer(t, config)
	ok(t, errors.Join(sendNumbered(j.ctx, p, 0, 1000, 100), p.Close(j.ctx)))
	var redialled atomic.Bool
	proxy.SetTarget(addrs[0])
	proxy.OnLink(func(*faultproxy.Link) { redialled.Store(true) })
	ok(t, early.Shutdown(j.ctx))
	until(t, "the consumer has heard all that the daemon had to say", redialled.Load)

	// The consumer is replaced too. Only the other daemon can tell its successor.
	config.Addr, config.Index = late.Addr(), 1
	p = newProducer(t, config)
	ok(t, errors.Join(sendNumbered(j.ctx, p, 0, 1, 100), p.Flush(j.ctx)))
	stopFirst()
	j.consumeInto(l, newConsumer(t, client.ConsumerConfig{}, addrs...))
	j.produce(p, 1, 1000, 100)
	j.wantClean(2000)
	wantIdle(t, late)
}

func TestDisagreementAcrossDaemonsNamesBoth(t *testing.T) {
	for words, second := range map[string]client.ProducerConfig{
		"key groups 128":      {Index: 1, Producers: 2, Consumers: 1, KeyGroups: 128},
		"two producers claim": {Index: 0, Producers: 2, Consumers: 1},
	} {
		a, b := newDaemon(t, Config{}), newDaemon(t, Config{})
		newProducer(t, client.ProducerConfig{Addr: a.Addr(), Producers: 2, Consumers: 1})
		second.Addr = b.Addr()
		newProducer(t, second)
		_, err := newConsumer(t, client.ConsumerConfig{}, a.Addr(), b.Addr()).Next(testContext(t))
		wantError(t, err, client.ErrConflict, words, a.Addr(), b.Addr())
	}
}

func TestAnOpenExchangeOutlivesALostProducer(t *testing.T) {
	s, ctx := newDaemon(t, Config{}), testContext(t)
	hello := producerHello("x", 0)
	hello.Label, hello.Grace, hello.Timeout = "victim", 10*time.Millisecond, time.Second
	c := newConsumer(t, client.ConsumerConfig{OnEvent: func(e client.Event) error {
		if e.Kind != client.EventProducerLost || e.Label != "victim" {
			t.Errorf("got %+v", e)
		}
		return newProducer(t, client.ProducerConfig{Addr: s.Addr(), Open: true, Consumers: 1}).Send(ctx, nil, []byte("after"))
	}}, s.Addr())
	victim := greetAs(t, s.Addr(), hello)
	victim.hear(frame.TypeCredit)
	victim.say(batchFrame(frame.Batch{Count: 1, Body: frame.AppendRecord(nil, nil, []byte("before"))}))
	for _, want := range []string{"before", "after"} {
		if r, err := c.Next(ctx); string(r.Value) != want {
			t.Fatalf("got %q, %v", r.Value, err)
		}
		victim.Close()
	}
	hello.Resume = true
	wantError(t, greetAs(t, s.Addr(), hello).lastWord(), frame.CodeProducerLost, "did not return")
}

func TestShutdownCountsWhatIsUndelivered(t *testing.T) {
	s, ctx := newDaemon(t, Config{}), testContext(t)
	proxy := newProxy(t, s.Addr())
	ok(t, sendNumbered(ctx, newProducer(t, client.ProducerConfig{Addr: proxy.Addr(), Consumers: 1}), 0, 42, 8))
	until(t, "all are in the daemon", func() bool { return statusOf(s, "x").Records == 42 })
	grace, expire := context.WithCancel(ctx)
	result := make(chan error)
	go func() { result <- s.Shutdown(grace) }()
	until(t, "it drains", s.shared.Draining.Load)
	wantError(t, greetAs(t, s.Addr(), producerHello("new", 1)).lastWord(), frame.CodeLeaving)
	proxy.SetTarget("")
	expire()
	if err := <-result; err == nil || !strings.Contains(err.Error(), "42 records") {
		t.Fatalf("got %v", err)
	}
}
