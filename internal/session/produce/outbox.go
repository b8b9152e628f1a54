package produce

import (
	"encoding/binary"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/batching"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/ring"
)

const prefixBytes = frame.HeaderBytes + frame.BatchHeaderBytes

// outbox holds a producer's batches from their first record until they are confirmed,
// as whole frames, so that sending and replaying copy nothing. Small batches share a
// block. A sealed batch never changes, which is what gives it an identity.
type outbox struct {
	tail  []byte // the block of the open batch, as far as it is used
	start int    // where the open batch begins in tail
	count int    // records in the open batch; 0 if none is open
	lane  *Lane  // whose block tail is; nil for the shared one
	lent  bool   // the lane may be adding to the open batch, beyond tail and count

	batches   ring.Queue[batch] // sealed and not yet confirmed
	confirmed uint64            // batches, so also the sequence number of the oldest
	records   uint64            // in sealed batches, confirmed or not
	barrier   uint64            // the last one added

	// Memory returns the buffer for a block. If it is nil, they come from the heap.
	Memory func(n int) *buffers.Buffer

	shared     *block
	spans      ring.Queue[span]
	held       int // bytes of the blocks that have a span
	limit      int
	window     batching.Window
	paced      bool // the window applies: confirmations are not known to have stopped
	blockBytes int  // and so the most in a batch, but for one larger record
	consumers  int
}

type batch struct {
	frame  []byte
	kind   frame.Kind
	count  int
	cost   int
	after  uint64 // the barrier that must be resolved before it is sent
	sentAt time.Time
}

type block struct {
	buffer  *buffers.Buffer
	used    int
	spans   int
	filling bool // more batches may be put in it
}

// span is a series of batches in one block.
type span struct {
	block *block
	until uint64 // one past the last of them
}

// sealed is the sequence number of the open batch, or of the next to open.
func (o *outbox) sealed() uint64 { return o.confirmed + uint64(o.batches.Len()) }

// end is one past the last batch that holds anything.
func (o *outbox) end() uint64 { return o.sealed() + uint64(min(o.count, 1)) }

func (o *outbox) at(seq uint64) *batch { return o.batches.At(int(seq - o.confirmed)) }

// open starts a batch with room for n bytes, in the lane's block or the shared one.
// Batches from inUse on may be in the driver's hands.
func (o *outbox) open(n int, lane *Lane, inUse uint64) error {
	o.sealRecords()
	o.recycle(inUse)
	place := &o.shared
	if lane != nil {
		place = &lane.Home().block
	}
	b, n := *place, n+prefixBytes
	if b != nil && (b.spans == 0 || n > len(b.buffer.B)-b.used) {
		b.filling, *place = false, nil
		b.freeIfUnused()
	}
	if b = *place; b == nil {
		n = max(n, o.blockBytes)
		switch {
		case o.held > 0 && o.held+n > o.limit:
			return ErrFull
		case o.held > 0 && o.held+n > o.window.Bytes() && o.paced:
			return ErrPaced
		}
		get := buffers.Get
		if o.Memory != nil {
			get = o.Memory
		}
		b = &block{buffer: get(n), filling: true}
		*place, o.held = b, o.held+n
	}
	if last := o.spans.Len() - 1; last < 0 || o.spans.At(last).block != b {
		o.spans.Push(span{block: b})
		b.spans++
	}
	o.spans.At(o.spans.Len() - 1).until = o.sealed() + 1
	o.tail, o.start, o.lane = b.buffer.B[:b.used+prefixBytes:len(b.buffer.B)], b.used, lane
	return nil
}

func (b *block) freeIfUnused() {
	if b.spans == 0 && !b.filling {
		b.buffer.Free()
	}
}

// recycle frees the blocks that hold only confirmed batches from before inUse. A lane keeps
// its own until it comes for another, since it may be writing there.
func (o *outbox) recycle(inUse uint64) {
	for o.spans.Len() > 0 && o.spans.At(0).until <= min(o.confirmed, inUse) {
		b := o.spans.Pop().block
		if b.spans--; b.spans > 0 {
			continue
		}
		if o.held -= len(b.buffer.B); b == o.shared {
			b.filling, o.shared = false, nil
		}
		b.freeIfUnused()
	}
}

func (o *outbox) openCost() int {
	return frame.Cost(o.count, len(o.tail)-o.start-prefixBytes, o.consumers)
}

func (o *outbox) sealRecords() {
	if o.collect(); o.count > 0 {
		o.seal(frame.KindRecords)
	}
}

func (o *outbox) sealEvent(kind frame.Kind, value uint64) {
	o.tail = binary.LittleEndian.AppendUint64(o.tail, value)
	o.seal(kind)
	if kind == frame.KindBarrier {
		o.barrier = value
	}
}

func (o *outbox) seal(kind frame.Kind) {
	f := o.tail[o.start:]
	frame.Batch{Kind: kind, Count: o.count, Seq: o.sealed(), First: o.records}.PutHeader(f[frame.HeaderBytes:])
	o.batches.Push(batch{frame: f, kind: kind, count: o.count, cost: o.openCost(), after: o.barrier})
	o.spans.At(o.spans.Len() - 1).block.used = len(o.tail)
	o.records += uint64(o.count)
	o.tail, o.count, o.lane = nil, 0, nil
}
