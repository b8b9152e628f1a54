package server

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/store"
	"github.com/shuffled-dev/shuffled/internal/store/disk"
	"github.com/shuffled-dev/shuffled/internal/transport/loop"
	"github.com/shuffled-dev/shuffled/internal/transport/stored"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// storage is a daemon's part in stored exchanges.
type storage struct {
	store   *store.Store // nil without Config.DataDir
	workers sync.WaitGroup
	faults  zerolog.Logger // sampled, since clients decide how many there are
	dropped atomic.Uint64  // connections
}

// openStore must come before the loops start.
func (s *Server) openStore() error {
	c, st := s.config, &s.storage
	st.faults = c.Logger.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Second})
	if c.DataDir == "" {
		return nil
	}
	dir, err := disk.Open(c.DataDir)
	if err == nil {
		if c.NoSync {
			dir = disk.Unsynced(dir)
		}
		st.store, err = store.Open(time.Now(), store.Config{
			Dir: dir, LimitBytes: c.DiskBytes, Keep: c.Keep, Sorters: c.Loops,
			DaemonID: s.shared.ID, Pool: s.shared.Pool, Demand: s.shared.Demand(), Log: c.Logger,
		})
	}
	if err != nil {
		return fmt.Errorf("--data-dir %s: %w", c.DataDir, err)
	}
	s.shared.Stored = st.store.Refusal
	st.workers.Go(func() { stored.Maintain(s.life, st.store) })
	return nil
}

// closeStore must follow the end of every connection.
func (s *Server) closeStore() {
	if s.storage.workers.Wait(); s.storage.store == nil {
		return
	}
	if err := s.storage.store.Close(); err != nil {
		s.config.Logger.Error().Err(err).Msg("could not close the data directory")
	}
}

// divert serves the clients that concern the store.
func (s *Server) divert(c loop.Client) bool {
	client := stored.Client{Raw: c.Raw, Conn: c.Conn, Hello: c.Hello}
	switch {
	case c.Hello.Cancel:
		answer := s.cancelStored(c.Hello)
		if answer == nil {
			return false
		}
		stored.Refuse(client, answer)
	case c.Hello.Stored():
		s.serveStored(client)
	default:
		return false
	}
	c.OnClose()
	return true
}

// cancelStored returns the answer, or nil if the run is not a stored one. It gives the files
// some time to go, since whoever cancels may want their space.
func (s *Server) cancelStored(hello wire.Hello) *frame.Error {
	st := &s.storage
	if st.store == nil {
		return nil
	}
	answer := st.store.Cancel(hello.Exchange, hello.Run, hello.Label)
	if answer != nil {
		sweeping, swept := context.WithTimeout(s.life, hello.Timeout/2)
		st.workers.Go(func() {
			defer swept()
			st.store.Sweep()
		})
		<-sweeping.Done()
	}
	return answer
}

func (s *Server) serveStored(c stored.Client) {
	st := &s.storage
	admitted, fault := stored.Serve(s.life, st.store, c, func(enter func() *frame.Error) *frame.Error { return s.admitStored(c.Hello, enter) })
	if fault == nil || admitted && !fault.Retry { // the store has logged what became of the attempt
		return
	}
	message, count := "refused a client", &s.acceptor.Refused
	if admitted {
		message, count = "dropped a connection", &st.dropped
	}
	count.Add(1)
	st.faults.Warn().Str("exchange", c.Hello.Exchange).Str("client", c.Hello.Label).Err(fault).Msg(message)
}

// admitStored lets a writer in on the loop that has its exchange's name, so that a run is never
// both stored and in memory.
func (s *Server) admitStored(hello wire.Hello, enter func() *frame.Error) *frame.Error {
	leaving := frame.Retryf(frame.CodeLeaving, "the daemon is shutting down")
	switch st := s.storage.store; {
	case st == nil:
		return frame.Errorf(frame.CodeUnsupported, "the daemon has no directory for stored exchanges: start it with --data-dir")
	case hello.Consumer:
		return enter()
	case s.shared.Draining.Load() && !hello.Resume && st.Refusal(hello.Exchange, hello.Run) == nil:
		return leaving
	}
	refusal := leaving
	s.loopFor(hello.Exchange).Call(func(h *exchange.Hub) { refusal = h.Cede(time.Now(), hello.Exchange, hello.Run, enter) })
	return refusal
}

// storedStatus is nil without a store.
func (s *Server) storedStatus() *store.Status {
	if s.storage.store == nil {
		return nil
	}
	return new(s.storage.store.Status(time.Now()))
}

// storedWork is the store's part in whether the daemon may stop.
func (s *Server) storedWork() (w exchange.Work) {
	if status := s.storedStatus(); status != nil {
		w.Started = status.Totals.Begun+status.Totals.Expired > 0
		for _, r := range status.Runs {
			w.Producing = w.Producing || r.Writing > 0
			w.Running = w.Running || r.Committed+r.Writing+r.Away > 0
		}
	}
	return w
}
