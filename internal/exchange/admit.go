package exchange

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/selector"
)

func (x *exchange) admitProducer(now time.Time, l *Link, hello frame.Hello, layerBytes int) *frame.Error {
	id := hello.Position
	name := producerName(id.Index, hello.Label)
	if x.declared() {
		if err := rules.Conflict(x.name, x.declaration, x.declaredBy, hello.Declaration, name); err != nil {
			return err
		}
	}
	p := x.producers[id.Incarnation]
	if p != nil && (p.closed || p.id.Index != id.Index || id.Next > p.received) {
		return frame.Errorf(frame.CodeInvalid, "%s cannot resume here: it has left, or has sent batches through another daemon", name)
	}
	if p == nil {
		if err := x.checkNewProducer(hello); err != nil {
			return err
		}
	}
	s, err := x.claimSeat(p, hello, layerBytes)
	if err != nil {
		err.Retry = hello.Resume || x.routing.Producers > 0 // it has been admitted, and others may be about to finish
		return err
	}
	if !x.declared() {
		x.declare(now, name)
	}
	if p == nil {
		p = x.addProducer(now, hello, s)
	}
	p.link.close(now, errSuperseded)
	p.link, p.toldConfirmed, p.toldResolved, p.consumersChanged = l, 0, 0, true
	x.bind(l, p, hello.Grace, frame.Welcome{Next: p.received})
	p.acknowledge(now, hello.Finished)
	return nil
}

// checkNewProducer refuses an incarnation that this daemon has not met, unless its
// index is free or it supersedes whoever has it.
func (x *exchange) checkNewProducer(hello frame.Hello) *frame.Error {
	id := hello.Position
	if x.hub.Draining.Load() && !hello.Resume && (!x.declared() || x.open()) {
		return frame.Retryf(frame.CodeLeaving, "the daemon is shutting down and takes no new work")
	}
	if hello.Declaration.Producers == 0 {
		return nil
	}
	challenge := func(holder frame.Position, name string) *frame.Error {
		switch {
		case holder.Incarnation == id.Incarnation || rules.Supersedes(id, holder):
			return nil
		case rules.Supersedes(holder, id):
			return frame.Errorf(frame.CodeFenced, "this producer has been replaced by %s", name)
		}
		return rules.Rivals(x.name, id.Index, name, fmt.Sprintf("%q", hello.Label))
	}
	if old := x.byIndex[id.Index]; old != nil {
		if old.ended && rules.Supersedes(id, old.id) {
			return frame.Errorf(frame.CodeConflict, "%s of exchange %q has sent all its records, so there is nothing to replace", old, x.name)
		}
		return challenge(old.id, fmt.Sprintf("%q", old.label))
	}
	for _, c := range x.consumers {
		if holder, ok := c.reported[id.Index]; ok {
			return challenge(holder, "one that has finished")
		}
	}
	return nil
}

// claimSeat returns the seat of p, which is nil for a new incarnation, and claims
// whatever memory the exchange needs to hold it.
func (x *exchange) claimSeat(p *producer, hello frame.Hello, layerBytes int) (*seat, *frame.Error) {
	f := x.footprint
	if !x.declared() {
		f.declaration, f.seats, f.slots = hello.Declaration, hello.Declaration.Producers, hello.Declaration.Consumers
	}
	if p == nil {
		p = x.byIndex[hello.Position.Index]
	}
	s := &seat{}
	if p != nil {
		s = p.seat
	} else if hello.Declaration.Producers == 0 {
		f.seats++
	}
	f.layerBytes += max(0, layerBytes-s.layerBytes)
	if err := x.resize(f); err != nil {
		return nil, err
	}
	s.layerBytes = max(s.layerBytes, layerBytes)
	return s, nil
}

