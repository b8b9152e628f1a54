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
	EventAssigned
	EventRevoked
	EventLost
	EventStateNotTaken
)

// Event is something other than a record that the application is told, in order.
type Event struct {
	Kind      EventKind
	Watermark int64
	Barrier   uint64
	Producer  int
	Label     string
	Ended     bool

	Partition int
	Epoch     uint64
	Origin    Origin
	State     []byte

	channel *channel // nil if it stands for several events, or outlives its channel
}

// Origin says how a partition came to a member.
type Origin uint8

// The origins, which the client package documents.
const (
	OriginNew Origin = iota + 1
	OriginHandover
	OriginOrphaned
)

func (ch *channel) push(e Event) {
	e.Partition, e.Epoch, e.channel = ch.partition, ch.epoch, ch
	ch.c.events.Push(e)
}

// maxNotices bounds the events about producers that wait for an application that is not
// reading. Producers can come and go without limit meanwhile.
const maxNotices = 1024

// tell queues an event about one producer. Beyond the limit it is only counted.
func (ch *channel) tell(kind EventKind, p *row) {
	if ch.c.events.Len() < maxNotices {
		ch.push(Event{Kind: kind, Producer: p.seen.Index, Label: p.label, Ended: kind == EventInherited && p.seen.Ended})
	} else if ch.c.untold[kind]++; ch.c.untold[kind] == 1 {
		ch.c.events.Push(Event{Kind: kind, Producer: -1})
	}
	ch.c.notify()
}

// nextEvent takes the oldest event, and reports whether it is still one for the application.
// One that stands for several says how many.
func (c *Consumer) nextEvent() (Event, bool) {
	e := c.events.Pop()
	switch ch := e.channel; {
	case e.Kind >= EventAssigned:
		return e, c.group.hand(e)
	case e.Producer < 0:
		e.Label, c.untold[e.Kind] = fmt.Sprintf("%d more producers", c.untold[e.Kind]), 0
	case ch.over || c.group.leaving(): // the next owner works it out again
		return e, false
	case e.Kind == EventWatermark:
		isNew := e.Watermark > ch.watermark
		ch.watermark = max(ch.watermark, e.Watermark)
		return e, isNew
	case e.Barrier > 0:
		if e.Barrier <= ch.barriers.restored {
			return e, false
		}
		ch.adoptBarrier(e.Barrier)
		c.holding = true
	}
	return e, true
}

// barriers tracks alignment. Nothing is buffered here: a producer sends nothing after
// a barrier until every consumer has confirmed that it resolved it.
type barriers struct {
	pending   uint64 // the highest that any input has sent
	resolved  uint64 // aligned or aborted
	handed    uint64 // and told to the application
	confirmed uint64
	restored  uint64 // told before a checkpoint
}

// adoptBarrier notes that the application has been told of one, here or in a predecessor.
func (ch *channel) adoptBarrier(id uint64) {
	b := &ch.barriers
	if id > b.handed && b.handed == b.confirmed {
		ch.c.atBarrier = append(ch.c.atBarrier, ch)
	}
	b.resolved, b.handed = max(b.resolved, id), max(b.handed, id)
}

// merge brings the consumer's events up to date with p's position. It looks only at the
// position, so one event and a predecessor's whole history are the same to it.
func (ch *channel) merge(p *row, wasEnded bool) {
	i := ch.input(p)
	if i < 0 || ch.inputs[i] != p {
		return
	}
	if p.seen.Ended && !wasEnded {
		ch.ended++
	} else if wasEnded && !p.seen.Ended {
		ch.ended--
	}
	// An ended producer holds time back no more than an idle one does.
	idle := p.seen.Idle || p.seen.Ended
	if !idle {
		ch.emit(ch.valve.SetIdle(i, false))
	}
	ch.emit(ch.valve.Watermark(i, p.seen.Watermark))
	if idle {
		ch.emit(ch.valve.SetIdle(i, true))
	}
	if ch.align(p.seen.Barrier); ch.allEnded() {
		ch.c.group.watch(ch)
	}
}

func (ch *channel) emit(o valve.Output) {
	if o.Advanced {
		ch.push(Event{Kind: EventWatermark, Watermark: o.Watermark})
	}
	if o.Idle && ch.ended < len(ch.inputs) {
		ch.push(Event{Kind: EventIdle})
	}
	if o.Active {
		ch.push(Event{Kind: EventActive})
	}
}

// align notes that an input has got as far as barrier id.
func (ch *channel) align(id uint64) {
	b := &ch.barriers
	if skipped := min(id, b.pending); id != b.pending && skipped > b.resolved {
		ch.resolve(EventBarrierAborted, skipped)
	}
	b.pending = max(b.pending, id)
	behind := func(p *row) bool { return p == nil || p.running() && p.seen.Barrier < b.pending }
	if b.pending > b.resolved && !slices.ContainsFunc(ch.inputs, behind) {
		ch.resolve(EventBarrier, b.pending)
	}
}

func (ch *channel) resolve(kind EventKind, id uint64) {
	ch.barriers.resolved = id
	ch.push(Event{Kind: kind, Barrier: id})
}
