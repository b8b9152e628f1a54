// Package batching decides how much travels together, and how long it may wait for
// company. None of it affects what is delivered, only how fast.
//
// The rule is that records leave as soon as their link is free, so a trickle is never
// delayed and a flood batches by itself. What is here bounds the sizes, and makes one
// exception: see [Hold].
package batching

import (
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/selector"
)

const (
	// DefaultBufferBytes is how much a client holds, unless it is told otherwise.
	DefaultBufferBytes = 2 << 20

	// ProducerWriteBytes ends a producer's write, so that its blocks can be reused before
	// the next is done.
	ProducerWriteBytes = 1 << 20

	// StoredReadBytes is what a consumer of a stored exchange reads at once. Among many channels,
	// that is several blocks.
	StoredReadBytes = 64 << 10

	// ReadBytes is the most that a daemon reads at once.
	ReadBytes = 1 << 20
	// DaemonWriteBytes keeps a daemon's write well under the system's limit of 1024 slices.
	DaemonWriteBytes = 4 << 20

	// RecordsPerCall keeps what a consumer's application is handed at once in the
	// processor's first cache.
	RecordsPerCall = 256
)

// ProducerBufferBytes is a producer's default buffer, which grows with its batches.
func ProducerBufferBytes(consumers int) int {
	return min(max(DefaultBufferBytes, consumers*32<<10), 16<<20)
}

// StoredBufferBytes is the same for a stored exchange. Half of it is what the daemon writes at
// once, grouped by channel, so it decides the size of a consumer's reads from the disk.
func StoredBufferBytes(consumers int) int { return min(max(4<<20, consumers*128<<10), 32<<20) }

// BatchBytes is the size of frame that a producer fills. Each fragment has a fixed cost,
// so where a batch is split many ways, a larger one is faster.
func BatchBytes(d frame.Declaration, bufferBytes int) int {
	size := 64 << 10
	switch selector.Partitioner(d.Partitioner) {
	case selector.Hash, selector.Rebalance, selector.Shuffle, selector.Custom:
		for 2*size <= min(d.Consumers<<11, d.MaxRecordBytes, bufferBytes/8, 1<<20) {
			size *= 2
		}
	}
	return size
}

// DataFrameBytes is where a daemon ends a Data frame on a connection that has carried so
// many bytes, unless the frame's first fragment is longer. A frame arrives whole or not at
// all, so frames start at one fragment and double: a link that is cut soon still delivers.
func DataFrameBytes(carried int) int { return min(carried, 1<<20) }

// FlushAtOnce reports whether a daemon should write after a read of n bytes, without
// waiting for the end of that round of reads. A trickle is not made to wait, and a flood
// fills its writes by itself, so consumers may as well start.
func FlushAtOnce(n int, roundHasWrites bool) bool {
	return n < 4<<10 && !roundHasWrites || n >= 256<<10
}

// WorthTelling reports whether a receiver should now tell a sender of the bytes that it
// has freed, given the rest of that sender's window. Telling by quarters spares both ends
// their system calls.
func WorthTelling(freed, rest int) bool { return 3*freed >= rest }
