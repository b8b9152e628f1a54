package client

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/server"
)

func TestAConsumerFollowsANameAsDaemonsComeAndGo(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs more than one loopback address")
	}
	var pod atomic.Value
	defer func(real func(context.Context, string) ([]string, error)) { lookupHost = real }(lookupHost)
	lookupHost = func(context.Context, string) ([]string, error) {
		if ip, ok := pod.Load().(string); ok {
			return []string{ip}, nil
		}
		return nil, &net.DNSError{IsNotFound: true}
	}
	start := func(addr string) *server.Server {
		s, err := server.Start(server.Config{Listen: []string{addr}})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(s.Close)
		return s
	}
	first := start("127.0.0.2:0")
	_, port, _ := net.SplitHostPort(first.Addr())
	daemons := []*server.Server{first, start("127.0.0.3:" + port)}

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	c, err := NewConsumer(ConsumerConfig{Addrs: []string{"daemons.test:" + port}, Exchange: "x", Options: Options{Timeout: time.Second}})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	done := make(chan error, 1)
	go func() {
		var err error
		for i, s := range daemons {
			ip, _, _ := net.SplitHostPort(s.Addr())
			pod.Store(ip)
			p, _ := NewProducer(ProducerConfig{Addr: s.Addr(), Exchange: "x", Index: i, Producers: 2, Consumers: 1})
			err = errors.Join(err, p.Send(ctx, nil, []byte(ip)), p.Close(ctx), s.Shutdown(ctx))
		}
		done <- err
	}()
	for _, want := range []string{"127.0.0.2", "127.0.0.3"} {
		if r, err := c.Next(ctx); string(r.Value) != want {
			t.Fatalf("got %q, %v; want %q", r.Value, err, want)
		}
	}
	if _, err := c.Next(ctx); !errors.Is(err, io.EOF) {
		t.Fatalf("got %v at the end", err)
	}
	if err := <-done; err != nil {
		t.Fatal(err)
	}
}
