package exchange

import (
	"errors"
	"slices"
	"time"

	"github.com/valyala/bytebufferpool"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/memseg"
)

const (
	// carryBytes holds any frame but a large Batch.
	carryBytes = frame.HeaderBytes + frame.BatchHeaderBytes + frame.MaxBatchBytes
	// maxControlBytes is the longest control frame that a client sends after its Hello.
	maxControlBytes = 4<<10 + 64
)

var carryPool bytebufferpool.Pool

// carry gathers a frame that straddles two reads. It is the only reason that a
// record is ever copied twice in the daemon.
type carry struct {
	bytes   []byte // what has arrived; the capacity is the frame's size once that is known
	header  [frame.HeaderBytes]byte
	pooled  *bytebufferpool.ByteBuffer
	scratch bool
}

func (c *carry) drop(pool *memseg.LocalPool) {
	if c.pooled != nil {
		carryPool.Put(c.pooled)
	} else if c.scratch {
		pool.FreeScratch(c.bytes)
	}
	*c = carry{}
}

// Receive consumes bytes from the connection. It keeps no reference to them.
func (l *Link) Receive(now time.Time, b []byte) {
	l.heardAt = now
	l.hub.totals.Reads++
	l.hub.totals.BytesIn += uint64(len(b))
	for len(b) > 0 && l.party != nil {
		var err error
		if l.carry.bytes == nil {
			b, err = l.receiveInPlace(now, b)
		} else {
			b, err = l.gather(now, b)
		}
		if err != nil {
			e, _ := errors.AsType[*frame.Error](err)
			l.fail(now, e)
		}
	}
}

func (l *Link) receiveInPlace(now time.Time, b []byte) (rest []byte, err error) {
	h, payload, err := frame.Decode(b, rules.LargestFrame(l.x.declaration))
	if errors.Is(err, frame.ErrIncomplete) {
		l.carry.bytes = l.carry.header[:0]
		return b, nil
	} else if err != nil {
		return nil, err
	}
	return b[frame.HeaderBytes+len(payload):], l.dispatch(now, h.Type, payload)
}

// gather fills the carry: first a header, then the frame that it announces.
func (l *Link) gather(now time.Time, b []byte) (rest []byte, err error) {
	c := &l.carry
	n := min(len(b), cap(c.bytes)-len(c.bytes))
	c.bytes, rest = append(c.bytes, b[:n]...), b[n:]
	if len(c.bytes) < cap(c.bytes) {
		return rest, nil
	}
	h, payload, err := frame.Decode(c.bytes, rules.LargestFrame(l.x.declaration))
	if errors.Is(err, frame.ErrIncomplete) {
		return rest, l.growCarry(h)
	} else if err != nil {
		return nil, err
	}
	l.hub.totals.BytesCarried += uint64(len(c.bytes))
	err = l.dispatch(now, h.Type, payload)
	c.drop(l.x.pool)
	return rest, err
}

// growCarry makes room for a frame, but only for one that its sender may send.
func (l *Link) growCarry(h frame.Header) error {
	c, size := &l.carry, frame.HeaderBytes+h.Length
	p, isProducer := l.party.(*producer)
	if h.Type != frame.TypeBatch || !isProducer {
		if h.Length > maxControlBytes {
			return controlTooLarge(h.Type, h.Length)
		}
		c.bytes = append(make([]byte, 0, size), c.header[:]...)
		return nil
	}
	if least := frame.Cost(1, h.Length-frame.BatchHeaderBytes, 1); least > p.seat.account.Held() {
		return p.overrun(least)
	}
	if size <= carryBytes {
		c.pooled = carryPool.Get()
		c.pooled.B = slices.Grow(c.pooled.B, carryBytes)[:carryBytes] // one size, so that any buffer fits any frame
		c.bytes = append(c.pooled.B[:0:size], c.header[:]...)
		return nil
	}
	b, err := l.x.pool.Scratch(size) // paid for by the batch's credit
	if err != nil {
		return frame.Retryf(frame.CodeNoMemory, "%v", err)
	}
	c.bytes, c.scratch = append(b[:0], c.header[:]...), true
	return nil
}

func (l *Link) dispatch(now time.Time, t frame.Type, payload []byte) error {
	switch {
	case t != frame.TypeBatch && len(payload) > maxControlBytes:
		return controlTooLarge(t, len(payload))
	case t == frame.TypeHeartbeat:
		return nil
	}
	return l.party.receive(now, t, payload)
}

func controlTooLarge(t frame.Type, length int) error {
	return frame.Errorf(frame.CodeTooLarge, "frame of type %d has %d bytes, limit %d", t, length, maxControlBytes)
}

func unexpected(t frame.Type, role string) error {
	return frame.Errorf(frame.CodeMalformed, "a %s may not send a frame of type %d", role, t)
}
