package sim

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/session/consume"
)

// entry is what the ledger knows of one record.
type entry struct {
	number    uint32
	size      int
	barrier   uint64 // the last one before it
	watermark int64  // the last one before it
}

// stream is the records of one producer incarnation for one consumer index.
type stream struct {
	entries   []entry
	delivered int // to any incarnation of the consumer
	handled   int // the application was done with these
}

var noise = func() []byte {
	b := make([]byte, 1<<18)
	for i := range b {
		b[i] = byte(i * 2654435761 >> 11)
	}
	return b
}()

func filling(e entry) []byte { return noise[e.number%4096:][:e.size] }

func value(dst []byte, p *producer, e entry) []byte {
	return append(binary.BigEndian.AppendUint32(append(dst, byte(p.serial)), e.number), filling(e)...)
}

// checkRecord returns the record's producer, unless that is of another run.
func (c *consumer) checkRecord(w *world, d session.Record) *producer {
	value := d.Value
	if len(value) < 5 || int(value[0]) >= len(w.producers) {
		w.failf("%v got a record that nobody sent: %x", c, value)
	}
	p, number := w.producers[value[0]], binary.BigEndian.Uint32(value[1:])
	if p.job != c.job {
		c.checkForeign(w, "a record", p)
		return nil
	}
	s := &p.streams[c.index]
	i, found := slices.BinarySearchFunc(s.entries, number, func(e entry, n uint32) int { return int(e.number) - int(n) })
	next := c.next[p.ordinal]
	switch {
	case !found || d.Producer != p.index:
		w.failf("%v got record %d of %v, which is not for it", c, number, p)
	case !bytes.Equal(value[5:], filling(s.entries[i])):
		w.failf("%v got record %d of %v corrupted", c, number, p)
	case i < next:
		w.failf("%v got record %d of %v again, or out of order", c, number, p)
	case i > max(next, s.handled):
		w.failf("%v got record %d of %v, and %d before it are lost", c, number, p, i-max(next, s.handled))
	case i < s.delivered && !d.Redelivered && !c.superseded:
		w.failf("%v got record %d of %v after its predecessor, unmarked", c, number, p)
	case !p.rerun && !c.job.mixed && s.entries[i].barrier > c.slot.resolved:
		w.failf("%v got record %d of %v before barrier %d", c, number, p, s.entries[i].barrier)
	}
	c.next[p.ordinal] = i + 1
	if !c.superseded { // what a fenced consumer reads, its successor cannot know of
		s.delivered = max(s.delivered, i+1)
	}
	return p
}

// meet notes a producer that a daemon has told c of.
func (c *consumer) meet(w *world, incarnation uint64) {
	for _, p := range w.producers {
		if p.id == incarnation && p.job != c.job {
			c.foreign, c.job.mixed = append(c.foreign, p), true
		}
	}
}

// checkForeign is for a consumer that has counted something of another run.
func (c *consumer) checkForeign(w *world, what string, p *producer) {
	from := p.job
	switch {
	case c.job.run != "" || from.run != "":
		w.failf("%v counted %s of another run, in spite of run ids", c, what)
	case from.endIsKnown(w, c) && p.startAt.Before(from.endedAt): // one that starts later is a new run, for all that anybody can tell
		w.failf("%v counted %s of another run, whose end a daemon saw", c, what)
	case !c.told:
		w.failf("%v counted %s of another run, and was not told", c, what)
	}
}

// checkMemory holds c to its buffer, one batch for each daemon, and one largest record.
func (c *consumer) checkMemory(w *world) {
	if n, limit := c.core.Buffered(), c.bufferBytes+len(c.links)*rules.ConsumerCredit+max(0, rules.LargestFrame(c.job.declaration)-rules.ConsumerCredit); n > limit {
		w.failf("%v holds %d bytes, limit %d", c, n, limit)
	}
}

// nothingLeft reports whether c's predecessors were done with all its input.
func (c *consumer) nothingLeft() bool {
	return !slices.ContainsFunc(c.inputs(), func(p *producer) bool {
		s := &p.streams[c.index]
		return !p.replacement && (!p.ended || s.handled < len(s.entries))
	})
}

// handled notes that the application is done with all that it has been given.
func (c *consumer) handled() {
	for ordinal, next := range c.next {
		if next > 0 {
			s := &c.job.producers[ordinal].streams[c.index]
			s.handled = max(s.handled, next)
		}
	}
}

// upcoming returns the first record of p that c's index has yet to be given.
func (c *consumer) upcoming(p *producer) entry {
	s := &p.streams[c.index]
	if i := max(c.next[p.ordinal], s.handled); i < len(s.entries) {
		return s.entries[i]
	}
	if p.ended {
		return entry{barrier: math.MaxUint64, watermark: math.MaxInt64}
	}
	return entry{barrier: p.barrier, watermark: p.watermark}
}

func (c *consumer) checkEvent(w *world, e consume.Event) {
	if c.told = c.told || e.Kind == consume.EventInherited; c.job.mixed {
		return
	}
	switch e.Kind {
	case consume.EventWatermark:
		if e.Watermark <= c.watermark {
			w.failf("%v went from watermark %d to %d", c, c.watermark, e.Watermark)
		}
		c.watermark, c.slot.watermark = e.Watermark, max(c.slot.watermark, e.Watermark)
	case consume.EventBarrier, consume.EventBarrierAborted:
		if e.Barrier <= c.barrier || e.Kind == consume.EventBarrierAborted && !c.job.skipsBarriers && !c.job.replaced {
			w.failf("%v got %+v after barrier %d", c, e, c.barrier)
		}
		c.barrier, c.slot.resolved = e.Barrier, max(c.slot.resolved, e.Barrier)
	}
	for _, p := range c.inputs() {
		if p.rerun || p.dead {
			continue
		}
		next := c.upcoming(p)
		if e.Kind == consume.EventBarrier && next.barrier < e.Barrier || e.Kind == consume.EventWatermark && !p.wasIdle && next.watermark < e.Watermark {
			w.failf("%v got %+v before record %d of %v", c, e, next.number, p)
		}
	}
}

// checkEnd is for a consumer that has been told that its input is complete.
func (c *consumer) checkEnd(w *world) {
	for _, from := range c.foreign {
		c.checkForeign(w, "an End", from)
	}
	if c.job.mixed {
		return
	}
	for _, p := range c.inputs() {
		if p.dead && p.replacement {
			continue
		}
		if s := &p.streams[c.index]; !p.ended || max(c.next[p.ordinal], s.handled) < len(s.entries) {
			w.failf("%v reached the end of its input before the end of %v", c, p)
		}
		if !c.job.replaced && c.slot.resolved < p.barrier {
			w.failf("%v ended without barrier %d", c, p.barrier)
		}
	}
	least := int64(math.MaxInt64)
	for _, p := range c.inputs() {
		least = min(least, p.watermark)
	}
	if !c.job.replaced && !c.slot.killed && c.slot.watermark < least {
		w.failf("%v ended at watermark %d, below %d", c, c.slot.watermark, least)
	}
}

// checkConfirmed is for a producer that has been told that its first n records are.
func (p *producer) checkConfirmed(w *world, n uint32) {
	for i := range p.streams {
		if s := &p.streams[i]; s.handled < len(s.entries) && s.entries[s.handled].number < n {
			w.failf("%v was told that record %d is confirmed, and consumer %d is not done with it", p, s.entries[s.handled].number, i)
		}
	}
}
