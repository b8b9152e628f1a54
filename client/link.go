package client

import (
	"bufio"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/stream"
)

// readAheadBytes is enough for a burst of control frames. A larger payload is read
// straight into the buffer that the application will get views of.
const readAheadBytes = 4 << 10

// link moves bytes between a session.Link and one connection after another.
type link struct {
	*monitor
	dialer
	core     *session.Link
	consumer bool
	shadowed func() bool // whether to put off connecting; called with the lock held

	cancel context.CancelFunc // ends the current attempt; guarded by the lock
	wake   chan struct{}
}

// start runs the link until the session retires it. The lock must be held.
func (l *link) start() {
	l.wake = make(chan struct{}, 1)
	l.core.SetHooks(session.Hooks{Wake: l.wakeWriter, Cut: func() { l.cancel() }})
	ctx := l.nextAttempt()
	l.workers.Go(func() { l.run(ctx) })
}

func (l *link) wakeWriter() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *link) nextAttempt() (ctx context.Context) {
	ctx, l.cancel = context.WithCancel(l.life)
	return ctx
}

func (l *link) run(ctx context.Context) {
	for {
		err := l.connect(ctx)
		l.mu.Lock()
		l.cancel()
		backoff := l.core.Down(time.Now(), err)
		l.notify()
		ctx = l.nextAttempt()
		for pause := true; pause && !l.core.Retired() && ctx.Err() == nil; pause = l.shadowed != nil && l.shadowed() {
			l.mu.Unlock()
			select {
			case <-ctx.Done():
			case <-time.After(backoff/2 + rand.N(backoff)): // so that clients do not return in step
			}
			l.mu.Lock()
			backoff = l.timeout / 8
		}
		done := l.core.Retired() || l.life.Err() != nil
		if done {
			l.cancel()
		}
		l.mu.Unlock()
		if done {
			return
		}
	}
}

// connect makes one connection and serves it until it fails.
func (l *link) connect(ctx context.Context) error {
	conn, raw, features, err := l.dial(ctx, l.core.Addr)
	if err != nil {
		return l.explain(err)
	}
	var writer sync.WaitGroup
	ctx, hangUp := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { raw.Close() })
	defer writer.Wait() // Down takes back the buffers that the writer has
	defer hangUp()

	l.mu.Lock()
	hello := l.core.Open(time.Now(), features)
	l.mu.Unlock()
	_, _ = conn.Write(hello) // if this fails, so does the read, and with the better reason
	buffered := bufio.NewReaderSize(noticer{conn, &l.core.Heard}, readAheadBytes)
	in := frameReader{from: buffered}
	if err := l.receive(&in); err != nil {
		return l.explain(err)
	}
	l.trusted = true

	var out *stream.Writer
	if features = l.core.Features(); l.consumer {
		in.from, err = stream.Decompress(buffered, features)
	} else {
		out, err = stream.Compress(conn, features)
	}
	writer.Go(func() {
		l.write(ctx, conn, out)
		_ = raw.SetReadDeadline(time.Now().Add(time.Second)) // time to read the daemon's last word
	})
	for err == nil {
		err = l.receive(&in)
	}
	return err
}

// noticer sets a flag whenever bytes arrive, so that a long frame is not silence.
type noticer struct {
	from  io.Reader
	heard *atomic.Bool
}

func (n noticer) Read(b []byte) (int, error) {
	count, err := n.from.Read(b)
	n.heard.Store(true)
	return count, err
}

type frameReader struct {
	from   io.Reader
	header [frame.HeaderBytes]byte
}

func (l *link) receive(in *frameReader) error {
	if _, err := io.ReadFull(in.from, in.header[:]); err != nil {
		return err
	}
	h, err := frame.ParseHeader(in.header[:], frame.RunHeaderBytes+frame.MaxRecordBytes+frame.MaxRecordOverhead)
	if err != nil {
		return err
	}
	payload := buffers.Get(h.Length)
	if _, err = io.ReadFull(in.from, payload.B); err == nil {
		err = h.Verify(payload.B)
	}
	if err != nil {
		payload.Free()
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.core.Receive(time.Now(), h.Type, payload)
}

// write sends whenever the link is idle and the session has something. What the
// application adds during one write becomes the next batch.
func (l *link) write(ctx context.Context, conn net.Conn, compressor *stream.Writer) {
	var slices, unwritten net.Buffers
	direct, _ := conn.(*stream.Direct)
	for {
		l.mu.Lock()
		slices = l.core.Output(time.Now(), slices[:0])
		l.mu.Unlock()
		unwritten = slices
		var err error
		switch {
		case len(slices) == 0:
			select {
			case <-l.wake:
			case <-ctx.Done():
				return
			}
		case compressor == nil && direct != nil:
			err = direct.Writev(slices)
		case compressor == nil:
			_, err = unwritten.WriteTo(conn)
		default:
			if _, err = unwritten.WriteTo(compressor); err == nil {
				err = compressor.Flush()
			}
		}
		if err != nil {
			return
		}
	}
}
