package exchange

import (
	"fmt"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// kind is all that differs between the kinds of exchange. A run counts as counted until it
// is declared.
type kind interface {
	// hasEnd reports whether the run's input ends. Only such a run carries events, keeps
	// reports, and can be taken for the rerun of another.
	hasEnd() bool
	// inputs returns the producer indexes whose Ends complete a channel.
	inputs(r *run, channel int) (first, end int)
	// holder returns the producer of this daemon that has an index to itself, or nil.
	holder(index int) *producer
	// vet refuses a producer that this daemon has not met, because of another that started
	// at the time returned.
	vet(r *run, hello wire.Hello) (time.Time, *frame.Error)
	// join adds a producer.
	join(now time.Time, p *producer, hello wire.Hello)
	// lose gives up on a producer.
	lose(now time.Time, p *producer, why *frame.Error)
	// depart frees what it can of a producer that has had its last word, and reports
	// whether there will be no more to free.
	depart(p *producer) bool
}

// counted is an exchange with a declared number of producers. Each index belongs to one
// incarnation, and losing any fails the run.
type counted struct{ byIndex map[int]*producer }

func (*counted) hasEnd() bool { return true }

func (*counted) inputs(r *run, channel int) (first, end int) { return r.routing.Inputs(channel) }

func (k *counted) holder(index int) *producer { return k.byIndex[index] }

func (k *counted) vet(r *run, hello wire.Hello) (time.Time, *frame.Error) {
	id := hello.Position
	challenge := func(holder frame.Position, name string) *frame.Error {
		switch {
		case holder.Incarnation == id.Incarnation || rules.Supersedes(id, holder):
			return nil
		case rules.Supersedes(holder, id):
			return frame.Errorf(frame.CodeFenced, "this producer has been replaced by %s", name)
		}
		return rules.Rivals(r.key.Name, id.Index, name, fmt.Sprintf("%q", hello.Label))
	}
	if old := k.holder(id.Index); old != nil {
		if old.ended && rules.Supersedes(id, old.id) {
			return old.born, frame.Errorf(frame.CodeConflict, "%s of %s has sent all its records, so there is nothing to replace", old, r)
		}
		return old.born, challenge(old.id, fmt.Sprintf("%q", old.label))
	}
	for _, c := range r.channels {
		if holder, ok := c.ends.Report(id.Index); ok && hello.Declaration.Producers > 0 {
			return c.reportedSince, challenge(holder, "one that has finished")
		}
	}
	return time.Time{}, nil
}

func (k *counted) join(now time.Time, p *producer, _ wire.Hello) {
	if old := k.holder(p.id.Index); old != nil {
		old.superseded = true
		old.dismiss(now, frame.Errorf(frame.CodeFenced, "this producer has been replaced by %q", p.label))
	}
	if k.byIndex == nil {
		k.byIndex = map[int]*producer{}
	}
	k.byIndex[p.id.Index] = p
}

func (*counted) lose(_ time.Time, p *producer, why *frame.Error) { p.run.fail(why, &p.client) }

// depart keeps a producer that has finished, since its End must be remembered.
func (*counted) depart(p *producer) bool {
	if p.superseded && p.retention.Empty() {
		p.run.forget(p)
	}
	return p.retention.Empty()
}

// open is an exchange whose producers come and go. An index is only a tag, and each
// incarnation claims its own memory.
type open struct{}

func (open) hasEnd() bool                                   { return false }
func (open) inputs(*run, int) (first, end int)              { return 0, 0 }
func (open) holder(int) *producer                           { return nil }
func (open) vet(*run, wire.Hello) (time.Time, *frame.Error) { return time.Time{}, nil }

func (open) join(_ time.Time, p *producer, hello wire.Hello) {
	p.grace = max(p.grace, hello.Timeout) // consumers must remember it for as long as it may replay
}

func (open) lose(now time.Time, p *producer, why *frame.Error) {
	p.run.log(p.run.hub.Log.Warn()).Err(why).Msg("producer lost")
	p.dismiss(now, why)
}

// depart shrinks the producer's claim to its undelivered records, and then to nothing.
func (open) depart(p *producer) bool {
	r, a := p.run, p.allowance
	shape := r.claim.Shape()
	if !a.departed {
		a.departed = true
		shape.Producers, shape.Departed, shape.LayerBytes = shape.Producers-1, shape.Departed+1, shape.LayerBytes-a.layers.claimed
	}
	exclusive, _ := rules.ProducerCredit(r.declaration)
	left := min(exclusive, a.account.Used()) // any more than that is borrowed
	shape.DepartedBytes, a.departedBytes = shape.DepartedBytes+left-a.departedBytes, left
	if p.retention.Empty() {
		shape.Departed--
		r.forget(p)
		for _, c := range p.outputs() {
			p.introduce(c, true)
		}
	}
	r.claim.Shrink(shape)
	return p.retention.Empty()
}
