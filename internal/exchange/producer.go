package exchange

import (
	"fmt"
	"time"

	"github.com/shuffled-dev/shuffled/credit"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/batching"
	"github.com/shuffled-dev/shuffled/internal/exchange/progress"
	"github.com/shuffled-dev/shuffled/internal/exchange/route"
)

// allowance is the memory that is claimed for one producer. A replacement takes it over.
type allowance struct {
	account credit.Account
	layers  layers

	departed      bool // from an open exchange, so that only departedBytes are still claimed
	departedBytes int
}

// producer is one incarnation of a producer that sends through this daemon.
type producer struct {
	client
	run       *run
	grace     time.Duration
	source    route.Source
	allowance *allowance
	retention progress.Retention
	receipts  progress.Receipts
	told      told

	replayed uint64 // batches before this may have gone through an earlier daemon
	routed   uint64 // and batches before this have gone through this one

	empty      bool // it declared an empty CSV header, so it may send only End
	ended      bool // its End has arrived
	dismissed  bool // it has had its last word
	superseded bool
	recalledAt time.Time // the start of the last demand for which it gave back its loan

	blockedSince, blockedAt time.Time
	records                 uint64
}

// told is what the producer has been told on its present connection.
type told struct {
	released, resolved uint64
	freedSince         int // bytes
	consumersChanged   bool
}

func producerName(index int, label string) string {
	return fmt.Sprintf("producer %d (%q)", index, label)
}

func (p *producer) String() string      { return producerName(p.id.Index, p.label) }
func (p *producer) identity() *client   { return &p.client }
func (p *producer) outputs() []*channel { return p.run.channels[p.source.First:p.source.End] }

// mayHaveReached is the number of batches that consumers can have been sent, by any daemon.
func (p *producer) mayHaveReached() uint64 { return max(p.replayed, p.routed) }

func (p *producer) overrun(cost int) error {
	return frame.Errorf(frame.CodeOverrun, "a batch costs %d bytes of credit, and the producer has %d", cost, p.allowance.account.Held())
}

func (p *producer) receive(now time.Time, t frame.Type, payload []byte) error {
	account := &p.allowance.account
	switch t {
	case frame.TypeBatch:
		b, err := frame.ParseBatch(payload)
		if err != nil {
			return err
		}
		return p.receiveBatch(now, b, nil)
	case frame.TypeBacklog:
		var next, all uint64
		if err := frame.ParseNumbers(payload, &next, &all); err != nil {
			return err
		}
		if !p.run.gate.Announce(account, next, all) {
			return frame.Errorf(frame.CodeTooLarge, "no batch can cost %d bytes when the largest record is %d", next, p.run.declaration.MaxRecordBytes)
		}
		p.link.markDirty()
	case frame.TypeRelease:
		var n uint64
		if err := frame.ParseNumbers(payload, &n); err != nil {
			return err
		}
		if !p.run.gate.HandBack(account, n) {
			return frame.Errorf(frame.CodeOverrun, "the producer handed back %d bytes of credit, and has %d", n, account.Held())
		}
		p.link.markDirty()
	case frame.TypeWaiting:
		p.blocked(now)
	case frame.TypeDone:
		set, err := frame.ParseSet(payload)
		p.acknowledge(now, set)
		return err
	case frame.TypeClose:
		p.leave(now, frame.ParseError(payload))
	default:
		return unexpected(t, "producer")
	}
	return nil
}

// blockedGap is how long after a Waiting frame a producer still counts as blocked.
const blockedGap = 600 * time.Millisecond

// blocked passes a producer's Waiting on to the consumers that may be the cause.
func (p *producer) blocked(now time.Time) {
	if now.Sub(p.blockedAt) > blockedGap {
		p.blockedSince = now
	}
	p.blockedAt = now
	p.link.markDirty()
	channels, atBarrier := p.outputs(), p.receipts.AtBarrier()
	if p.run.gate.Contended() { // any of them may hold the reserve
		channels = p.run.channels
	}
	for _, c := range channels {
		if c.holder != nil && (c.fragments > 0 || atBarrier) {
			c.holder.requestConfirm(now)
		}
	}
}

