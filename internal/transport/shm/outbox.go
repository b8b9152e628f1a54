package shm

import (
	"context"
	"net"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/transport"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

const (
	unitBytes = 64 << 10
	// maxOutboxBytes holds the window of a producer with the largest batches. The daemon
	// charges for all of an outbox, so a larger buffer keeps the rest on the heap.
	maxOutboxBytes = 8 << 20
)

// Outbox is the memory that a producer fills with batches, and offers to each daemon that it
// connects to. Calls of Get, and of Free on its buffers, must be serialized.
type Outbox struct {
	bytes []byte
	file  *os.File
	units []unit
}

// unit is the start of a buffer, or a later part of one.
type unit struct {
	buffers.Buffer
	taken bool
}

// NewOutbox is for a producer that holds that many bytes. It returns nil if the system refuses.
func NewOutbox(bufferBytes int) *Outbox {
	o := &Outbox{units: make([]unit, unitsFor(min(bufferBytes, maxOutboxBytes)))}
	var err error
	if o.file, o.bytes, err = create("shuffled-outbox", len(o.units)*unitBytes, false); err != nil {
		return nil
	}
	return o
}

func unitsFor(bytes int) int { return (bytes + unitBytes - 1) / unitBytes }

// Get returns n bytes, from the heap if the outbox has no room. It takes the lowest that are
// free, so that few pages are ever used.
func (o *Outbox) Get(n int) *buffers.Buffer {
	for first, end := 0, 0; end < len(o.units); {
		if end++; o.units[end-1].taken {
			first = end
		} else if end-first == unitsFor(n) {
			o.mark(first, n, true)
			o.units[first].Buffer = buffers.Buffer{B: o.bytes[first*unitBytes:][:n:n], Owner: o}
			return &o.units[first].Buffer
		}
	}
	return buffers.Get(n)
}

func (o *Outbox) mark(first, bytes int, taken bool) {
	for i := range unitsFor(bytes) {
		o.units[first+i].taken = taken
	}
}

// Take implements [buffers.Owner]. It wipes the headers of the frames in b, since a daemon
// that the producer has given up on may yet come to read them.
func (o *Outbox) Take(b *buffers.Buffer) {
	for rest := b.B; len(rest) > 1 && frame.Type(rest[0]) == frame.TypeBatch && rest[1] == 0; {
		h, err := frame.ParseHeader(rest, len(rest)-frame.HeaderBytes)
		if err != nil {
			break
		}
		clear(rest[:frame.HeaderBytes])
		rest = rest[frame.HeaderBytes+h.Length:]
	}
	offset, _ := o.locate(b.B)
	o.mark(offset/unitBytes, len(b.B), false)
}

func (o *Outbox) locate(b []byte) (offset int, inside bool) {
	at := uintptr(unsafe.Pointer(unsafe.SliceData(b))) - uintptr(unsafe.Pointer(&o.bytes[0]))
	return int(at), at < uintptr(len(o.bytes))
}

// Close frees the memory. If some goroutine may still write to a buffer, the addresses stay
// valid for as long as the outbox is reachable.
func (o *Outbox) Close(mayBeWritten bool) {
	if o.file.Close() != nil { // it was closed before
		return
	}
	if mayBeWritten {
		privatize(o.bytes, func([]byte) {})
		runtime.AddCleanup(o, unmap, o.bytes)
	} else {
		unmap(o.bytes)
	}
}

// Share implements socket.Sharing.
func (o *Outbox) Share(_ context.Context, conn *net.UnixConn, plain transport.Stream) (transport.Stream, *Socket) {
	return &producerStream{Stream: plain, outbox: o, conn: conn}, nil
}

// producerStream sends the outbox with the Hello, and then offsets in place of what lies there.
type producerStream struct {
	transport.Stream
	outbox          *Outbox
	conn            *net.UnixConn
	greeted, shared bool
	offsets         []byte
}

func (s *producerStream) Welcomed(f frame.Features, consumer bool) error {
	s.shared = f&wire.FeatureShared != 0
	return s.Stream.Welcomed(f, consumer)
}

func (s *producerStream) Write(out [][]byte) error {
	if !s.greeted {
		s.greeted = true
		// If the descriptor cannot be sent, the daemon does without.
		n, _, _ := s.conn.WriteMsgUnix(out[0], unix.UnixRights(int(s.outbox.file.Fd())), nil)
		out[0] = out[0][max(n, 0):]
	} else if s.shared {
		s.offsets = slices.Grow(s.offsets[:0], len(out)*(frame.HeaderBytes+16))
		for i, b := range out {
			if offset, inside := s.outbox.locate(b); inside {
				start := len(s.offsets)
				s.offsets = frame.AppendNumbers(s.offsets, wire.TypeOutbox, uint64(offset), uint64(len(b)))
				out[i] = s.offsets[start:]
			}
		}
	}
	return s.Stream.Write(out)
}
