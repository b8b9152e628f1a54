package shm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/transport"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

const (
	// maxRings bounds those of one connection, and maxDescriptors those that wait for their frames.
	maxRings       = 4096
	maxDescriptors = 253
)

// Rings is all that one consumer has mapped. It is safe for concurrent use.
type Rings struct {
	// Views has Data frames handed on as they lie in a ring. Otherwise they are copied out.
	Views bool

	mu      sync.Mutex
	mapped  map[*mapping]struct{}
	spare   []*view
	refused bool // a ring could not be mapped, so later connections do without
}

// mapping is one ring.
type mapping struct {
	id    uint64
	bytes []byte          // the ring, twice
	from  *consumerStream // nil once the ring has ended
	views []*view         // oldest first, from the oldest that is in use
	done  uint64          // the offset before which nothing is in use
	told  bool
}

// view is the payload of a Data frame, in a ring.
type view struct {
	buffers.Buffer
	rings *Rings
	of    *mapping
	at    int // in the mapping
	end   uint64
	freed bool
}

// Share implements socket.Sharing.
func (r *Rings) Share(ctx context.Context, conn *net.UnixConn, plain transport.Stream) (transport.Stream, *Socket) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refused {
		return nil, nil
	}
	s := &consumerStream{Stream: plain, rings: r, socket: NewSocket(conn, maxDescriptors), byID: map[uint64]*mapping{}}
	context.AfterFunc(ctx, s.close)
	return s, s.socket
}

// Close unmaps everything, so no view may be used afterwards. All connections must have ended.
func (r *Rings) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for m := range r.mapped {
		r.unmap(m)
	}
}

func (r *Rings) unmap(m *mapping) {
	unmap(m.bytes)
	m.bytes, m.views = nil, nil
	delete(r.mapped, m)
}

// end lets go of a ring at once, however long the application keeps its views: they go on
// in a private copy, at the same addresses. So a consumer that is stalled or fenced holds
// none of the daemon's memory.
func (r *Rings) end(m *mapping) {
	delete(m.from.byID, m.id)
	if m.from = nil; len(m.views) == 0 {
		r.unmap(m)
		return
	}
	privatize(m.bytes, func(private []byte) {
		for _, v := range m.views {
			copy(private[v.at:], v.B)
		}
	})
}

// Take implements [buffers.Owner].
func (v *view) Take(*buffers.Buffer) {
	r, m := v.rings, v.of
	r.mu.Lock()
	defer r.mu.Unlock()
	v.freed = true
	n := 0
	for ; n < len(m.views) && m.views[n].freed; n++ {
		m.finish(m.views[n].end)
	}
	r.spare = append(r.spare, m.views[:n]...)
	if m.views = slices.Delete(m.views, 0, n); m.from == nil && len(m.views) == 0 {
		r.unmap(m)
	}
}

// finish notes that the bytes before an offset are no longer in use.
func (m *mapping) finish(offset uint64) {
	if m.done = offset; m.told && m.from != nil {
		m.told, m.from.untold = false, append(m.from.untold, m)
	}
}

// consumerStream turns offsets in rings back into Data frames.
type consumerStream struct {
	transport.Stream
	rings  *Rings
	socket *Socket
	done   []byte // RingDone frames being written
	out    [][]byte

	// Guarded by the rings' lock.
	byID   map[uint64]*mapping // nil once closed
	untold []*mapping
}

func (s *consumerStream) close() {
	s.socket.Discard()
	s.rings.mu.Lock()
	defer s.rings.mu.Unlock()
	for _, m := range s.byID {
		s.rings.end(m)
	}
	s.byID = nil
}

func (s *consumerStream) Read() (frame.Type, *buffers.Buffer, error) {
	for {
		t, payload, err := s.Stream.Read()
		if err != nil || t != wire.TypeRing && t != wire.TypeRingData {
			return t, payload, err
		}
		data, err := s.receive(t, payload.B)
		if payload.Free(); data != nil || err != nil {
			return frame.TypeData, data, err
		}
	}
}

func (s *consumerStream) receive(t frame.Type, payload []byte) (*buffers.Buffer, error) {
	s.rings.mu.Lock()
	defer s.rings.mu.Unlock()
	var id, size, offset uint64
	if s.byID == nil {
		return nil, net.ErrClosed
	} else if t == wire.TypeRing {
		if err := frame.ParseNumbers(payload, &id, &size); err != nil {
			return nil, err
		}
		return nil, s.setRing(id, size)
	}
	if err := frame.ParseNumbers(payload, &id, &offset, &size); err != nil {
		return nil, err
	}
	m := s.byID[id]
	if m == nil || size > uint64(len(m.bytes)/2) {
		return nil, frame.Errorf(frame.CodeMalformed, "the daemon sent %d bytes in ring %d, which is unknown or smaller", size, id)
	}
	return s.rings.get(m, offset, int(size)), nil
}

func (s *consumerStream) setRing(id, size uint64) error {
	r := s.rings
	if m := s.byID[id]; m != nil {
		r.end(m)
	}
	if size == 0 {
		return nil
	}
	b, err := s.socket.mapNext(mapTwice)
	if err == nil && (uint64(len(b)/2) != size || len(s.byID) == maxRings) {
		unmap(b)
		err = errors.New("its descriptor did not arrive, or there are too many")
	}
	if r.refused = r.refused || err != nil; err != nil {
		return fmt.Errorf("cannot map the daemon's ring of %d bytes, so records will come through the socket: %v", size, err) //nolint:errorlint // it must not pass for a final word
	}
	if r.mapped == nil {
		r.mapped = map[*mapping]struct{}{}
	}
	m := &mapping{id: id, bytes: b, from: s, told: true}
	s.byID[id], r.mapped[m] = m, struct{}{}
	return nil
}

func (r *Rings) get(m *mapping, offset uint64, n int) *buffers.Buffer {
	at, end := int(offset%uint64(len(m.bytes)/2)), offset+uint64(n)
	if !r.Views {
		b := buffers.Get(n)
		copy(b.B, m.bytes[at:])
		m.finish(end)
		return b
	}
	var v *view
	if last := len(r.spare) - 1; last >= 0 {
		v, r.spare = r.spare[last], r.spare[:last]
	} else {
		v = new(view)
	}
	*v = view{Buffer: buffers.Buffer{B: m.bytes[at : at+n : at+n], Owner: v}, rings: r, of: m, at: at, end: end}
	m.views = append(m.views, v)
	return &v.Buffer
}

// Write puts what the consumer is done with ahead of the credit and confirmations that
// follow from that, and so needs no write of its own.
func (s *consumerStream) Write(out [][]byte) error {
	s.rings.mu.Lock()
	s.done = s.done[:0]
	for _, m := range s.untold {
		m.told, s.done = true, frame.AppendNumbers(s.done, wire.TypeRingDone, m.id, m.done)
	}
	s.untold = s.untold[:0]
	s.rings.mu.Unlock()
	s.out = append(append(s.out[:0], s.done), out...)
	return s.Stream.Write(s.out)
}
