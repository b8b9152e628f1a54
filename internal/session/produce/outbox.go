package produce

import (
	"encoding/binary"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/ring"
)

const prefixBytes = frame.HeaderBytes + frame.BatchHeaderBytes

// outbox holds a producer's batches from their first record until they are confirmed,
// as whole frames, so that sending and replaying copy nothing. Small batches share a
// block. A sealed batch never changes, which is what gives it an identity.
type outbox struct {
	tail  []byte // the newest block, as far as it is used
	start int    // where the open batch begins in tail
	count int    // records in the open batch; 0 if none is open

	batches   ring.Queue[batch] // sealed and not yet confirmed
	confirmed uint64            // batches, so also the sequence number of the oldest
	records   uint64            // in sealed batches, confirmed or not
	barrier   uint64            // the last one added

	blocks     ring.Queue[block]
	held       int // bytes in blocks
	limit      int
	blockBytes int // and so the most in a batch, but for one larger record
	consumers  int
}

type batch struct {
	frame []byte
	kind  frame.Kind
	count int
	cost  int
	after uint64 // the barrier that must be resolved before it is sent
}

type block struct {
	buffer *buffers.Buffer
	until  uint64 // one past the last batch that has bytes in it
}

// sealed is the sequence number of the open batch, or of the next to open.
func (o *outbox) sealed() uint64 { return o.confirmed + uint64(o.batches.Len()) }

// end is one past the last batch that holds anything.
func (o *outbox) end() uint64 { return o.sealed() + uint64(min(o.count, 1)) }

func (o *outbox) at(seq uint64) *batch { return o.batches.At(int(seq - o.confirmed)) }

// open starts a batch with room for n bytes, if the limit allows. Batches from inUse on
// may be in the driver's hands.
func (o *outbox) open(n int, inUse uint64) bool {
	o.sealRecords()
	if n += prefixBytes; n > cap(o.tail)-len(o.tail) {
		o.tail = nil
		o.recycle(inUse)
		n = max(n, o.blockBytes)
		if o.held > 0 && o.held+n > o.limit {
			return false
		}
		b := buffers.Get(n)
		o.blocks.Push(block{buffer: b})
		o.held += n
		o.tail = b.B[:0:n]
	}
	o.blocks.At(o.blocks.Len() - 1).until = o.sealed() + 1
	o.start = len(o.tail)
	o.tail = o.tail[:o.start+prefixBytes]
	return true
}

// recycle frees the blocks that hold only confirmed batches from before inUse.
func (o *outbox) recycle(inUse uint64) {
	for o.blocks.Len() > 0 && o.blocks.At(0).until <= min(o.confirmed, inUse) {
		b := o.blocks.Pop().buffer
		o.held -= len(b.B)
		b.Free()
	}
	if o.blocks.Len() == 0 {
		o.tail = nil
	}
}

func (o *outbox) openCost() int {
	return frame.Cost(o.count, len(o.tail)-o.start-prefixBytes, o.consumers)
}

func (o *outbox) sealRecords() {
	if o.count > 0 {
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
	o.records += uint64(o.count)
	o.count = 0
}
