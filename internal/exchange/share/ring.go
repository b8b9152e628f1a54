package share

import (
	"time"

	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/transport"
)

// A small ring stays in the processor's cache, so rings start small and double as needed.
const (
	minRingBytes = 4 * memseg.SegmentBytes
	maxRingBytes = 16 << 20
)

// ring is shared memory that holds one log. The byte at each offset of the log lies at that
// offset modulo the ring's size.
type ring struct {
	id       uint64
	memory   transport.Ring
	size     int
	log      *memseg.BufferBuilder
	holds    []*hold
	outgrown bool // its log has moved back to the pool

	peak       int // the most bytes that were needed since it was reviewed
	reviewedAt time.Time
}

// hold is the range of a log that one reader may have views of. That can be confirmed, and so
// gone from the log: an application may confirm a record and go on looking at it.
type hold struct {
	reader    *Reader
	ring      *ring
	from, end int
}

// sizeFor returns the size of a ring with room for a log to double, and at least that large.
func sizeFor(log *memseg.BufferBuilder, least int) int {
	size := max(least, minRingBytes)
	for size < 2*log.Size() {
		size *= 2
	}
	return size
}

// segment places a segment of the log, unless that would overwrite something.
func (r *ring) segment(number, oldest int) *[memseg.SegmentBytes]byte {
	for _, h := range r.holds {
		if h.from < h.end {
			oldest = min(oldest, h.from/memseg.SegmentBytes)
		}
	}
	needed := (number + 1 - oldest) * memseg.SegmentBytes
	if r.peak, r.outgrown = max(r.peak, needed), needed > r.size; r.outgrown {
		return nil
	}
	return (*[memseg.SegmentBytes]byte)(r.memory.Bytes()[number*memseg.SegmentBytes%r.size:])
}
