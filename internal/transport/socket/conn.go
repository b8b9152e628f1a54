package socket

import (
	"cmp"
	"io"
	"net"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

const (
	// readAheadBytes is enough for a burst of control frames. A larger payload is read
	// straight into the buffer that the application will get views of.
	readAheadBytes = 4 << 10
	maxPayload     = frame.RunHeaderBytes + frame.MaxRecordBytes + frame.MaxRecordOverhead
)

// conn implements transport.Stream.
type conn struct {
	dialer     *Dialer
	direct     *stream.Direct
	to         net.Conn   // direct, or TLS over it
	under      *underside // of TLS
	compressor *stream.Writer
	unwritten  net.Buffers

	from    io.Reader
	frames  wire.Reader
	payload *buffers.Buffer // of the frame being read
}

func (c *conn) space(h frame.Header) ([]byte, error) {
	c.payload = buffers.Get(h.Length)
	return c.payload.B, nil
}

func (c *conn) Read() (frame.Type, *buffers.Buffer, error) {
	c.payload = nil
	f, err := c.frames.Read(c.from)
	if err == nil {
		return f.Type, c.payload, nil
	}
	if c.payload != nil {
		c.payload.Free()
	}
	return 0, nil, c.dialer.explain(err)
}

func (c *conn) Write(slices [][]byte) (err error) {
	if c.under != nil {
		c.under.gather()
	}
	switch c.unwritten = slices; {
	case c.compressor != nil:
		if _, err = c.unwritten.WriteTo(c.compressor); err == nil {
			err = c.compressor.Flush()
		}
	case c.to == c.direct:
		err = c.direct.Writev(slices)
	default:
		_, err = c.unwritten.WriteTo(c.to)
	}
	if c.under != nil {
		err = cmp.Or(err, c.under.flush())
	}
	if err != nil {
		_ = c.direct.SetReadDeadline(time.Now().Add(time.Second))
	}
	return err
}

func (c *conn) Welcomed(f frame.Features, consumer bool) (err error) {
	if c.dialer.trusted = true; consumer {
		c.from, err = stream.Decompress(c.from, f)
	} else {
		c.compressor, err = stream.Compress(c.to, f)
	}
	return err
}

// noticer calls heard whenever bytes arrive, so that a long frame is not silence.
type noticer struct {
	from  io.Reader
	heard func()
}

func (n noticer) Read(b []byte) (int, error) {
	count, err := n.from.Read(b)
	n.heard()
	return count, err
}
