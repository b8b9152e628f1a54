package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/stream"
)

// lookupHost is replaced by tests.
var lookupHost = net.DefaultResolver.LookupHost

// discovery keeps a consumer's sources in step with what its names resolve to.
type discovery struct {
	*monitor
	core     *session.Consumer
	options  Options
	timeout  time.Duration
	names    []string
	resolved [][]string // by name; guarded by the lock
}

func discover(m *monitor, core *session.Consumer, names []string, o Options, timeout time.Duration) {
	d := &discovery{monitor: m, core: core, options: o, timeout: timeout, names: slices.Clone(names), resolved: make([][]string, len(names))}
	for i, name := range names {
		host, port, _ := net.SplitHostPort(name)
		network, _, _ := stream.SplitAddr(name)
		if _, err := netip.ParseAddr(host); err == nil || network == "unix" || host == "" {
			d.set(i, []string{name}, nil)
		} else {
			m.workers.Go(func() { d.follow(i, host, port) }) // one each, so that a slow name holds up no other
		}
	}
}

func (d *discovery) follow(i int, host, port string) {
	for {
		ctx, cancel := context.WithTimeout(d.life, d.timeout)
		addrs, err := lookupHost(ctx, host)
		cancel()
		for j, ip := range addrs {
			addrs[j] = net.JoinHostPort(ip, port)
		}
		d.set(i, addrs, err)
		select {
		case <-d.life.Done():
			return
		case <-time.After(d.timeout / 5):
		}
	}
}

// set records one name's addresses. A failed lookup changes nothing, unless it says
// that the name has none.
func (d *discovery) set(i int, addrs []string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err != nil {
		d.core.Unresolved = fmt.Sprintf("at %s (%v)", d.names[i], err)
		if e, ok := errors.AsType[*net.DNSError](err); !ok || !e.IsNotFound {
			return
		}
	}
	d.resolved[i] = addrs
	for _, s := range d.core.SetAddrs(slices.Concat(d.resolved...)) {
		(&link{monitor: d.monitor, dialer: newDialer(d.options, d.timeout, d.names[i]), core: &s.Link, consumer: true, shadowed: s.Shadowed}).start()
	}
}
