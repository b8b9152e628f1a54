// Package server is the shuffled daemon, for embedding in a program or a test:
//
//	s, err := server.Start(server.Config{Listen: []string{"127.0.0.1:0"}})
//	if err != nil { ... }
//	defer s.Close()
//
// Clients then connect to s.Addr(). A Server is safe for concurrent use.
package server

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/shuffled-dev/shuffled/internal/admin"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/internal/transport/accept"
	"github.com/shuffled-dev/shuffled/internal/transport/loop"
)

// Server is a running daemon.
type Server struct {
	config    Config
	shared    *exchange.Shared
	loops     []*loop.Loop
	seed      maphash.Seed
	listeners []net.Listener
	addrs     []string
	admin     *admin.Server // nil without Config.Admin
	adminAddr string
	acceptor  *accept.Acceptor
	storage   storage
	life      context.Context // of the acceptor and the store
	stop      context.CancelFunc
	close     func()
}

// Start listens and returns. The daemon runs until Close or Shutdown.
func Start(c Config) (*Server, error) {
	limit := containerLimit()
	c, err := c.withDefaults(limit)
	if err != nil {
		return nil, err
	}
	pool, err := memseg.NewPool(c.poolBytes())
	if err != nil {
		return nil, fmt.Errorf("--memory %s: %w", size(c.MemoryBytes), err)
	}
	s := &Server{config: c, seed: maphash.MakeSeed(), shared: &exchange.Shared{
		ID: max(1, rand.Uint64()), StartedAt: time.Now(), Pool: pool, MaxExchanges: c.MaxExchanges, SampleKeys: c.SampleKeys, Log: c.Logger,
		BuffersPerChannel: c.BuffersPerChannel, FloatingBuffers: c.FloatingBuffers, BufferTimeout: c.BufferTimeout,
	}}
	if c.TLS != nil {
		s.shared.LayerBytes = loop.TLSBytes
	}
	s.life, s.stop = context.WithCancel(context.Background())
	s.acceptor = accept.New(s.life, accept.Config{
		Token: c.Token, TLS: c.TLS, HandshakeTimeout: c.HandshakeTimeout, MaxConnections: c.MaxConnections, LoopFor: s.loopFor, Log: c.Logger,
		NoSharedMemory: c.NoSharedMemory, Divert: s.divert,
	})
	s.close = sync.OnceFunc(s.tearDown)
	if err := s.setUp(); err != nil {
		s.Close()
		return nil, err
	}
	entry := c.Logger.Info().Strs("listen", s.addrs).Str("memory", size(c.MemoryBytes)).Str("pool", size(c.poolBytes())).Int("loops", c.Loops)
	if limit > 0 {
		entry.Str("container_limit", size(limit))
	}
	if c.DataDir != "" {
		entry.Str("data_dir", c.DataDir)
	}
	if s.admin != nil {
		entry.Str("admin", s.adminAddr)
	}
	entry.Msg("serving")
	for _, l := range s.listeners {
		s.acceptor.Serve(l)
	}
	return s, nil
}

func (s *Server) setUp() error {
	if err := s.openStore(); err != nil {
		return err
	}
	for _, addr := range s.config.Listen {
		l, err := listen(addr, s.config.SocketMode)
		if err != nil {
			return err
		}
		s.listeners, s.addrs = append(s.listeners, l), append(s.addrs, stream.FormatAddr(l.Addr()))
		if !stream.IsLocal(l.Addr()) && !s.config.authenticates() && !s.config.Insecure {
			return fmt.Errorf("%s can be reached from other machines, and anyone could read or send records: set a token (--token-file or SHUFFLED_TOKEN), require client certificates (--tls-client-ca), or pass --insecure", addr)
		}
	}
	for range s.config.Loops {
		l, err := loop.Start(s.shared)
		if err != nil {
			return fmt.Errorf("start an event loop: %w", err)
		}
		s.loops = append(s.loops, l)
	}
	return s.startAdmin()
}

// Addr is the first address that the daemon listens on, with its real port.
func (s *Server) Addr() string { return s.addrs[0] }

func (s *Server) loopFor(exchangeName string) *loop.Loop {
	return s.loops[maphash.String(s.seed, exchangeName)%uint64(len(s.loops))]
}

var errClosed = errors.New("the daemon is closed")

// eachHub calls f for one hub after another, each on its own loop.
func (s *Server) eachHub(f func(*exchange.Hub)) error {
	for _, l := range s.loops {
		if !l.Call(f) {
			return errClosed
		}
	}
	return nil
}

// await returns the daemon's work once done accepts it, or ctx ends.
func (s *Server) await(ctx context.Context, done func(exchange.Work) bool) (exchange.Work, error) {
	for {
		w := s.storedWork()
		if err := s.eachHub(func(h *exchange.Hub) { h.AddWork(&w) }); err != nil || done(w) {
			return w, err
		}
		if ctx.Err() != nil {
			return w, ctx.Err()
		}
		select {
		case <-ctx.Done():
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Wait returns once an exchange has been declared and none is left running: nil if all
// finished, an error if any failed. An open exchange runs while it has producers, and a stored
// one until it is cancelled or expires.
func (s *Server) Wait(ctx context.Context) error {
	w, err := s.await(ctx, func(w exchange.Work) bool { return w.Started && !w.Running })
	if err == nil && w.Failed > 0 {
		return fmt.Errorf("%d of the daemon's exchanges failed", w.Failed)
	}
	return err
}

// Shutdown fails readiness and refuses new work, lets this daemon's producers finish
// and reconnect until ctx ends, and then closes. It returns an error if records were
// left undelivered, with their count. Producers that still live have their own copies.
func (s *Server) Shutdown(ctx context.Context) error {
	defer s.Close()
	s.shared.Draining.Store(true)
	before, _ := s.await(ctx, func(exchange.Work) bool { return true })
	w, err := s.await(ctx, func(w exchange.Work) bool { return !w.Producing })
	switch {
	case errors.Is(err, errClosed):
		return err
	case w.Undelivered > 0:
		return fmt.Errorf("%d records were undelivered when the grace period ended", w.Undelivered)
	case w.Failed > before.Failed:
		return fmt.Errorf("%d exchanges failed during the grace period", w.Failed-before.Failed)
	}
	return nil
}

// Close stops the daemon at once, and returns when its memory and goroutines are gone.
// Clients keep what was unconfirmed and try to reconnect.
func (s *Server) Close() { s.close() }

func (s *Server) tearDown() {
	s.stop()
	if s.admin != nil {
		s.admin.Close()
	}
	for _, l := range s.listeners {
		l.Close()
	}
	s.acceptor.Wait() // enrolling in a loop that has stopped would wait for ever
	for _, l := range s.loops {
		l.Stop()
	}
	s.closeStore()
	if err := s.shared.Pool.Close(); err != nil {
		s.config.Logger.Error().Err(err).Msg("could not unmap the pool")
	}
}
