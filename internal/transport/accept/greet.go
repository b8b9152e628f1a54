package accept

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shuffled-dev/shuffled/internal/transport/loop"
	"github.com/shuffled-dev/shuffled/internal/transport/shm"
	"github.com/shuffled-dev/shuffled/internal/wire"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/stream"
)

const (
	supported = frame.FeatureEvents | frame.FeatureChecksum | stream.Codecs | wire.FeatureRuns | wire.FeatureShared | wire.FeatureGroups | wire.FeatureCheckpoints | wire.FeatureStore

	tlsHandshakeRecord = 0x16 // the first byte that a TLS client sends
	lightHelloBytes    = 2 << 10
)

// greeting is one connection on its way from accept to a loop.
type greeting struct {
	a     *Acceptor
	ctx   context.Context
	raw   net.Conn
	conn  net.Conn    // raw, or TLS over it
	unix  *shm.Socket // reads raw, if that is a Unix socket
	heavy bool
	mute  bool // the client may be in a TLS handshake, and would take plain text for a daemon without TLS
}

// greet reads and authenticates a Hello, and hands the connection to its exchange's loop.
func (a *Acceptor) greet(raw net.Conn) {
	ctx, cancel := context.WithTimeout(a.life, a.HandshakeTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { _ = raw.SetReadDeadline(time.Now()) })
	_ = raw.SetWriteDeadline(time.Now().Add(a.HandshakeTimeout + time.Second))
	g := &greeting{a: a, ctx: ctx, raw: raw, conn: raw}
	if conn, ok := raw.(*net.UnixConn); ok {
		g.unix = shm.NewSocket(conn, 1)
		defer g.unix.Discard()
	}
	hello, err := g.readHello()
	if g.heavy {
		a.lobby.heavy.Release(1)
	}
	if err == nil && !keep() {
		err = os.ErrDeadlineExceeded
	}
	if err == nil && hello.Features&wire.FeatureRuns != 0 && !hello.Cancel && hungUp(raw) {
		err = io.EOF // its Hello has waited for a while, and would pass for a client that has just started
	}
	if err == nil {
		err = a.check(&hello)
	}
	var outbox shm.Mapping
	if err == nil {
		if outbox, err = g.share(&hello); err != nil {
			a.Connections.Add(-1)
		}
	}
	if err != nil {
		g.refuse(err)
		a.lobby.leave(raw)
		return
	}
	a.lobby.leave(raw)
	_ = raw.SetDeadline(time.Time{})
	client := loop.Client{Raw: raw, Conn: g.conn, Hello: hello, Outbox: outbox, Log: a.refusals, OnClose: func() { a.Connections.Add(-1) }}
	if a.Divert(client) {
		return
	}
	if err := a.LoopFor(hello.Exchange).Enroll(client); err != nil {
		a.Log.Warn().Err(err).Msg("could not take a connection; if descriptors have run out, raise ulimit -n")
	}
}

func (g *greeting) readHello() (wire.Hello, error) {
	from, err := g.secure()
	if err != nil {
		return wire.Hello{}, err
	}
	f, err := (&wire.Reader{MaxPayload: frame.MaxControlBytes, Space: g.space}).Read(from)
	if err != nil {
		return wire.Hello{}, err
	}
	return wire.ParseHello(f.Payload)
}

func (g *greeting) space(h frame.Header) ([]byte, error) {
	if h.Type != frame.TypeHello && h.Type != wire.TypeStrictHello {
		return nil, frame.Errorf(frame.CodeMalformed, "the first frame has type %d, and must be a Hello", h.Type)
	}
	if h.Length > lightHelloBytes {
		if err := g.weighIn(); err != nil {
			return nil, err
		}
	}
	return make([]byte, h.Length), nil
}

func (g *greeting) weighIn() error {
	if !g.heavy && g.a.lobby.heavy.Acquire(g.ctx, 1) != nil {
		return os.ErrDeadlineExceeded
	}
	g.heavy = true
	return nil
}

