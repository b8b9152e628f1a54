package consume

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/checkpoint"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// ErrStateNotTaken means that a member has left, and nobody is known to have some of its state.
var ErrStateNotTaken = errors.New("state not taken")

// tenure is a member's right to a channel.
type tenure struct {
	epoch uint64
	since uint64 // the first epoch of the line of clean handovers that led to this one
	stage stage
}

type stage uint8

const (
	active   stage = iota
	settled        // the coordinator has been told that its input has ended
	revoking       // the application is about to hear Revoked, or is handling it
)

// obey carries out the coordinator's order.
func (g *membership) obey(now time.Time, n wire.Note) error {
	ch, kept := g.held[n.Partition], g.parcels[n.Partition]
	if g.c.gate == nil || n.Partition >= g.c.declaration.Consumers {
		return frame.Errorf(frame.CodeMalformed, "the coordinator gave an order about partition %d, which the exchange does not have", n.Partition)
	}
	switch n.Kind {
	case wire.OrderStart, wire.OrderAdopt, wire.OrderResume:
		return g.take(now, n)
	case wire.OrderRevoke:
		if ch != nil && ch.epoch == n.Epoch {
			g.revoke(ch)
		}
	case wire.OrderFetch:
		if kept != nil && kept.epoch == n.Epoch {
			g.sendChunk(now, kept, n.Value)
		}
	case wire.OrderForget, wire.OrderDrop:
		if ch != nil && ch.epoch == n.Epoch {
			g.lose(ch, 0)
			return nil
		}
		if kept != nil && kept.epoch == n.Epoch {
			g.dropParcel(kept, n.Kind == wire.OrderForget)
		}
		delete(g.arriving, n.Partition)
		send(g, wire.TypeHolding, wire.Note{Partition: n.Partition, Epoch: n.Epoch})
	default:
		return frame.Errorf(frame.CodeMalformed, "the coordinator gave an order of kind %d", n.Kind)
	}
	return nil
}

// take starts a partition. It is claimed at once, so that its producers do not take an
// application that is busy for one that is gone.
func (g *membership) take(now time.Time, n wire.Note) error {
	c, kept := g.c, g.parcels[n.Partition]
	if old := g.held[n.Partition]; old != nil {
		g.lose(old, 0)
	}
	resumes := n.Kind == wire.OrderResume && kept != nil && kept.epoch == n.Value
	if kept != nil {
		g.dropParcel(kept, resumes)
	}
	ch := c.addChannel(now, n.Partition)
	ch.partition, ch.tenure, g.held[n.Partition] = n.Partition, tenure{epoch: n.Epoch, since: n.Epoch}, ch
	event := Event{Kind: EventAssigned, Origin: OriginOrphaned, Watermark: math.MinInt64}
	var token checkpoint.Token
	switch {
	case resumes:
		p, err := checkpoint.DecodeParcel(kept.bytes)
		if err == nil {
			token, err = checkpoint.Decode(p.Token, c.greeting.Exchange, c.greeting.Run, n.Partition)
		}
		if err != nil {
			return frame.Errorf(frame.CodeMalformed, "partition %d was handed over in a form that this client cannot read: %v", n.Partition, err)
		}
		if ch.since, event.Origin, event.State, event.Watermark = p.Since, OriginHandover, p.State, token.Watermark; p.Doubt {
			ch.doubt(now)
		}
	case n.Kind == wire.OrderStart:
		event.Origin = OriginNew
	case n.Value != 0:
		ch.doubt(now) // its owner and the coordinator were lost together
	}
	ch.push(event)
	for _, s := range c.sources {
		s.claim(ch)
		s.Wake()
	}
	err := ch.wire(now)
	if err == nil && resumes {
		err = ch.load(now, token, true)
	}
	for _, s := range c.sources {
		if s.finished {
			ch.finishedAccordingTo(s)
			g.watch(ch)
		}
	}
	if g.leaving() {
		g.revoke(ch)
	}
	c.notify()
	return err
}

func (g *membership) revoke(ch *channel) {
	if ch.stage != revoking {
		ch.stage = revoking
		ch.push(Event{Kind: EventRevoked})
		g.c.notify()
	}
}

// hand reports whether an event about ownership is still one for the application.
func (g *membership) hand(e Event) bool {
	switch {
	case e.Kind == EventAssigned:
		g.owned[e.Partition] = e.channel
	case e.Kind == EventRevoked && e.channel.over, e.Kind == EventLost && g.owned[e.Partition] != e.channel:
		return false
	case e.Kind == EventLost:
		delete(g.owned, e.Partition)
	}
	g.event = e
	return true
}

func (g *membership) handling(kind EventKind, partition int) bool {
	return g != nil && g.event.Kind == kind && g.event.Partition == partition
}

// HandOver gives the state that is to go with the partition whose Revoked the application is
// handling. It must not change until the next call of Advance or Leave.
func (c *Consumer) HandOver(partition int, state []byte) error {
	switch g := c.group; {
	case !g.handling(EventRevoked, partition):
		return frame.Errorf(frame.CodeInvalid, "the state of partition %d can be handed over only while its EventRevoked is being handled", partition)
	case len(state) > g.MaxStateBytes:
		return stateTooLarge(partition, len(state), g.MaxStateBytes)
	}
	c.group.state = state
	return nil
}

