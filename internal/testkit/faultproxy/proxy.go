// Package faultproxy is a proxy that breaks links on request, for tests:
//
//	p, err := faultproxy.Start(daemon.Addr())
//	if err != nil { ... }
//	defer p.Close()
//	p.OnLink(func(l *faultproxy.Link) { l.CutAfter(faultproxy.ToTarget, 100) })
//
// Clients then connect to p.Addr(). Everything here is safe for concurrent use.
package faultproxy

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/shuffled-dev/shuffled/internal/stream"
)

// Proxy passes each connection that it accepts on to its target.
type Proxy struct {
	listener net.Listener
	dir      string // of its Unix socket
	life     context.Context
	end      context.CancelFunc
	workers  sync.WaitGroup

	mu     sync.Mutex
	target string
	onLink func(*Link)
	links  []*Link
}

// Start listens on a free loopback port, or on a Unix socket if target is one. Descriptors
// then pass too. See [Proxy.SetTarget] for target.
func Start(target string) (_ *Proxy, err error) {
	p := &Proxy{target: target}
	if network, _, _ := stream.SplitAddr(target); network != "unix" {
		p.listener, err = net.Listen("tcp", "127.0.0.1:0")
	} else if p.dir, err = os.MkdirTemp("", "proxy"); err == nil {
		p.listener, err = net.Listen("unix", filepath.Join(p.dir, "s"))
	}
	if err != nil {
		os.RemoveAll(p.dir)
		return nil, err
	}
	p.life, p.end = context.WithCancel(context.Background())
	p.workers.Go(p.accept)
	return p, nil
}

// Addr is the address for clients.
func (p *Proxy) Addr() string { return stream.FormatAddr(p.listener.Addr()) }

// SetTarget says where later connections go: host:port or unix:PATH. While the target
// is empty or unreachable, they are closed at once. Existing links are left alone.
func (p *Proxy) SetTarget(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// OnLink has f called with each later link before any byte passes, so that it can arm
// faults. Calls may overlap. Nil ends them.
func (p *Proxy) OnLink(f func(*Link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.onLink = f
}

// Links returns the links that are open, oldest first.
func (p *Proxy) Links() []*Link {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.links), func(l *Link) bool { return l.life.Err() != nil })
}

// CutAll cuts every open link, and returns their number. After SetTarget("") it severs
// the proxy's clients for good.
func (p *Proxy) CutAll() int {
	links := p.Links()
	for _, l := range links {
		l.Cut()
	}
	return len(links)
}

// Close cuts every link, and returns when the proxy's sockets and goroutines are gone.
func (p *Proxy) Close() {
	p.end()
	p.listener.Close()
	p.workers.Wait()
	os.RemoveAll(p.dir)
}

func (p *Proxy) accept() {
	defer p.listener.Close() // so that clients are refused rather than left waiting
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.workers.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	target := p.target
	p.mu.Unlock()
	network, address, err := stream.SplitAddr(target)
	if err != nil {
		return
	}
	server, err := new(net.Dialer).DialContext(p.life, network, address)
	if err != nil {
		return
	}
	defer server.Close()

	l := newLink(p.life, client, server)
	defer l.Cut()
	p.mu.Lock()
	onLink, current := p.onLink, p.target == target
	if current { // otherwise the link would slip past a SetTarget and CutAll
		p.links = append(p.links, l)
	}
	p.mu.Unlock()
	if !current {
		return
	}
	if onLink != nil {
		onLink(l)
	}
	l.run()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links = slices.DeleteFunc(p.links, func(other *Link) bool { return other == l })
}
