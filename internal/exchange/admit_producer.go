package exchange

import (
	"math"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/progress"
	"github.com/shuffled-dev/shuffled/internal/exchange/route"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func (r *run) admitProducer(now time.Time, l *Link, c client, hello wire.Hello, layerBytes int) *frame.Error {
	p := r.byIncarnation[c.id.Incarnation]
	if err := r.checkProducer(now, p, &c, hello); err != nil {
		return err
	}
	a, err := r.claimAllowance(now, p, hello, layerBytes)
	if err != nil {
		return err
	}
	if !r.declared() {
		r.declare(now, hello.Declaration, c)
	} else if rules.Completes(hello.Declaration, r.declaration) {
		r.redeclare(hello.Declaration, c)
	}
	if p == nil {
		p = r.addProducer(now, c, hello, a)
	}
	if err := r.bind(now, l, p, &a.layers, hello, layerBytes, frame.Welcome{Next: p.retention.Received()}); err != nil {
		return err
	}
	p.told = told{consumersChanged: true}
	p.acknowledge(now, hello.Finished)
	return nil
}

// checkProducer returns why the run cannot have a producer, which is p if it is known.
func (r *run) checkProducer(now time.Time, p *producer, c *client, hello wire.Hello) *frame.Error {
	name := producerName(c.id.Index, c.label)
	if by := r.declaredBy; r.declared() {
		if err := rules.Conflict(r.key.Name, r.declaration, producerName(by.id.Index, by.label), hello.Declaration, name); err != nil {
			return r.screenConflict(now, c, hello, by.born, err)
		}
	}
	if !r.declared() && r.brought.Consumers > 0 {
		if err := rules.Conflict(r.key.Name, r.brought, "the group's other daemons", hello.Declaration, name); err != nil {
			return err
		}
	}
	switch {
	case p != nil && (p.dismissed || p.id.Index != c.id.Index || c.id.Next > p.retention.Received()):
		return frame.Errorf(frame.CodeInvalid, "%s cannot resume here: it has left, or has sent batches through another daemon", name)
	case p != nil:
		return nil
	case r.hub.Draining.Load() && !hello.Resume && (!r.declared() || !r.kind.hasEnd()):
		return frame.Retryf(frame.CodeLeaving, "the daemon is shutting down and takes no new work")
	}
	if since, err := r.kind.vet(r, hello); err != nil {
		return r.screenConflict(now, c, hello, since, err)
	}
	return nil
}

// claimAllowance returns the allowance of p, which is nil for a new incarnation, and claims
// whatever memory the run needs to hold it.
func (r *run) claimAllowance(now time.Time, p *producer, hello wire.Hello, layerBytes int) (*allowance, *frame.Error) {
	shape, d := r.claim.Shape(), hello.Declaration
	if !r.declared() {
		shape.Declaration, shape.Producers, shape.Channels, shape.SlackBytes = d, d.Producers, d.Consumers, r.hub.partitionConfig(d).SlackBytes()
	} else if rules.Completes(d, r.declaration) {
		shape.Declaration = d
	}
	shape.GroupBytes = r.groupBytes(shape.Declaration)
	if p == nil {
		p = r.kind.holder(hello.Position.Index)
	}
	a := &allowance{}
	if p != nil {
		a = p.allowance
	} else if d.Producers == 0 {
		shape.Producers++
	}
	return a, r.grow(now, shape, &a.layers, layerBytes, hello.Resume || r.declaration.Producers > 0)
}

func (r *run) addProducer(now time.Time, c client, hello wire.Hello, a *allowance) *producer {
	c.id.Skip, c.id.Ended, c.id.Done = 0, false, false
	p := &producer{
		client: c, run: r, grace: hello.Grace, allowance: a, source: route.NewSource(r.declaration, c.id),
		retention: progress.NewRetention(c.id.Next), replayed: hello.Sent, empty: rules.AwaitsHeader(hello.Declaration),
	}
	// What the producer has seen confirmed, every consumer has confirmed.
	p.receipts = progress.NewReceipts(c.id, p.source.First, p.source.End)
	r.kind.join(now, p, hello)
	r.producers, r.byIncarnation[c.id.Incarnation] = append(r.producers, p), p

	for _, m := range r.members {
		m.name(p.id)
	}
	shape := r.claim.Shape()
	for _, ch := range p.outputs() {
		ch.ends.Set(c.id.Index, false)
		if report, ok := ch.ends.Report(c.id.Index); ok {
			if report.Incarnation == c.id.Incarnation {
				p.confirm(ch, report)
			}
			ch.ends.RemoveReport(c.id.Index)
			shape.Reports--
		}
		if hello.Finished.Has(ch.index) {
			p.confirm(ch, frame.Position{Next: hello.Sent, Ended: true, Watermark: math.MinInt64})
		}
		p.introduce(ch, false)
	}
	r.claim.Shrink(shape)
	return p
}
