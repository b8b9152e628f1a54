package client

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/batching"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/session/consume"
	"github.com/shuffled-dev/shuffled/internal/session/fetch"
	"github.com/shuffled-dev/shuffled/internal/transport"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

func (c ConsumerConfig) canReadStored() bool { return !c.Group && c.Checkpoint == nil }

func (c ConsumerConfig) checkRange() error {
	switch {
	case c.LastIndex == 0:
	case c.LastIndex < c.Index || c.LastIndex >= selector.MaxKeyGroups:
		return frame.Errorf(frame.CodeInvalid, "the range of channels ends at %d, and must end from its start, %d, to %d", c.LastIndex, c.Index, selector.MaxKeyGroups-1)
	case !c.canReadStored():
		return frame.Errorf(frame.CodeInvalid, "a range of channels is for a stored exchange, which has no groups or checkpoints: leave out LastIndex, or those")
	}
	return nil
}

// storedReader is where a consumer's records come from once it knows that its exchange is
// a stored one.
type storedReader struct {
	m    monitor
	core *fetch.Reader
}

// switchToStored starts reading from the store if err is a daemon's word that the exchange is
// there, and reports whether it did.
func (c *Consumer) switchToStored(err error) bool {
	if err == nil || c.readStored == nil || !errors.Is(err, frame.CodeStored) {
		return false
	}
	c.m.mu.Lock()
	mixed := c.core.Declared() // at another daemon, and the application may have had some of that
	c.m.mu.Unlock()
	if !mixed {
		c.m.shutDown() // its timer must not touch the records at hand
		c.stored.Store(c.readStored())
	}
	return !mixed
}

func newStoredReader(c ConsumerConfig, hello wire.Hello, names []string) *storedReader {
	s := &storedReader{}
	s.m.init()
	hello.Features &^= wire.FeatureCheckpoints
	s.core = fetch.New(time.Now(), hello, max(c.Index, c.LastIndex), cmp.Or(c.BufferBytes, batching.DefaultBufferBytes), s.m.notify)
	discover(&s.m, names, hello.Timeout, &s.core.Unresolved, func(addrs [][]string) {
		for _, source := range s.core.SetAddrs(addrs) {
			dialer := c.dialer(names[source.Name], source.Addr, hello.Timeout)
			dialer.ReadAheadBytes = batching.StoredReadBytes
			(&link{monitor: &s.m, dialer: pausingDialer{dialer, s}, core: &source.Link, consumer: true, timeout: hello.Timeout}).start()
		}
	})
	s.m.workers.Go(func() {
		s.m.keepTime(func(now time.Time) (time.Duration, bool) { return s.core.Tick(now), !s.core.Gone() })
	})
	return s
}

// advance puts the next block at hand. If it may not wait and there is none, it returns
// consume.ErrEmpty.
func (s *storedReader) advance(ctx context.Context, wait bool, to *consume.Consumer) error {
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	for {
		switch b, err := s.core.Next(); {
		case err != nil:
			return err
		case b.Count > 0:
			to.Hand(b.Producer, b.Channel, b.Count, b.Body)
			return nil
		case !wait:
			return consume.ErrEmpty
		}
		if err := s.m.wait(ctx); err != nil {
			return err
		}
	}
}

func (s *storedReader) schema(ctx context.Context) (string, error) {
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	for {
		if schema, known := s.core.Schema(); known {
			return schema, nil
		}
		if err := s.core.Err(); err != nil {
			return "", err
		}
		if err := s.m.wait(ctx); err != nil {
			return "", err
		}
	}
}

func (s *storedReader) waitingFor() string {
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	return s.core.WaitingFor()
}

// fail does nothing if s is nil, and nor does close.
func (s *storedReader) fail(err error) {
	if s != nil {
		s.m.mu.Lock()
		defer s.m.mu.Unlock()
		s.core.Fail(err)
	}
}

func (s *storedReader) close() {
	if s.fail(ErrClosed); s != nil {
		s.m.shutDown()
	}
}

// pausingDialer makes connections that are not read while the reader's buffer is full.
type pausingDialer struct {
	transport.Dialer
	reader *storedReader
}

func (d pausingDialer) Dial(ctx context.Context, heard func()) (transport.Stream, frame.Features, error) {
	stream, features, err := d.Dialer.Dial(ctx, heard)
	return &pausingStream{Stream: stream, ctx: ctx, reader: d.reader}, features, err
}

type pausingStream struct {
	transport.Stream
	ctx       context.Context // the connection's
	reader    *storedReader
	afterData bool
}

func (p *pausingStream) Read() (t frame.Type, payload *buffers.Buffer, err error) {
	if m := &p.reader.m; p.afterData {
		m.mu.Lock()
		for err == nil && p.reader.core.Full() {
			err = m.wait(p.ctx)
		}
		m.mu.Unlock()
	}
	if err == nil {
		t, payload, err = p.Stream.Read()
	}
	p.afterData = t == frame.TypeData
	return t, payload, err
}
