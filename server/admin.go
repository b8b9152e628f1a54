package server

import (
	"crypto/tls"
	"fmt"
	"strings"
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
		Snapshot: s.snapshot, Draining: s.shared.Draining.Load, Token: c.Token, Insecure: c.Insecure, Pprof: c.Pprof,
		ExchangeMetrics: c.ExchangeMetrics, Log: c.Logger,
	})
	return nil
}

// clientFlags is what a command needs, in order to be let in at the first address.
func (s *Server) clientFlags() (flags []string) {
	if s.config.Token != "" {
		flags = append(flags, "--token-file FILE")
	}
	if c := s.config.TLS; c != nil && !strings.HasPrefix(s.Addr(), "unix:") {
		flags = append(flags, "--tls-ca FILE --tls-server-name NAME")
		if c.ClientAuth == tls.RequireAndVerifyClientCert {
			flags = append(flags, "--tls-client-cert FILE --tls-client-key FILE")
		}
	}
	return flags
}

// snapshot has each loop copy its state. Everything else is done off the loops.
func (s *Server) snapshot() (admin.Snapshot, error) {
	shot := admin.Snapshot{
		ID: s.shared.ID, Listen: s.addrs, ClientFlags: s.clientFlags(),
		MemoryBytes: s.config.MemoryBytes, Totals: exchange.Totals{Refused: s.acceptor.Refused.Load()},
	}
	if shot.Store = s.storedStatus(); shot.Store != nil {
		t := shot.Store.Totals
		shot.Totals.Add(exchange.Totals{Records: t.Records, BytesIn: t.BytesWritten, BytesOut: t.BytesRead, LinkErrors: s.storage.dropped.Load()})
	}
	err := s.eachHub(func(h *exchange.Hub) {
		exchanges, totals := h.Status(time.Now())
		shot.Exchanges = append(shot.Exchanges, exchanges...)
		shot.Totals.Add(totals)
	})
	shot.Time, shot.Draining, shot.Connections, shot.Pool = time.Now(), s.shared.Draining.Load(), int(s.acceptor.Connections.Load()), s.shared.Pool.Stats()
	return shot, err
}
