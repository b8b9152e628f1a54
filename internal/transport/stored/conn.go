package stored

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/store/disk"
	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

const (
	// idleTime is how often a connection that is waiting for bytes looks up.
	idleTime = 100 * time.Millisecond
	// lingerTime is how long a client has to take the last word.
	lingerTime = time.Second

	readAheadBytes = 4 << 10
	copyBytes      = 128 << 10
	socketBytes    = readAheadBytes + 32<<10 // and the stacks of three goroutines
	tlsBytes       = 96 << 10
)

// conn implements store.Conn.
type conn struct {
	raw      net.Conn
	secure   net.Conn // raw, or TLS over it
	features frame.Features
	timeout  time.Duration
	idle     func() error // called by Read, or nil

	wake chan struct{}
	word atomic.Pointer[frame.Error] // set once, when the connection is interrupted

	mu         sync.Mutex // for writing
	compressor *stream.Writer
	broken     bool // a write has failed, perhaps in the middle of a frame
}

func newConn(raw, secure net.Conn, hello wire.Hello) *conn {
	stream.Tune(raw)
	return &conn{raw: raw, secure: secure, features: hello.Features, timeout: hello.Timeout, wake: make(chan struct{}, 1)}
}

// bytes bounds the connection's memory.
func (c *conn) bytes() int {
	n := socketBytes + stream.CodecBytes(c.features)
	if c.secure != c.raw {
		n += tlsBytes
	}
	if n > socketBytes {
		n += copyBytes
	}
	return n
}

func (c *conn) Wake() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *conn) Interrupt(word *frame.Error) {
	if c.word.CompareAndSwap(nil, word) {
		_ = c.raw.SetWriteDeadline(time.Now().Add(lingerTime))
		_ = c.raw.SetReadDeadline(time.Now())
		c.Wake()
	}
}

// interrupted returns the word of the first Interrupt, or nil.
func (c *conn) interrupted() error {
	if word := c.word.Load(); word != nil {
		return word
	}
	return nil
}

// Read waits for bytes for as long as the client's timeout. Time that the daemon spends on
// its disk does not count.
func (c *conn) Read(b []byte) (int, error) {
	for start := time.Now(); ; {
		_ = c.raw.SetReadDeadline(time.Now().Add(min(idleTime, c.timeout/2)))
		if err := c.interrupted(); err != nil {
			return 0, err
		}
		n, err := c.secure.Read(b)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		} else if n > 0 {
			return n, nil
		}
		before := time.Now()
		if silent := before.Sub(start); silent > c.timeout {
			return 0, frame.Retryf(frame.CodeTimeout, "the daemon heard nothing from the client for %v", silent.Round(time.Millisecond))
		}
		if c.idle != nil {
			if err := c.idle(); err != nil {
				return 0, err
			}
			start = start.Add(time.Since(before))
		}
	}
}

// receive passes on frames until something fails.
func (c *conn) receive(frames wire.Reader, codec frame.Features, handle func(frame.Type, []byte) error) error {
	from, err := stream.Decompress(bufio.NewReaderSize(c, readAheadBytes), codec)
	for err == nil {
		var f wire.Frame
		if f, err = frames.Read(from); err == nil {
			err = handle(f.Type, f.Payload)
		}
	}
	return err
}

// send has write send whole frames.
func (c *conn) send(write func(to io.Writer) error) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.broken:
		return net.ErrClosed
	case c.compressor != nil:
		err = cmp.Or(write(c.compressor), c.compressor.Flush())
	default:
		err = write(c.secure)
	}
	c.broken = err != nil
	return err
}

func (c *conn) Write(frames []byte) error {
	return c.send(func(to io.Writer) error {
		_, err := to.Write(frames)
		return err
	})
}

func (c *conn) SendFile(from disk.File, offset, bytes int64) error {
	return c.send(func(to io.Writer) error {
		if file, ok := from.(descriptor); ok && to == c.raw {
			return sendfile(c.raw, file, offset, bytes)
		}
		buffer := buffers.Get(copyBytes) // TLS and compression need the bytes in memory
		defer buffer.Free()
		n, err := io.CopyBuffer(struct{ io.Writer }{to}, io.NewSectionReader(from, offset, bytes), buffer.B)
		if err == nil && n < bytes {
			return io.ErrUnexpectedEOF
		}
		return err
	})
}

// beat sends heartbeats, whatever the disk is doing, until stop is called.
func (c *conn) beat() (stop func()) {
	done, ticker := make(chan struct{}), time.NewTicker(c.timeout*2/5)
	var beating sync.WaitGroup
	beating.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				_ = c.Write(frame.AppendNumbers(nil, frame.TypeHeartbeat)) // if this fails, so does a read
			}
		}
	})
	return func() {
		ticker.Stop()
		close(done)
		beating.Wait()
	}
}

// hangUp sends the last word, if why is one, and closes.
func (c *conn) hangUp(why error) {
	defer c.raw.Close()
	_ = c.raw.SetDeadline(time.Now().Add(lingerTime))
	word, ok := errors.AsType[*frame.Error](why)
	if !ok || c.Write(frame.Append(nil, frame.TypeClose, wire.Close{Reason: word})) != nil {
		return
	}
	// Closing with input unread would reset the connection, and could take the word with it.
	if half, ok := c.raw.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, c.raw)
	}
}
