// Package subpartition offers other programs the way that the daemon holds records between
// producers and consumers: one byte log per channel, and a read view per consumer. A broadcast
// is one log with many views, so it is stored once.
//
// Bytes stay in a log until every view has confirmed them. Nothing here is safe for concurrent use.
package subpartition

// As in memseg, the types have the layout of the daemon's own, and only the methods that are promised.

import (
	"unsafe"

	segments "github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/subpartition"
	"github.com/shuffled-dev/shuffled/memseg"
)

// Config shapes a partition.
type Config struct {
	Channels  int
	Broadcast bool

	// A bounded partition (Flink's PIPELINED_BOUNDED) borrows at most
	// Channels × BuffersPerChannel + FloatingBuffers segments beyond its minimum.
	// An unbounded one (PIPELINED) borrows whatever the pool will lend.
	Unbounded         bool
	BuffersPerChannel int
	FloatingBuffers   int
}

// SlackBytes is what the partition can use beyond the bytes that it holds.
func (c Config) SlackBytes() int { return subpartition.Config(c).SlackBytes() }

// Partition is Flink's ResultPartition.
type Partition struct {
	// Logs has one log per channel, or a single one for a broadcast. The caller
	// appends to them, within what it has claimed from the pool.
	Logs []memseg.BufferBuilder
	// Views has one view per channel.
	Views []View
}

// New returns an empty partition that takes its segments from pool, and sets how much the pool
// may borrow.
func New(c Config, pool *memseg.LocalPool) *Partition {
	p := subpartition.New(subpartition.Config(c), (*segments.LocalPool)(pool))
	return &Partition{
		Logs:  unsafe.Slice((*memseg.BufferBuilder)(unsafe.SliceData(p.Logs)), len(p.Logs)),
		Views: unsafe.Slice((*View)(unsafe.SliceData(p.Views)), len(p.Views)),
	}
}

// Close returns every segment to the pool.
func (p *Partition) Close() {
	for i := range p.Logs {
		p.Logs[i].Close()
	}
}

// View is one consumer's place in a log, after Flink's ResultSubpartitionView. Bytes before its
// head are confirmed, those between head and cursor are sent, and the rest is its backlog.
type View subpartition.View

// Backlog is the number of bytes not yet sent.
func (v *View) Backlog() int { return (*subpartition.View)(v).Backlog() }

// Unconfirmed is the number of bytes not yet confirmed, the backlog included.
func (v *View) Unconfirmed() int { return (*subpartition.View)(v).Unconfirmed() }

// Peek copies len(dst) unconfirmed bytes, starting offset bytes after the head.
func (v *View) Peek(dst []byte, offset int) { (*subpartition.View)(v).Peek(dst, offset) }

// Next appends views of the first n bytes of the backlog to dst, one per segment. They are valid
// until those bytes are confirmed.
func (v *View) Next(dst [][]byte, n int) [][]byte { return (*subpartition.View)(v).Next(dst, n) }

// Sent takes n bytes off the backlog.
func (v *View) Sent(n int) { (*subpartition.View)(v).Sent(n) }

// Confirm moves the head n bytes on and frees the segments that it leaves. It may pass the cursor.
func (v *View) Confirm(n int) { (*subpartition.View)(v).Confirm(n) }

// Rewind makes everything unconfirmed backlog again.
func (v *View) Rewind() { (*subpartition.View)(v).Rewind() }
