// Package socket is a client's transport over TCP and Unix sockets, with TLS and compression.
package socket

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/internal/transport"
	"github.com/shuffled-dev/shuffled/internal/transport/shm"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// Dialer implements [transport.Dialer].
type Dialer struct {
	Addr string
	// Name is the address as the user gave it. Its host is the default server name for TLS.
	Name    string
	TLS     *tls.Config // not used on a Unix socket, where no daemon offers it
	Timeout time.Duration
	// Checksum says whether to ask for checksums, given whether they are of any use.
	Checksum func(useful bool) bool
	// ReadAheadBytes, if set, is how much to read at once. More costs a copy, and saves calls
	// where frames are many and of middling size.
	ReadAheadBytes int

	Sharing Sharing // or nil

	trusted bool // the daemon has accepted this client before
}

// Sharing is a client's side of shared memory.
type Sharing interface {
	// Share returns a stream over plain that uses it until ctx ends, or nil. If it returns a
	// socket too, plain must read from that.
	Share(ctx context.Context, conn *net.UnixConn, plain transport.Stream) (transport.Stream, *shm.Socket)
}

// Dial implements [transport.Dialer].
func (d *Dialer) Dial(ctx context.Context, heard func()) (transport.Stream, frame.Features, error) {
	network, address, err := stream.SplitAddr(d.Addr)
	if err != nil {
		return nil, 0, err
	}
	dialing, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	raw, err := (&net.Dialer{KeepAlive: -1}).DialContext(dialing, network, address)
	if err != nil {
		return nil, 0, err
	}
	context.AfterFunc(ctx, func() { raw.Close() })
	stream.Tune(raw)
	c := &conn{dialer: d}
	secure := d.TLS != nil && network == "tcp"
	if c.direct, err = stream.NewDirect(raw); err == nil && secure {
		c.under = newUnderside(c.direct)
		c.to, err = d.handshake(dialing, c.under)
	} else {
		c.to = c.direct
	}
	if err != nil {
		return nil, 0, d.explain(err)
	}
	c.from = bufio.NewReaderSize(noticer{c.to, heard}, cmp.Or(d.ReadAheadBytes, readAheadBytes))
	c.frames = wire.Reader{MaxPayload: maxPayload, Space: c.space}
	if local, ok := raw.(*net.UnixConn); ok && d.Sharing != nil {
		if shared, from := d.Sharing.Share(ctx, local, c); shared != nil {
			if from != nil {
				c.from = bufio.NewReaderSize(noticer{from, heard}, readAheadBytes)
			}
			return shared, wire.FeatureShared, nil
		}
	}
	if d.Checksum(!secure && !stream.IsLocal(raw.RemoteAddr())) {
		return c, frame.FeatureChecksum, nil
	}
	return c, 0, nil
}

func (d *Dialer) handshake(ctx context.Context, under *underside) (*tls.Conn, error) {
	config := d.TLS
	if config.ServerName == "" {
		config = config.Clone()
		config.ServerName, _, _ = net.SplitHostPort(d.Name)
	}
	secure := tls.Client(under, config)
	err := secure.HandshakeContext(ctx)
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		// The daemon may have said in plain text that it has no TLS, or only that it is tired of waiting.
		_ = under.SetReadDeadline(time.Now().Add(time.Second))
		if f, readErr := new(wire.Reader).Read(io.MultiReader(under.first, under.from)); readErr == nil && f.Type == frame.TypeClose {
			word := frame.ParseError(f.Payload)
			if word.Code == frame.CodeUnauthorized {
				return nil, errNoTLS
			}
			return nil, errors.New(word.Error()) // anybody could have said it, so it is never final
		}
	}
	under.first = nil
	return secure, err
}

var errNoTLS = errors.New("the client uses TLS and the daemon does not: give the daemon --tls-cert and --tls-key, or turn TLS off here")

// explain turns a TLS failure that trying again cannot cure into a final error. Once
// the daemon has accepted this client, one may be a certificate rotation half done.
func (d *Dialer) explain(err error) error {
	if d.trusted {
		return err
	}
	if errors.Is(err, errNoTLS) {
		return frame.Errorf(frame.CodeUnauthorized, "%v", err)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return frame.Errorf(frame.CodeUnauthorized, "the daemon's certificate is not trusted (%v): check the CA (--tls-ca) and the host name", err)
	}
	if e, ok := errors.AsType[*net.OpError](err); ok && e.Op == "remote error" && strings.Contains(e.Err.Error(), "certificate") {
		return frame.Errorf(frame.CodeUnauthorized, "the daemon wants a client certificate signed by its CA (%v): check --tls-client-cert and --tls-client-key", e.Err)
	}
	return err
}
