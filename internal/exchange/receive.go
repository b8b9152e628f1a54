package exchange

import (
	"errors"
	"math/bits"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/exchange/budget"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// maxControlBytes is the longest control frame that a client sends after its Hello.
const maxControlBytes = 4<<10 + 64

// carry holds a frame that straddles two reads. It is the only reason that a record is
// ever copied twice in the daemon.
type carry struct {
	pooled  *buffers.Buffer
	scratch []byte // for a large batch

	// Mapping scratch space costs more than copying into it. So while there is memory to spare,
	// a link that brings large batches keeps a buffer for them from one tick to the next.
	spare     []byte
	spareUsed bool // since the last tick
	inSpare   bool // a frame is being gathered there
}

const maxSpareBytes = 1 << 20

// takeSpare returns n bytes of the spare buffer, or nil.
func (c *carry) takeSpare(claim *budget.Claim, n int) []byte {
	if size := 1 << bits.Len(uint(n-1)); n > len(c.spare) && size <= maxSpareBytes {
		if c.dropSpare(claim); claim.Limit() > 0 && claim.Pin(size) {
			c.spare = make([]byte, size)
		}
	}
	if n > len(c.spare) {
		return nil
	}
	c.spareUsed, c.inSpare = true, true
	return c.spare[:n]
}

// tick gives up a spare buffer that is idle, or whose memory is wanted.
func (c *carry) tick(claim *budget.Claim) {
	if !c.inSpare && (!c.spareUsed || claim.Limit() == 0) {
		c.dropSpare(claim)
	}
	c.spareUsed = false
}

func (c *carry) dropSpare(claim *budget.Claim) {
	if c.spare != nil {
		claim.Unpin(len(c.spare))
		c.spare = nil
	}
}

func (c *carry) free(claim *budget.Claim) {
	if c.pooled != nil {
		c.pooled.Free()
	} else if c.scratch != nil {
		claim.FreeScratch(c.scratch)
	}
	c.pooled, c.scratch, c.inSpare = nil, nil, false
}

// Receive consumes bytes from the connection. It keeps no reference to them.
func (l *Link) Receive(now time.Time, b []byte) {
	if !l.answered && l.peer != nil { // a client says nothing until it is welcomed, so it was alive then
		l.answered = true
		l.run.lifetimes.Add(l.peer.identity().born, l.heardAt)
	}
	l.heardAt = now
	l.hub.totals.Reads++
	l.hub.totals.BytesIn += uint64(len(b))
	for len(b) > 0 && l.peer != nil && !l.run.ended() {
		f, whole, rest, err := l.reader.Feed(b)
		if b = rest; whole && err == nil {
			err = l.dispatch(now, f)
			l.carry.free(l.run.claim)
		}
		if err != nil {
			e, _ := errors.AsType[*frame.Error](err)
			l.fail(now, e)
		}
	}
	l.hub.settle(now)
}

func (l *Link) maxPayload() int { return rules.LargestFrame(l.run.declaration) }

// space makes room for a frame, but only for one that its sender may send.
func (l *Link) space(h frame.Header) (b []byte, err error) {
	p, isProducer := l.peer.(*producer)
	switch least := frame.Cost(1, h.Length-frame.BatchHeaderBytes, 1); {
	case h.Type != frame.TypeBatch || !isProducer:
		if limit := l.maxControlBytes(h.Type); h.Length > limit {
			return nil, controlTooLarge(h.Type, h.Length, limit)
		}
	case least > p.allowance.account.Held():
		return nil, p.overrun(least)
	}
	l.hub.totals.BytesCarried += uint64(frame.HeaderBytes + h.Length)
	if h.Length <= budget.CarryBytes || !isProducer {
		l.carry.pooled = buffers.Get(h.Length)
		return l.carry.pooled.B, nil
	}
	if b = l.carry.takeSpare(l.run.claim, h.Length); b != nil {
		return b, nil
	}
	if l.carry.scratch, err = l.run.claim.Scratch(h.Length); err != nil { // paid for by the batch's credit
		return nil, frame.Retryf(frame.CodeNoMemory, "%v", err)
	}
	return l.carry.scratch, nil
}

func (l *Link) dispatch(now time.Time, f wire.Frame) error {
	switch {
	case f.Type != frame.TypeBatch && len(f.Payload) > l.maxControlBytes(f.Type):
		return controlTooLarge(f.Type, len(f.Payload), l.maxControlBytes(f.Type))
	case f.Type == frame.TypeHeartbeat:
		l.receiveHeartbeat(now, f.Payload)
		return nil
	case f.Type == wire.TypeOutbox && l.outbox != nil:
		return l.receiveOutbox(now, f.Payload)
	case f.Type == wire.TypeRingDone && l.rings != nil:
		return l.rings.Done(f.Payload)
	}
	return l.peer.receive(now, f.Type, f.Payload)
}

// maxControlBytes is the limit on a frame of that type. A coordinator has claimed room for longer ones.
func (l *Link) maxControlBytes(t frame.Type) int {
	if m, ok := l.peer.(*member); ok && m.inGroup() && m.membership.joinedOnLink && (t == wire.TypeChunk || t == frame.TypeDeclaration) {
		return frame.MaxControlBytes
	}
	return maxControlBytes
}

func controlTooLarge(t frame.Type, length, limit int) error {
	return frame.Errorf(frame.CodeTooLarge, "frame of type %d has %d bytes, limit %d", t, length, limit)
}

func unexpected(t frame.Type, role string) error {
	return frame.Errorf(frame.CodeMalformed, "a %s may not send a frame of type %d", role, t)
}