// secure looks at the connection's first bytes, starts TLS where it is due, and returns
// where to read the Hello from. A client of the other kind is told so in plain text.
func (g *greeting) secure() (io.Reader, error) {
	_, isTCP := g.raw.(*net.TCPConn)
	wanted := isTCP && g.a.TLS != nil
	first := make([]byte, frame.HeaderBytes)
	raw := io.Reader(g.raw)
	if g.unix != nil {
		raw = g.unix
	}
	if _, err := io.ReadFull(raw, first); err != nil {
		g.mute = wanted
		return nil, err
	}
	from := io.MultiReader(bytes.NewReader(first), raw)
	switch _, notFrame := frame.ParseHeader(first, frame.MaxControlBytes); {
	case !wanted && notFrame != nil && first[0] == tlsHandshakeRecord:
		return nil, frame.Errorf(frame.CodeUnauthorized, "the client uses TLS and this address of the daemon does not")
	case !wanted:
		return from, nil
	case notFrame == nil:
		return nil, frame.Errorf(frame.CodeUnauthorized, "the daemon requires TLS and the client sent plain text: turn it on with --tls or --tls-ca")
	}
	if err := g.weighIn(); err != nil {
		g.mute = true
		return nil, err
	}
	g.conn = loop.NewTLS(g.raw, first, g.a.TLS)
	return g.conn, nil
}

// hungUp reports whether the client has closed the connection, with nothing left to read.
func hungUp(c net.Conn) (closed bool) {
	if raw, err := c.(syscall.Conn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			n, _, err := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
			closed = n == 0 && err == nil || errors.Is(err, unix.ECONNRESET)
		})
	}
	return closed
}

// check authenticates hello, settles its features, and counts its connection.
func (a *Acceptor) check(hello *wire.Hello) error {
	want, got := sha256.Sum256([]byte(a.Token)), sha256.Sum256([]byte(hello.Token))
	switch {
	case a.Token == "" || subtle.ConstantTimeCompare(want[:], got[:]) == 1:
	case hello.Token == "":
		return frame.Errorf(frame.CodeUnauthorized, "the daemon requires a token and the client sent none: set --token-file or SHUFFLED_TOKEN")
	default:
		return frame.Errorf(frame.CodeUnauthorized, "the client's token is not the daemon's: check --token-file or SHUFFLED_TOKEN")
	}
	hello.Token = ""
	if lacking := hello.Required &^ supported; lacking != 0 {
		return frame.Errorf(frame.CodeUnsupported, "the client requires features (bits %#x) that this daemon lacks: upgrade the daemon", uint32(lacking))
	}
	if hello.Stored() {
		hello.Features &^= wire.FeatureShared
	} else {
		hello.Features &^= wire.FeatureStore
	}
	if hello.Features &= supported; hello.Features&stream.Codecs == stream.Codecs {
		hello.Features &^= frame.FeatureZstd
	}
	if a.Connections.Add(1) > int64(a.MaxConnections) {
		a.Connections.Add(-1)
		err := frame.Errorf(frame.CodeLimit, "the daemon already has its limit of %d connections: raise --max-connections", a.MaxConnections)
		err.Retry = hello.Resume
		return err
	}
	return nil
}

// refuse says why, and closes.
func (g *greeting) refuse(err error) {
	defer g.raw.Close()
	if errors.Is(err, io.EOF) || g.a.life.Err() != nil {
		return // a port probe, or the daemon's own end
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = frame.Retryf(frame.CodeTimeout, "no Hello arrived within %v (--handshake-timeout)", g.a.HandshakeTimeout)
	}
	g.a.Refused.Add(1)
	g.a.refusals.Warn().Stringer("from", g.raw.RemoteAddr()).Err(err).Msg("refused a connection")
	if word, ok := errors.AsType[*frame.Error](err); ok && !g.mute {
		_, _ = g.conn.Write(frame.Append(nil, frame.TypeClose, word))
	}
	// Closing with input unread would reset the connection, and could take the reason
	// with it. Half-close instead, and give the client a moment to hang up.
	if c, ok := g.raw.(interface{ CloseWrite() error }); ok && c.CloseWrite() == nil && g.ctx.Err() == nil {
		_ = g.raw.SetReadDeadline(time.Now().Add(patience))
		_, _ = io.CopyN(io.Discard, g.raw, frame.MaxControlBytes)
	}
}
