package consume

import (
	"fmt"
	"slices"

	"github.com/shuffled-dev/shuffled/internal/valve"
)

// EventKind says what an Event is.
type EventKind uint8

// The kinds, which the client package documents.
const (
	EventWatermark EventKind = iota + 1
	EventIdle
	EventActive
	EventBarrier
	EventBarrierAborted
	EventProducerReplaced
	EventProducerLost
	EventInherited
)

// Event is something other than a record that the application is told, in order.
type Event struct {
	Kind      EventKind
	Watermark int64
	Barrier   uint64
	Producer  int
	Label     string
	Ended     bool
}

// maxNotices bounds the events about producers that wait for an application that is not
// reading. Producers can come and go without limit meanwhile.
const maxNotices = 1024

// tell queues an event about one producer. Beyond the limit it is only counted.
func (c *Consumer) tell(kind EventKind, p *row) {
	if c.events.Len() < maxNotices {
		c.events.Push(Event{Kind: kind, Producer: p.seen.Index, Label: p.label, Ended: kind == EventInherited && p.seen.Ended})
	} else if c.untold[kind]++; c.untold[kind] == 1 {
		c.events.Push(Event{Kind: kind, Producer: -1})
	}
	c.notify()
}

// nextEvent takes the oldest event. One that stands for several says how many.
func (c *Consumer) nextEvent() Event {
	e := c.events.Pop()
	if e.Producer < 0 {
		e.Label, c.untold[e.Kind] = fmt.Sprintf("%d more producers", c.untold[e.Kind]), 0
	}
	if e.Barrier > 0 {
		c.barriers.handed, c.holding = max(c.barriers.handed, e.Barrier), true
	}
	return e
}

// barriers tracks alignment. Nothing is buffered here: a producer sends nothing after
// a barrier until every consumer has confirmed that it resolved it.
type barriers struct {
	pending   uint64 // the highest that any input has sent
	resolved  uint64 // aligned or aborted
	handed    uint64 // and told to the application
	confirmed uint64
}

// adopt takes over what a predecessor confirmed.
func (b *barriers) adopt(id uint64) {
	b.resolved, b.handed = max(b.resolved, id), max(b.handed, id)
}

// merge brings the consumer's events up to date with p's position. It looks only at the
// position, so one event and a predecessor's whole history are the same to it.
func (c *Consumer) merge(p *row, wasEnded bool) {
	i := c.input(p)
	if i < 0 || c.inputs[i] != p {
		return
	}
	if p.seen.Ended && !wasEnded {
		c.ended++
	} else if wasEnded && !p.seen.Ended {
		c.ended--
	}
	// An ended producer holds time back no more than an idle one does.
	idle := p.seen.Idle || p.seen.Ended
	if !idle {
		c.emit(c.valve.SetIdle(i, false))
	}
	c.emit(c.valve.Watermark(i, p.seen.Watermark))
	if idle {
		c.emit(c.valve.SetIdle(i, true))
	}
	c.align(p.seen.Barrier)
}

func (c *Consumer) emit(o valve.Output) {
	if o.Advanced {
		c.events.Push(Event{Kind: EventWatermark, Watermark: o.Watermark})
	}
	if o.Idle && c.ended < len(c.inputs) {
		c.events.Push(Event{Kind: EventIdle})
	}
	if o.Active {
		c.events.Push(Event{Kind: EventActive})
	}
}

// align notes that an input has got as far as barrier id.
func (c *Consumer) align(id uint64) {
	b := &c.barriers
	if skipped := min(id, b.pending); id != b.pending && skipped > b.resolved {
		c.resolve(EventBarrierAborted, skipped)
	}
	b.pending = max(b.pending, id)
	behind := func(p *row) bool { return p == nil || p.running() && p.seen.Barrier < b.pending }
	if b.pending > b.resolved && !slices.ContainsFunc(c.inputs, behind) {
		c.resolve(EventBarrier, b.pending)
	}
}

func (c *Consumer) resolve(kind EventKind, id uint64) {
	c.barriers.resolved = id
	c.events.Push(Event{Kind: kind, Barrier: id})
}
