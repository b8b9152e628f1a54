package server

import (
	"fmt"
	"time"

	"github.com/shuffled-dev/shuffled/internal/admin"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/stream"
)

// AdminAddr is the admin port's address with its real port, or empty if there is none.
func (s *Server) AdminAddr() string { return s.adminAddr }

// startAdmin needs the loops to be running.
func (s *Server) startAdmin() error {
	c := s.config
	if c.Admin == "" {
		return nil
	}
	l, err := listen(c.Admin, c.SocketMode)
	if err != nil {
		return fmt.Errorf("--admin: %w", err)
	}
	s.adminAddr = stream.FormatAddr(l.Addr())
	s.admin = admin.Serve(l, admin.Config{
		Snapshot: s.snapshot, Draining: s.shared.Draining.Load, Token: c.Token, Insecure: c.Insecure, Pprof: c.Pprof, Log: c.Logger,
	})
	return nil
}

// snapshot has each loop copy its state. Everything else is done off the loops.
func (s *Server) snapshot() (admin.Snapshot, error) {
	shot := admin.Snapshot{MemoryBytes: s.config.MemoryBytes, Totals: exchange.Totals{Refused: s.turnedAway.Load()}}
	err := s.eachHub(func(h *exchange.Hub) {
		exchanges, totals := h.Status(time.Now())
		shot.Exchanges = append(shot.Exchanges, exchanges...)
		shot.Totals.Add(totals)
	})
	shot.Time, shot.Draining, shot.Connections, shot.Pool = time.Now(), s.shared.Draining.Load(), int(s.connections.Load()), s.shared.Pool.Stats()
	return shot, err
}
