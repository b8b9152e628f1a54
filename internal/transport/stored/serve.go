// Package stored is the daemon's transport for stored exchanges. Each connection has
// goroutines of its own, which wait for the disk and the socket in turn, so that no event loop
// ever does. The socket's own flow control takes the place of credit.
package stored

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/store"
	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// Client is a connection whose Hello has been read and authenticated.
type Client struct {
	Raw   net.Conn
	Conn  net.Conn // Raw, or TLS over it
	Hello wire.Hello
}

// Admit decides whether a client may come in. If it may, Admit calls enter, which does not
// block, and returns what that does.
type Admit func(enter func() *frame.Error) *frame.Error

var errLeaving = frame.Retryf(frame.CodeLeaving, "the daemon is shutting down")

// Serve serves a writer or a reader until it is done or life ends, and closes the connection.
// It returns why it refused or dropped the client, if that is a fault.
func Serve(life context.Context, s *store.Store, client Client, admit Admit) (admitted bool, fault *frame.Error) {
	c := newConn(client.Raw, client.Conn, client.Hello)
	var serve func() error
	why := error(nil)
	refusal := admit(func() (err *frame.Error) {
		if client.Hello.Consumer {
			var r *store.Reader
			r, err = s.NewReader(time.Now(), client.Hello, c, c.bytes())
			serve = func() error { return c.serveReader(r) }
		} else {
			var w *store.Writer
			w, err = s.NewWriter(time.Now(), client.Hello, c, c.bytes())
			serve = func() error { return c.serveWriter(w) }
		}
		return err
	})
	if client.Hello = (wire.Hello{}); refusal != nil { // a Hello can be large
		why = refusal
	} else {
		defer context.AfterFunc(life, func() { c.Interrupt(errLeaving) })()
		why = serve()
	}
	c.hangUp(why)
	fault, _ = errors.AsType[*frame.Error](why)
	if fault != nil && (fault.Code == frame.CodeFinished || fault.Code == frame.CodeWait || fault.Code == frame.CodeLeaving) {
		fault = nil
	}
	return refusal == nil, fault
}

// Refuse answers a Hello with a last word, and closes the connection.
func Refuse(client Client, word *frame.Error) {
	newConn(client.Raw, client.Conn, client.Hello).hangUp(word)
}

var errLost = frame.Retryf(frame.CodeLeaving, "the connection has ended")

func (c *conn) serveWriter(w *store.Writer) error {
	if err := c.Write(w.Welcome()); err != nil {
		w.Close(time.Now())
		return err
	}
	stop := c.beat()
	err := w.Start()
	if c.idle = w.Idle; err == nil {
		err = c.receive(wire.Reader{MaxPayload: w.MaxPayload(), Space: w.Space}, c.features, w.Receive)
	}
	w.Close(time.Now())
	c.Interrupt(errLost) // a heartbeat may be waiting for a client that does not read
	stop()
	return err
}

func (c *conn) serveReader(r *store.Reader) error {
	defer func() { r.Close(time.Now()) }()
	err := c.Write(r.Welcome())
	if err == nil {
		c.compressor, err = stream.Compress(c.secure, c.features)
	}
	if err != nil {
		return err
	}
	stop := c.beat()
	var receiving sync.WaitGroup
	receiving.Go(func() {
		word, _ := errors.AsType[*frame.Error](c.receive(wire.Reader{Space: requestSpace}, 0, r.Receive))
		c.Interrupt(cmp.Or(word, errLost))
	})
	for err == nil {
		cork(c.raw, true)
		for worked := true; worked && err == nil; err = cmp.Or(c.interrupted(), err) {
			worked, err = r.Work()
		}
		if cork(c.raw, false); err == nil {
			<-c.wake
		}
	}
	c.Interrupt(errLost)
	receiving.Wait()
	stop()
	return err
}

func requestSpace(h frame.Header) ([]byte, error) {
	if h.Length > store.MaxRequestBytes {
		return nil, frame.Errorf(frame.CodeTooLarge, "frame of type %d has %d bytes, limit %d", h.Type, h.Length, store.MaxRequestBytes)
	}
	return make([]byte, h.Length), nil
}

// Maintain runs a store's timers until life ends.
func Maintain(life context.Context, s *store.Store) {
	ticker := time.NewTicker(s.TickEvery())
	defer ticker.Stop()
	for {
		select {
		case <-life.Done():
			return
		case <-ticker.C:
			s.Tick(time.Now())
		}
	}
}