func (x *exchange) addProducer(now time.Time, hello frame.Hello, s *seat) *producer {
	id := hello.Position
	id.Skip, id.Ended, id.Done = 0, false, false
	p := &producer{
		x: x, id: id, label: hello.Label, grace: hello.Grace, seat: s,
		selector: selector.New(x.routing, id.Index, id.Incarnation),
		received: id.Next, confirmed: id.Next, replayed: hello.Sent, barrier: id.Barrier, resolved: id.Resolved,
	}
	if old := x.byIndex[id.Index]; old != nil {
		old.dismiss(now, frame.Errorf(frame.CodeFenced, "this producer has been replaced by %q", p.label))
	}
	if x.open() {
		p.grace = max(p.grace, hello.Timeout) // consumers must remember it for as long as it may replay
	} else {
		x.byIndex[id.Index] = p
	}
	x.producers[id.Incarnation] = p
	x.local = append(x.local, p)

	// What the producer has seen confirmed, every consumer has confirmed.
	first, end := x.routing.Outputs(id.Index)
	p.first, p.rows = first, make([]row, end-first)
	for i, c := range p.outputs() {
		p.rows[i].Position = id
		c.setEnded(id.Index, false)
		if reported, ok := c.reported[id.Index]; ok && reported.Incarnation == id.Incarnation {
			p.update(c, reported)
		}
		c.forget(id.Index)
		if hello.Finished.Has(c.index) {
			p.update(c, frame.Position{Next: hello.Sent, Ended: true, Watermark: math.MinInt64})
		}
		p.introduce(c, false)
	}
	return p
}

func (x *exchange) addConsumers(n int) {
	for len(x.consumers) < n {
		x.consumers = append(x.consumers, &consumer{x: x, index: len(x.consumers)})
	}
}

func (x *exchange) admitConsumer(now time.Time, l *Link, hello frame.Hello, layerBytes int) *frame.Error {
	id := hello.Position
	if x.declared() {
		if err := rules.CheckConsumer(x.name, x.declaration, id.Index); err != nil {
			return err
		}
	}
	f := x.footprint
	f.slots = max(f.slots, id.Index+1)
	f.layerBytes += layerBytes
	if id.Index < len(x.consumers) {
		c := x.consumers[id.Index]
		f.layerBytes -= min(layerBytes, c.layerBytes)
		if c.left && c.holder.Incarnation != id.Incarnation { // or it would report success with no records
			return frame.Retryf(frame.CodeConflict, "%s has finished, and the rest of that run of exchange %q has not: waiting for the name to be free", c, x.name)
		}
		// Of two incarnations the later wins. Clocks differ, so a new one may also take
		// a slot whose holder is away.
		if c.holder.Incarnation != id.Incarnation && c.holder.Incarnation != 0 && id.Started < c.holder.Started && (hello.Resume || c.link != nil) {
			return frame.Errorf(frame.CodeFenced, "%s of exchange %q started later and has taken this consumer's place", c, x.name)
		}
	}
	if err := x.resize(f); err != nil {
		err.Retry = hello.Resume || x.declared()
		return err
	}
	x.addConsumers(id.Index + 1)
	c := x.consumers[id.Index]
	if c.holder.Incarnation != id.Incarnation && c.holder.Incarnation != 0 {
		c.fence(now, hello.Label)
	}
	c.link.close(now, errSuperseded)
	c.holder, c.label, c.layerBytes = id, hello.Label, max(c.layerBytes, layerBytes)
	c.attach(now, l)
	x.bind(l, c, hello.Grace, frame.Welcome{Replaced: c.replaced})
	c.brief()
	return nil
}

// fence shuts the slot's holder out for good. Whatever is here unconfirmed, it may
// have seen.
func (c *consumer) fence(now time.Time, successor string) {
	word := frame.Errorf(frame.CodeFenced, "%q has taken this consumer's place at index %d of exchange %q", successor, c.index, c.x.name)
	c.x.hub.graves.bury(c.holder.Incarnation, word)
	c.link.close(now, word)
	c.replaced = true
	for _, p := range c.x.local {
		if r := p.row(c.index); r != nil {
			r.inherited = p.received
		}
	}
}

// brief tells a consumer that has just connected all that the daemon knows.
func (c *consumer) brief() {
	if c.x.declared() {
		send(c.link, frame.TypeDeclaration, c.x.declaration)
	}
	for _, index := range slices.Sorted(maps.Keys(c.reported)) {
		send(c.link, frame.TypeProducer, frame.Producer{Position: c.reported[index]})
	}
	for _, p := range c.x.local {
		if p.row(c.index) != nil {
			p.introduce(c, false)
		}
	}
}
