package client

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/internal/testkit/faultproxy"
	"github.com/shuffled-dev/shuffled/server"
)

// scriptedNames makes each lookup of those hosts wait for the test's answer. With none, the
// name does not exist.
func scriptedNames(t *testing.T, hosts ...string) map[string]chan []string {
	answers := map[string]chan []string{}
	for _, host := range hosts {
		answers[host] = make(chan []string)
	}
	real := lookupHost
	t.Cleanup(func() { lookupHost = real })
	lookupHost = func(ctx context.Context, host string) ([]string, error) {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case addrs := <-answers[host]:
			if len(addrs) == 0 {
				return nil, &net.DNSError{IsNotFound: true}
			}
			return addrs, nil
		}
	}
	return answers
}

func mustDo(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// proxiedJob starts a daemon whose producer has one record. Consumers reach it through
// the proxy, at port.
func proxiedJob(t *testing.T) (ctx context.Context, s *server.Server, proxy *faultproxy.Proxy, port string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // only a failing test uses it up
	t.Cleanup(cancel)
	s, err := server.Start(server.Config{Listen: []string{"127.0.0.1:0"}})
	mustDo(t, err)
	t.Cleanup(s.Close)
	proxy, err = faultproxy.Start(s.Addr())
	mustDo(t, err)
	t.Cleanup(proxy.Close)
	p, err := NewProducer(ProducerConfig{Addr: s.Addr(), Exchange: "x", Consumers: 1})
	mustDo(t, err)
	mustDo(t, p.Send(ctx, nil, nil))
	var closing sync.WaitGroup
	closing.Go(func() { _ = p.Close(ctx) }) // the end of the test aborts it
	t.Cleanup(closing.Wait)
	_, port, _ = net.SplitHostPort(proxy.Addr())
	return ctx, s, proxy, port
}

func TestADaemonThatIsUnlistedAndListedAgainAtOnceIsDialledAgain(t *testing.T) {
	names := scriptedNames(t, "old.test", "new.test")
	ctx, s, proxy, port := proxiedJob(t)
	proxy.SetTarget("")
	c, err := NewConsumer(ConsumerConfig{Addrs: []string{"old.test:" + port, "new.test:" + port}, Exchange: "x", Options: Options{Timeout: 2 * time.Second}})
	mustDo(t, err)
	defer c.Close()
	for _, answer := range [][]string{{"127.0.0.1"}, nil} {
		names["old.test"] <- answer
		for strings.Contains(c.WaitingFor(), proxy.Addr()) != (answer != nil) {
			mustDo(t, ctx.Err())
			time.Sleep(time.Millisecond)
		}
	}
	names["new.test"] <- []string{"127.0.0.1"}
	proxy.SetTarget(s.Addr())
	_, err = c.Next(ctx)
	mustDo(t, err)
}

func TestAFinishedConsumerStopsWaitingForADaemonThatIsNoLongerListed(t *testing.T) {
	for name, goAway := range map[string]func(*faultproxy.Link){"cut": (*faultproxy.Link).Cut, "silent": (*faultproxy.Link).Stall} {
		t.Run(name, func(t *testing.T) {
			names := scriptedNames(t, "daemons.test")
			ctx, _, proxy, port := proxiedJob(t)
			c, err := NewConsumer(ConsumerConfig{
				Addrs: []string{"daemons.test:" + port}, Exchange: "x", ManualConfirm: true, Options: Options{Timeout: time.Second, Grace: time.Hour},
			})
			mustDo(t, err)
			names["daemons.test"] <- []string{"127.0.0.1"}
			for _, err := range c.Records(ctx) {
				if !errors.Is(err, ErrConfirmNeeded) {
					mustDo(t, err)
				}
			}
			proxy.SetTarget("")
			for _, l := range proxy.Links() {
				goAway(l)
			}
			c.Confirm()
			if _, err := c.TryNextBatch(); err != nil {
				t.Fatalf("its producer may still need it, and it says %v", err)
			}
			names["daemons.test"] <- nil
			if _, err := c.Next(ctx); !errors.Is(err, io.EOF) {
				t.Fatalf("got %v", err)
			}
			c.Close()
		})
	}
}
