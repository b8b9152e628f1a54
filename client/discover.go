package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/internal/stream"
)

// lookupHost is replaced by tests.
var lookupHost = net.DefaultResolver.LookupHost

// checkAddrs returns a copy of addrs, or the default if there are none.
func checkAddrs(addrs []string) ([]string, error) {
	if len(addrs) == 0 {
		return []string{stream.DefaultAddr}, nil
	}
	for _, addr := range addrs {
		if _, _, err := stream.SplitAddr(addr); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	return slices.Clone(addrs), nil
}

// literal reports whether an address needs no lookup.
func literal(name string) bool {
	host, _, _ := net.SplitHostPort(name)
	network, _, _ := stream.SplitAddr(name)
	_, err := netip.ParseAddr(host)
	return err == nil || network == "unix" || host == ""
}

// resolve returns the addresses that a name stands for.
func resolve(ctx context.Context, name string) ([]string, error) {
	if literal(name) {
		return []string{name}, nil
	}
	host, port, _ := net.SplitHostPort(name)
	addrs, err := lookupHost(ctx, host)
	for i, ip := range addrs {
		addrs[i] = net.JoinHostPort(ip, port)
	}
	return addrs, err
}

// discovery keeps a consumer's sources in step with what its names resolve to.
type discovery struct {
	*monitor
	timeout    time.Duration
	names      []string
	unresolved *string
	connect    func(addrs [][]string)
	resolved   [][]string // by name; guarded by the lock
}

// discover calls connect with the addresses of every name, now and whenever it has looked one
// up. It says in unresolved why one has none. Both happen under the lock.
func discover(m *monitor, names []string, timeout time.Duration, unresolved *string, connect func(addrs [][]string)) {
	d := &discovery{monitor: m, timeout: timeout, names: names, unresolved: unresolved, connect: connect, resolved: make([][]string, len(names))}
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, name := range names {
		if literal(name) {
			d.resolved[i] = []string{name}
		} else {
			m.workers.Go(func() { d.follow(i) }) // one each, so that a slow name holds up no other
		}
	}
	d.connect(d.resolved)
}

func (d *discovery) follow(i int) {
	for {
		ctx, cancel := context.WithTimeout(d.life, d.timeout)
		addrs, err := resolve(ctx, d.names[i])
		cancel()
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
		*d.unresolved = fmt.Sprintf("at %s (%v)", d.names[i], err)
		if e, ok := errors.AsType[*net.DNSError](err); !ok || !e.IsNotFound {
			return
		}
	}
	d.resolved[i] = addrs
	d.connect(d.resolved)
}