func stateTooLarge(partition, bytes, limit int) error {
	return frame.Errorf(frame.CodeTooLarge, "the state of partition %d has %d bytes, limit %d: raise MaxStateBytes for all members, or use more partitions", partition, bytes, limit)
}

// finishEvent is called when the application has returned from the last event. If that was Revoked,
// the partition stops here.
func (g *membership) finishEvent() {
	if g == nil || g.event.Kind == 0 {
		return
	}
	e, state := g.event, g.state
	g.event, g.state = Event{}, nil
	if e.Kind != EventRevoked || g.c.err != nil {
		return
	}
	ch := e.channel
	delete(g.owned, ch.index)
	if ch.over {
		g.notTaken(ch.index, ch.epoch, state)
		return
	}
	if state != nil { // it accounts for every record that was handed out
		ch.commitBarrier(ch.barriers.handed)
		for _, p := range ch.known {
			g.c.commitRow(p, 0)
		}
	}
	p := ch.pack(state)
	g.release(ch, len(ch.dormant) == 0 && !slices.ContainsFunc(ch.known, (*row).mayRepeat))
	g.keep(p)
}

// release ends the member's hold on a channel, at every daemon.
func (g *membership) release(ch *channel, clean bool) {
	c, yield := g.c, wire.Note{Partition: ch.index, Epoch: ch.epoch}
	if clean {
		yield.Kind = wire.YieldClean
	}
	for _, s := range c.sources {
		s.reportAll()
		session.Queue(&s.Link, wire.TypeYield, yield)
		s.Wake()
		delete(s.grants, ch.index)
	}
	ch.over, c.channels = true, slices.DeleteFunc(c.channels, func(o *channel) bool { return o == ch })
	delete(g.held, ch.index)
}

// lose gives a partition up with no handover. Highest is an epoch that a daemon knows, or 0.
func (g *membership) lose(ch *channel, highest uint64) {
	g.release(ch, false)
	ch.push(Event{Kind: EventLost})
	send(g, wire.TypeHolding, wire.Note{Partition: ch.index, Epoch: ch.epoch, Value: highest})
	g.c.notify()
}

// Forfeit gives up a partition at once, and confirms no more of it. Only the application's
// goroutine may call it.
func (c *Consumer) Forfeit(partition int) {
	if c.group == nil || c.group.owned[partition] == nil {
		return
	}
	ch := c.group.owned[partition]
	if !ch.over {
		c.group.lose(ch, 0)
	}
	if r := &c.reading; r.left > 0 && r.from.channel == ch {
		ch.marks.handed -= uint64(r.left)
		r.from.seen = c.positionBefore(r.from, r.left)
		r.drop()
	}
}

// Asked notes that the application is done with all that it was handed, though it takes no more.
// Only the application's goroutine may call it.
func (c *Consumer) Asked() {
	c.reading.unfinished.Store(0)
	c.settle(c.reading.left)
}

// Leave hands a member's partitions over. It returns the events that the application must handle
// first, ErrEmpty while it waits, and the zero Event when Close may follow. For any other consumer,
// that is at once. Only the application's goroutine may call it.
func (c *Consumer) Leave(now time.Time) (Event, error) {
	g := c.group
	if g == nil || c.toldEnd && !g.leaving() {
		return Event{}, nil
	}
	if g.event.Kind == EventRevoked { // nobody could take that parcel while the application had yet to fill it
		g.moved(now)
	}
	if g.finishEvent(); !g.leaving() {
		g.beginLeave(now)
	}
	for c.err == nil {
		switch {
		case c.events.Len() > 0:
			if e, ok := c.nextEvent(); ok {
				return e, nil
			}
		case len(g.parcels) > 0 && now.Sub(g.leaveAt) <= c.greeting.Grace:
			return Event{}, ErrEmpty
		case len(g.parcels) > 0:
			g.dropParcels()
		default:
			c.Close(now) // at once, or it might accept a parcel that it will not pass on
			return Event{}, g.untakenErr()
		}
	}
	return Event{}, c.err
}

func (g *membership) untakenErr() error {
	if slices.Sort(g.untaken); len(g.untaken) == 0 {
		return nil
	}
	return fmt.Errorf("%w: no other member of %s is known to have the state of %s: start the next member before the last one leaves, or save the state on EventStateNotTaken",
		ErrStateNotTaken, g.c.title(), session.List("partition", g.untaken))
}

// moved starts Leave's wait afresh, unless it has been told to stop waiting.
func (g *membership) moved(now time.Time) {
	if !g.leaveAt.IsZero() {
		g.leaveAt = now
	}
}

// StopWaiting has Leave give up on the members that were to take its partitions.
func (c *Consumer) StopWaiting() { c.group.leaveAt = time.Time{} }

func (g *membership) beginLeave(now time.Time) {
	c := g.c
	if r := &c.reading; r.left > 0 { // seen is now what was handed out, since no more will be
		p, left := r.from, r.left
		c.stopReading()
		p.seen = c.positionBefore(p, left)
		p.seen.Merge(p.confirmed)
		p.channel.marks.handed = max(p.channel.marks.handed-uint64(left), p.channel.marks.confirmed)
	}
	c.stopReading()
	g.phase, g.leaveAt = g.phase|wire.PhaseLeaving, now
	g.tellPhase()
	for _, index := range slices.Sorted(maps.Keys(g.held)) {
		g.revoke(g.held[index])
	}
}
