package loop

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/internal/transport/shm"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

const (
	bulkCopyBytes    = 64 << 10 // in the direction of the records
	controlCopyBytes = 2 << 10
	bridgeBytes      = bulkCopyBytes + controlCopyBytes + 32<<10 // and two goroutines
	bridgedTLSBytes  = 96 << 10
)

// Client is a connection whose Hello has been read and accepted.
type Client struct {
	Raw     net.Conn
	Conn    net.Conn // Raw, or [TLS] over it
	Hello   wire.Hello
	Outbox  shm.Mapping    // that came with the Hello, or nil
	Log     zerolog.Logger // for what it does wrong
	OnClose func()
}

// Enroll takes over a connection, even when it fails. Compression would stall a loop, so
// goroutines remove it, with any TLS, and the loop gets the plain end of a socket pair.
func (l *Loop) Enroll(c Client) error {
	s := &socket{hello: c.Hello, layerBytes: stream.CodecBytes(c.Hello.Features), onClose: c.OnClose, kind: c.Raw.LocalAddr().Network(), outbox: c.Outbox}
	stream.Tune(c.Raw)
	secure, isTLS := c.Conn.(*TLS)
	if isTLS {
		s.kind = "tls"
	}
	if s.layerBytes == 0 {
		if isTLS {
			s.tls, s.layerBytes, secure.under.onLoop = secure, TLSBytes, true
		}
		return l.enroll(c.Raw, s)
	}
	if s.layerBytes += bridgeBytes; isTLS {
		s.layerBytes += bridgedTLSBytes
	}
	s.onClose = func() {
		c.OnClose()
		_ = c.Raw.SetWriteDeadline(time.Now().Add(time.Second)) // a client that has stopped reading must not keep the bridge
	}
	inner, outer, err := socketPair()
	if err != nil {
		s.onClose()
	} else if err = l.enroll(inner, s); err != nil {
		outer.Close()
	}
	if err != nil {
		c.Raw.Close()
		return err
	}
	c.Hello = wire.Hello{Hello: frame.Hello{Features: c.Hello.Features, Consumer: c.Hello.Consumer, Exchange: c.Hello.Exchange, Label: c.Hello.Label}} // the rest can be large
	l.bridges.Go(func() {
		c.bridge(outer)
		l.execute(task(s.link.Released))
	})
	return nil
}

func socketPair() (a, b net.Conn, err error) {
	syscall.ForkLock.RLock() // an embedding program's children must not inherit these
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	first, second := os.NewFile(uintptr(fds[0]), "pair"), os.NewFile(uintptr(fds[1]), "pair")
	defer first.Close()
	defer second.Close()
	if a, err = net.FileConn(first); err != nil {
		return nil, nil, err
	}
	if b, err = net.FileConn(second); err != nil {
		a.Close()
		return nil, nil, err
	}
	return a, b, nil
}

// bridge copies both ways between the client and the loop, until either hangs up.
func (c Client) bridge(loop net.Conn) {
	raw, client, hello := c.Raw, c.Conn, c.Hello
	defer raw.Close()
	defer loop.Close()
	// The loop's answer goes out uncompressed. Only a Welcome means that the memory for
	// the rest has been claimed.
	if !passWelcome(client, loop) {
		return
	}
	inFeatures, outFeatures, inBytes, outBytes := hello.Features, frame.Features(0), bulkCopyBytes, controlCopyBytes
	if hello.Consumer {
		inFeatures, outFeatures, inBytes, outBytes = outFeatures, inFeatures, outBytes, inBytes
	}
	var inbound sync.WaitGroup
	broken := make(chan *frame.Error, 1)
	inbound.Go(func() {
		from, err := stream.Decompress(client, inFeatures)
		if err == nil {
			err = pump(loop, from, inBytes, noFlush)
		}
		if word, ok := errors.AsType[*frame.Error](err); ok {
			c.Log.Warn().Str("exchange", hello.Exchange).Str("client", hello.Label).Err(word).Msg("dropped a connection")
			broken <- word
		}
		// The loop sees the end and closes its side, which ends the other direction.
		_ = loop.(*net.UnixConn).CloseWrite()
	})
	if compressor, err := stream.Compress(client, outFeatures); err == nil && compressor != nil {
		_ = pump(compressor, loop, outBytes, compressor.Flush)
	} else if err == nil {
		_ = pump(client, loop, outBytes, noFlush)
	}
	if len(broken) > 0 { // only a producer's side is compressed, so this one is plain
		_, _ = client.Write(frame.Append(nil, frame.TypeClose, <-broken))
	}
	raw.Close()
	loop.Close()
	inbound.Wait()
}

func passWelcome(client, loop net.Conn) bool {
	answer, err := new(wire.Reader).Read(loop)
	if err != nil {
		return false
	}
	f := append(make([]byte, frame.HeaderBytes), answer.Payload...)
	frame.Seal(f, answer.Type, true)
	_, err = client.Write(f)
	return err == nil && answer.Type == frame.TypeWelcome
}

// pump copies until either side fails, and flushes after every write.
func pump(to io.Writer, from io.Reader, bufferBytes int, flush func() error) error {
	buffer := make([]byte, bufferBytes)
	for {
		n, readErr := from.Read(buffer)
		_, err := to.Write(buffer[:n])
		if err = cmp.Or(readErr, err, flush()); err != nil {
			return err
		}
	}
}

func noFlush() error { return nil }
