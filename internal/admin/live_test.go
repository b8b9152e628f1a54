package admin_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/internal/testkit/browser"
	"github.com/shuffled-dev/shuffled/selector"
	"github.com/shuffled-dev/shuffled/server"
)

// site is a real daemon, with clients that run until the test ends.
type site struct {
	t       *testing.T
	daemon  *server.Server
	clients sync.WaitGroup
}

func newSite(t *testing.T) *site {
	daemon, err := server.Start(server.Config{Listen: []string{"127.0.0.1:0"}, Admin: "127.0.0.1:0", MemoryBytes: 512 << 20})
	if err != nil {
		t.Fatal(err)
	}
	s := &site{t: t, daemon: daemon}
	t.Cleanup(func() {
		s.clients.Wait()
		daemon.Close()
	})
	return s
}

// repeat calls step with pauses between, until it fails or the test ends.
func (s *site) repeat(pause time.Duration, step func(context.Context) error, end func()) {
	ctx := s.t.Context()
	s.clients.Go(func() {
		defer end()
		for ctx.Err() == nil && step(ctx) == nil {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
	})
}

func (s *site) produce(name string, consumers, recordBytes int, pause time.Duration) {
	p, err := client.NewProducer(client.ProducerConfig{Addr: s.daemon.Addr(), Exchange: name, Consumers: consumers, Partitioner: selector.Rebalance})
	if err != nil {
		s.t.Fatal(err)
	}
	value := make([]byte, recordBytes)
	s.repeat(pause, func(ctx context.Context) error { return p.Send(ctx, nil, value) }, func() { p.Abort(nil) })
}

func (s *site) consume(name string, index int, pause time.Duration) {
	c, err := client.NewConsumer(client.ConsumerConfig{Addrs: []string{s.daemon.Addr()}, Exchange: name, Index: index, Options: client.Options{Label: "worker"}})
	if err != nil {
		s.t.Fatal(err)
	}
	s.repeat(pause, func(ctx context.Context) error {
		_, err := c.Next(ctx)
		return err
	}, func() { c.Close() })
}

func (s *site) shows(p *browser.Page, texts ...string) {
	s.t.Helper()
	p.OnEachScreen("http://"+s.daemon.AdminAddr(), func() { p.Shows(texts...) })
}

func TestOneLookFindsASlowConsumerAt200RecordsASecond(t *testing.T) {
	p, s := browser.Start(t), newSite(t)
	s.consume("clicks", 0, 0)
	s.consume("clicks", 1, 50*time.Millisecond)
	s.produce("clicks", 2, 100, time.Second/200)
	s.shows(p, `Consumer 1 ("worker") has fallen`, "behind, though no producer is waiting yet", "keeping up")
}

func TestOneLookFindsTwoFaultsAtOnce(t *testing.T) {
	p, s := browser.Start(t), newSite(t)
	s.consume("clicks", 0, 0)
	s.consume("clicks", 2, time.Hour)
	s.produce("clicks", 3, 32<<10, 0)
	s.shows(p, "Consumer 1 has not connected", `Consumer 2 ("worker") has confirmed nothing`)
}

func TestOneLookFindsTheOneStalledExchangeOfFifty(t *testing.T) {
	p, s := browser.Start(t), newSite(t)
	for i := 1; i <= 50; i++ {
		name, reading, sending := fmt.Sprint("job-", i), time.Duration(0), time.Second
		if i == 43 {
			reading, sending = time.Hour, 0
		}
		s.consume(name, 0, reading)
		s.produce(name, 1, 32<<10, sending)
	}
	s.shows(p, "50 exchanges", "job-43", `Consumer 0 ("worker") has confirmed nothing`)
	p.Await(`reader.text("#title, #findings h2")`, "job-43|job-43")
}
