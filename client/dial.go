package client

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/stream"
)

// dialer makes connections to one daemon.
type dialer struct {
	tls      *tls.Config
	checksum Checksum
	timeout  time.Duration
	trusted  bool // the daemon has accepted this client before
}

// newDialer returns a dialer for addr, or for any address that its host resolves to.
func newDialer(o Options, timeout time.Duration, addr string) dialer {
	d := dialer{tls: o.TLS, checksum: o.Checksum, timeout: timeout}
	if d.tls != nil && d.tls.ServerName == "" {
		d.tls = d.tls.Clone()
		d.tls.ServerName = "localhost"
		if network, _, _ := stream.SplitAddr(addr); network == "tcp" {
			d.tls.ServerName, _, _ = net.SplitHostPort(addr)
		}
	}
	return d
}

// dial returns the connection, the socket under it, and the features that depend on
// where it leads.
func (d *dialer) dial(ctx context.Context, addr string) (conn, raw net.Conn, features frame.Features, err error) {
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	network, address, err := stream.SplitAddr(addr)
	if err != nil {
		return nil, nil, 0, err
	}
	if raw, err = (&net.Dialer{KeepAlive: -1}).DialContext(ctx, network, address); err != nil {
		return nil, nil, 0, err
	}
	stream.Tune(raw)
	if d.checksum == ChecksumOn || d.checksum == ChecksumAuto && d.tls == nil && !stream.IsLocal(raw.RemoteAddr()) {
		features = frame.FeatureChecksum
	}
	if d.tls == nil {
		if conn, err = stream.NewDirect(raw); err != nil {
			raw.Close()
		}
		return conn, raw, features, err
	}
	secure := tls.Client(raw, d.tls)
	if err := secure.HandshakeContext(ctx); err != nil {
		raw.Close()
		return nil, nil, 0, err
	}
	return secure, raw, features, nil
}

// explain turns a TLS failure that trying again cannot cure into a final error. Once
// the daemon has accepted this client, one may be a certificate rotation half done.
func (d *dialer) explain(err error) error {
	if d.trusted {
		return err
	}
	if e, ok := errors.AsType[tls.RecordHeaderError](err); ok && frame.Type(e.RecordHeader[0]) == frame.TypeClose {
		return frame.Errorf(frame.CodeUnauthorized, "the client uses TLS and the daemon does not: give the daemon --tls-cert and --tls-key, or turn TLS off here")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return frame.Errorf(frame.CodeUnauthorized, "the daemon's certificate is not trusted (%v): check the CA (--tls-ca) and the host name", err)
	}
	if e, ok := errors.AsType[*net.OpError](err); ok && e.Op == "remote error" && strings.Contains(e.Err.Error(), "certificate") {
		return frame.Errorf(frame.CodeUnauthorized, "the daemon wants a client certificate signed by its CA (%v): check --tls-client-cert and --tls-client-key", e.Err)
	}
	return err
}
