package share

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/subpartition"
	"github.com/shuffled-dev/shuffled/internal/transport"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// retryGap is how long a reader asks for no new ring, after it could not have one.
const retryGap = 250 * time.Millisecond

// ErrNoMemory is why most requests for shared memory fail.
var ErrNoMemory = errors.New("the daemon has no more to lend, of the quarter of its pool that it may share: raise --memory")

// ErrNotYet is why they fail just after a restart, which is no cause for a warning.
var ErrNotYet = errors.New("the daemon is keeping room for clients that have yet to return")

var errTooLong = errors.New("more is waiting for the consumer than a ring holds")

// Reader is a consumer's connection that can map rings.
type Reader struct {
	lender *Lender
	conn   transport.Sharer
	send   func(t frame.Type, numbers ...uint64)
	holds  map[uint64]*hold // by ring id

	err     error
	retryAt time.Time
}

// NewReader returns a reader that queues its frames with send.
func (l *Lender) NewReader(conn transport.Sharer, send func(t frame.Type, numbers ...uint64)) *Reader {
	return &Reader{lender: l, conn: conn, send: send, holds: map[uint64]*hold{}}
}

// Err says why the reader could not have the last ring that it asked for, or is nil.
func (r *Reader) Err() error { return r.err }

// Send queues a frame that says where the first n bytes of a view's backlog lie. If it
// returns false, they must go through the socket. Only a broadcast's log has several readers at once.
func (r *Reader) Send(now time.Time, view *subpartition.View, n int, broadcast bool) bool {
	log, from := view.Cursor()
	h := r.holdOn(now, log, broadcast)
	if h == nil || from < h.end { // a range that was sent twice could be let go too soon
		return false
	}
	if h.from == h.end {
		h.from = from
	}
	h.end, h.ring.peak = from+n, max(h.ring.peak, memseg.SegmentBytes)
	r.send(wire.TypeRingData, h.ring.id, uint64(from), uint64(n))
	return true
}

// holdOn sees that the log is in a ring that the reader has mapped, or returns nil.
func (r *Reader) holdOn(now time.Time, log *memseg.BufferBuilder, broadcast bool) *hold {
	shared, least := r.lender.byLog[log], 0
	if shared != nil && shared.outgrown {
		r.lender.retire(shared)
		shared, least = nil, 2*shared.size
	}
	if shared != nil && r.holds[shared.id] != nil {
		return r.holds[shared.id]
	}
	if shared != nil && !broadcast { // the channel has changed hands
		r.lender.retire(shared)
		shared, least = nil, shared.size
	}
	if now.Before(r.retryAt) {
		return nil
	}
	if shared, r.err = r.join(now, shared, log, sizeFor(log, least), broadcast); r.err != nil {
		r.retryAt = now.Add(retryGap)
		return nil
	}
	h := &hold{reader: r, ring: shared}
	r.holds[shared.id], shared.holds = h, append(shared.holds, h)
	r.send(wire.TypeRing, shared.id, uint64(shared.size))
	return h
}

// join passes a log's ring to the reader, after making one of that size if it has none.
func (r *Reader) join(now time.Time, shared *ring, log *memseg.BufferBuilder, size int, broadcast bool) (_ *ring, err error) {
	if shared == nil {
		if size > maxRingBytes {
			return nil, errTooLong
		}
		if r.lender.loans.OnlyRevocable() {
			return nil, ErrNotYet
		}
		if shared, err = r.lender.open(now, log, size, r.conn); err != nil {
			return nil, err
		}
	}
	if err = r.conn.Pass(shared.memory, broadcast); err != nil && len(shared.holds) == 0 {
		r.lender.retire(shared)
	}
	return shared, err
}

// Done takes in a RingDone frame.
func (r *Reader) Done(payload []byte) error {
	var id, offset uint64
	err := frame.ParseNumbers(payload, &id, &offset)
	if h := r.holds[id]; h != nil && err == nil { // otherwise the ring has ended meanwhile
		h.from = max(h.from, int(min(offset, uint64(h.end))))
	}
	return err
}

func (r *Reader) forget(shared *ring) {
	delete(r.holds, shared.id)
	r.send(wire.TypeRing, shared.id, 0)
}

// Close is for when the connection has ended. The consumer can no longer say what it is done
// with, so a ring that it has views of is retired, as is one with no reader left.
func (r *Reader) Close() {
	for _, id := range slices.Sorted(maps.Keys(r.holds)) {
		h := r.holds[id]
		h.ring.holds = slices.DeleteFunc(h.ring.holds, func(o *hold) bool { return o == h })
		if h.from < h.end || len(h.ring.holds) == 0 {
			r.lender.retire(h.ring)
		}
	}
	clear(r.holds)
}
