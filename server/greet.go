package server

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/stream"
)

const (
	supported = frame.FeatureEvents | frame.FeatureChecksum | stream.Codecs

	tlsHandshakeRecord = 0x16 // the first byte that a TLS client sends
	lightHelloBytes    = 2 << 10
)

// greeting is one connection on its way from accept to a loop.
type greeting struct {
	s     *Server
	ctx   context.Context
	raw   net.Conn
	conn  net.Conn // raw, or TLS over it
	heavy bool
}

// greet reads and authenticates a Hello, and hands the connection to its exchange's loop.
func (s *Server) greet(raw net.Conn) {
	ctx, cancel := context.WithTimeout(s.life, s.config.HandshakeTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { _ = raw.SetReadDeadline(time.Now()) })
	_ = raw.SetWriteDeadline(time.Now().Add(s.config.HandshakeTimeout + time.Second))
	g := &greeting{s: s, ctx: ctx, raw: raw, conn: raw}
	hello, err := g.readHello()
	if g.heavy {
		s.lobby.heavy.Release(1)
	}
	if err == nil && !keep() {
		err = os.ErrDeadlineExceeded
	}
	if err == nil {
		err = s.check(&hello)
	}
	if err != nil {
		g.refuse(err)
		s.lobby.leave(raw)
		return
	}
	s.lobby.leave(raw)
	_ = raw.SetDeadline(time.Time{})
	if err := s.enroll(raw, g.conn, hello); err != nil {
		s.config.Logger.Warn().Err(err).Msg("could not take a connection; if descriptors have run out, raise ulimit -n")
	}
}

func (g *greeting) readHello() (frame.Hello, error) {
	header := make([]byte, frame.HeaderBytes)
	if _, err := io.ReadFull(g.conn, header); err != nil {
		return frame.Hello{}, err
	}
	if err := g.secure(header); err != nil {
		return frame.Hello{}, err
	}
	h, err := frame.ParseHeader(header, frame.MaxControlBytes)
	if err != nil {
		return frame.Hello{}, err
	}
	if h.Type != frame.TypeHello {
		return frame.Hello{}, frame.Errorf(frame.CodeMalformed, "the first frame has type %d, and must be a Hello", h.Type)
	}
	if h.Length > lightHelloBytes {
		if err := g.weighIn(); err != nil {
			return frame.Hello{}, err
		}
	}
	payload := make([]byte, h.Length)
	if _, err := io.ReadFull(g.conn, payload); err != nil {
		return frame.Hello{}, err
	}
	if err := h.Verify(payload); err != nil {
		return frame.Hello{}, err
	}
	return frame.ParseHello(payload)
}

func (g *greeting) weighIn() error {
	if !g.heavy && g.s.lobby.heavy.Acquire(g.ctx, 1) != nil {
		return os.ErrDeadlineExceeded
	}
	g.heavy = true
	return nil
}

// secure starts TLS where it is due, and replaces header, the connection's first bytes,
// with the first from inside it. A client of the other kind is told so in plain text.
func (g *greeting) secure(header []byte) error {
	_, isTCP := g.raw.(*net.TCPConn)
	_, notFrame := frame.ParseHeader(header, frame.MaxControlBytes)
	switch wanted := isTCP && g.s.config.TLS != nil; {
	case !wanted && notFrame != nil && header[0] == tlsHandshakeRecord:
		return frame.Errorf(frame.CodeUnauthorized, "the client uses TLS and this address of the daemon does not")
	case !wanted:
		return nil
	case notFrame == nil:
		return frame.Errorf(frame.CodeUnauthorized, "the daemon requires TLS and the client sent plain text: turn it on with --tls or --tls-ca")
	}
	if err := g.weighIn(); err != nil {
		return err
	}
	g.conn = tls.Server(prefixed{g.raw, io.MultiReader(bytes.NewReader(bytes.Clone(header)), g.raw)}, g.s.config.TLS)
	_, err := io.ReadFull(g.conn, header)
	return err
}

// prefixed is a connection whose first bytes have been looked at.
type prefixed struct {
	net.Conn
	from io.Reader
}

func (p prefixed) Read(b []byte) (int, error) { return p.from.Read(b) }

// check authenticates hello, settles its features, and counts its connection.
func (s *Server) check(hello *frame.Hello) error {
	want, got := sha256.Sum256([]byte(s.config.Token)), sha256.Sum256([]byte(hello.Token))
	switch {
	case s.config.Token == "" || subtle.ConstantTimeCompare(want[:], got[:]) == 1:
	case hello.Token == "":
		return frame.Errorf(frame.CodeUnauthorized, "the daemon requires a token and the client sent none: set --token-file or SHUFFLED_TOKEN")
	default:
		return frame.Errorf(frame.CodeUnauthorized, "the client's token is not the daemon's: check --token-file or SHUFFLED_TOKEN")
	}
	hello.Token = ""
	if hello.Features &= supported; hello.Features&stream.Codecs == stream.Codecs {
		hello.Features &^= frame.FeatureZstd
	}
	if s.connections.Add(1) > int64(s.config.MaxConnections) {
		s.connections.Add(-1)
		err := frame.Errorf(frame.CodeLimit, "the daemon already has its limit of %d connections: raise --max-connections", s.config.MaxConnections)
		err.Retry = hello.Resume
		return err
	}
	return nil
}

// refuse says why, and closes.
func (g *greeting) refuse(err error) {
	defer g.raw.Close()
	if errors.Is(err, io.EOF) || g.s.life.Err() != nil {
		return // a port probe, or the daemon's own end
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = frame.Retryf(frame.CodeTimeout, "no Hello arrived within %v (--handshake-timeout)", g.s.config.HandshakeTimeout)
	}
	g.s.turnedAway.Add(1)
	g.s.refusals.Warn().Stringer("from", g.raw.RemoteAddr()).Err(err).Msg("refused a connection")
	if word, ok := errors.AsType[*frame.Error](err); ok {
		_, _ = g.conn.Write(frame.Append(nil, frame.TypeClose, word))
	}
	// Closing with input unread would reset the connection, and could take the reason
	// with it. Half-close instead, and give the client a moment to hang up.
	if c, ok := g.raw.(interface{ CloseWrite() error }); ok && c.CloseWrite() == nil && g.ctx.Err() == nil {
		_ = g.raw.SetReadDeadline(time.Now().Add(patience))
		_, _ = io.CopyN(io.Discard, g.raw, frame.MaxControlBytes)
	}
}
