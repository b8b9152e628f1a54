// Package subpartition holds an exchange's records between producers and consumers:
// one byte log per channel, shared by all producers, and a read view per consumer.
// A broadcast is one log with many views, so it is stored once.
//
// Bytes stay in a log until every view has confirmed them. Nothing here is safe
// for concurrent use.
package subpartition

import (
	"math"

	"github.com/shuffled-dev/shuffled/internal/memseg"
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

func (c Config) logs() int {
	if c.Broadcast {
		return 1
	}
	return c.Channels
}

// SlackBytes is what the partition can use beyond the bytes that it holds: each log
// has a partly confirmed head segment and a partly filled tail.
func (c Config) SlackBytes() int { return 2 * c.logs() * memseg.SegmentBytes }

// Partition is Flink's ResultPartition.
type Partition struct {
	// Logs has one log per channel, or a single one for a broadcast. The caller
	// appends to them, within what it has claimed from the pool.
	Logs []memseg.BufferBuilder
	// Views has one view per channel.
	Views []View
}

// New returns an empty partition that takes its segments from pool, and sets how
// much the pool may borrow.
func New(c Config, pool *memseg.LocalPool) *Partition {
	if c.Unbounded {
		pool.SetMaxBorrow(math.MaxInt)
	} else {
		pool.SetMaxBorrow((c.Channels*c.BuffersPerChannel + c.FloatingBuffers) * memseg.SegmentBytes)
	}
	p := &Partition{Logs: make([]memseg.BufferBuilder, c.logs()), Views: make([]View, c.Channels)}
	for i := range p.Logs {
		p.Logs[i] = pool.NewBuilder(c.Channels / c.logs())
	}
	for i := range p.Views {
		p.Views[i].log = &p.Logs[i%c.logs()]
	}
	return p
}

// Close returns every segment to the pool.
func (p *Partition) Close() {
	for i := range p.Logs {
		p.Logs[i].Close()
	}
}
