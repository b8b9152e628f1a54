package client

import (
	"context"
	"errors"
	"net"
	"runtime"
	"strings"
	"testing"

	"github.com/shuffled-dev/shuffled/server"
)

func TestANameWithSeveralDaemonsIsNoCoordinator(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs more than one loopback address")
	}
	ips, port := []string{"127.0.0.2", "127.0.0.3"}, "0"
	for _, ip := range ips {
		s, err := server.Start(server.Config{Listen: []string{net.JoinHostPort(ip, port)}})
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		_, port, _ = net.SplitHostPort(s.Addr())
	}
	defer func(real func(context.Context, string) ([]string, error)) { lookupHost = real }(lookupHost)
	lookupHost = func(context.Context, string) ([]string, error) { return []string{ips[0], ips[1]}, nil }

	c, err := NewConsumer(ConsumerConfig{Addrs: []string{"daemons:" + port}, Exchange: "x", Group: true})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if _, err := c.Next(t.Context()); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "leads to several daemons") {
		t.Errorf("got %v", err)
	}
}