func (p *producer) compose() payload {
	l, t := p.link, &p.told
	t.freedSince = 0
	if n := p.run.gate.Grant(&p.allowance.account); n > 0 {
		l.queueNumbers(frame.TypeCredit, uint64(n))
	}
	if released, resolved := p.retention.Released(), p.receipts.Resolved(); released > t.released || resolved > t.resolved {
		t.released, t.resolved = released, resolved
		l.queueNumbers(frame.TypeConfirmed, released, resolved)
	}
	if t.consumersChanged {
		t.consumersChanged = false
		l.queued = frame.Append(l.queued, frame.TypeConsumers, frame.Consumers{Present: p.run.present, Finished: p.receipts.Finished()})
	}
	return nil
}

func (p *producer) sent(time.Time) {}

func (p *producer) detach(time.Time) {
	p.run.gate.Reset(&p.allowance.account)
	p.run.offerReserve()
}

// offerReserve wakes the producers of large records that are waiting their turn.
func (r *run) offerReserve() {
	if !r.gate.Contended() {
		return
	}
	for _, p := range r.producers {
		if p.allowance.account.Starved() {
			p.link.markDirty()
		}
	}
}

// introduce tells the channel's consumer about p.
func (p *producer) introduce(c *channel, gone bool) {
	if c.holder == nil {
		return
	}
	cursor := p.receipts.Cursor(c.index)
	c.holder.introduce(c, frame.Producer{
		Position: cursor.Position, Local: true, Gone: gone, Grace: p.grace, Replayed: p.replayed, Inherited: cursor.Inherited, Label: p.label,
	})
}

// inherit notes that an earlier consumer of the channel may have seen all that p has sent.
func (p *producer) inherit(c *channel) {
	if cursor := p.receipts.Cursor(c.index); cursor != nil {
		cursor.Inherited = p.routed
	}
}

// confirm moves p's cursor for a channel on.
func (p *producer) confirm(c *channel, position frame.Position) {
	resolved, finished := p.receipts.Confirm(c.index, position)
	if resolved || finished {
		p.link.markDirty()
	}
	if finished {
		p.told.consumersChanged = true
		if !p.superseded {
			c.ends.Set(p.id.Index, true)
		}
	}
}

// freed is told of the bytes of p's batches that have left the logs. They are credit again,
// and in time the producer hears of that and of the batches.
func (p *producer) freed(bytes int) {
	r, account := p.run, &p.allowance.account
	account.Free(bytes)
	r.gate.Settle(account)
	r.offerReserve()
	if p.told.freedSince += bytes; batching.WorthTelling(p.told.freedSince, account.Used()) || p.retention.Empty() {
		p.link.markDirty()
	}
	if p.superseded {
		r.kind.holder(p.id.Index).link.markDirty() // the credit is now its successor's
	}
	if p.dismissed {
		r.changed()
	}
}

// acknowledge lets go of the consumers whose confirmation of End the producer has
// seen, and of the producer once that is all of them.
func (p *producer) acknowledge(now time.Time, consumers frame.Set) {
	for _, c := range p.outputs() {
		if consumers.Has(c.index) && p.receipts.Acknowledge(c.index) {
			p.introduce(c, false)
		}
	}
	if p.receipts.AllAcknowledged() {
		p.ended = true
		p.dismiss(now, errFinished)
	}
}

// leave handles the producer's own last word.
func (p *producer) leave(now time.Time, word *frame.Error) {
	if word.Retry {
		p.link.close(now, word)
		return
	}
	p.run.kind.lose(now, p, frame.Errorf(frame.CodeProducerLost, "%s of %s failed: %s", p, p.run, word.Message))
}

func (p *producer) expire(now time.Time) {
	switch {
	case p.receipts.AllFinished():
		p.acknowledge(now, p.receipts.Finished())
	case !p.ended: // once its End is here, its consumers do not need it
		p.run.kind.lose(now, p, frame.Errorf(frame.CodeProducerLost, "%s of %s disconnected before its end and did not return within %v", p, p.run, p.grace))
	}
}

// dismiss gives p its last word. What it has sent is still delivered.
func (p *producer) dismiss(now time.Time, word *frame.Error) {
	r := p.run
	p.dismissed = true
	r.departing = append(r.departing, p)
	r.hub.lastWords.Add(p.id.Incarnation, word)
	p.link.close(now, word)
	r.changed()
}
