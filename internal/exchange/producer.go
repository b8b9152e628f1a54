package exchange

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/credit"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/ring"
	"github.com/shuffled-dev/shuffled/selector"
	"github.com/shuffled-dev/shuffled/subpartition"
)

// seat is the memory reserved for one producer. A replacement takes it over.
type seat struct {
	account    credit.Account
	layerBytes int
}

// row is how far one consumer has confirmed one producer.
type row struct {
	frame.Position
	inherited uint64 // batches before this may have gone to an earlier consumer
}

// batch is a batch that is in the logs.
type batch struct {
	runs  int32         // not yet confirmed
	bytes int32         // of credit that it holds
	at    time.Duration // when it arrived, from the exchange's creation
}

// producer is one incarnation of a producer that sends through this daemon.
type producer struct {
	x        *exchange
	id       frame.Position
	label    string
	grace    time.Duration
	seat     *seat
	selector selector.Selector
	link     *Link

	first int   // the first consumer wired to it
	rows  []row // one per consumer wired to it

	received  uint64 // batches
	confirmed uint64
	replayed  uint64
	inflight  ring.Queue[batch] // from confirmed to received
	barrier   uint64            // the last one received
	resolved  uint64            // the last one that all its consumers have resolved

	ended      bool      // its End has arrived
	finished   frame.Set // consumers that have confirmed its End
	finishedBy int
	known      frame.Set // those of them that the producer knows about
	knownOf    int
	closed     bool // it has had its last word
	superseded bool

	toldConfirmed, toldResolved uint64
	freed                       int // bytes confirmed since it was last told
	consumersChanged            bool

	awaySince, blockedSince, blockedAt time.Time
	records, bytes                     uint64
}

func producerName(index int, label string) string {
	return fmt.Sprintf("producer %d (%q)", index, label)
}

func (p *producer) String() string { return producerName(p.id.Index, p.label) }

func (p *producer) outputs() []*consumer { return p.x.consumers[p.first : p.first+len(p.rows)] }

// row returns nil for a consumer that is not wired to p.
func (p *producer) row(consumer int) *row {
	if i := consumer - p.first; i >= 0 && i < len(p.rows) {
		return &p.rows[i]
	}
	return nil
}

func (p *producer) overrun(cost int) error {
	return frame.Errorf(frame.CodeOverrun, "a batch costs %d bytes of credit, and the producer has %d", cost, p.seat.account.Held())
}

func (p *producer) receive(now time.Time, t frame.Type, payload []byte) error {
	account := &p.seat.account
	switch t {
	case frame.TypeBatch:
		return p.receiveBatch(now, payload)
	case frame.TypeBacklog:
		var next, all uint64
		if err := frame.ParseNumbers(payload, &next, &all); err != nil {
			return err
		}
		if !p.x.gate.Announce(account, next, all) {
			return frame.Errorf(frame.CodeTooLarge, "no batch can cost %d bytes when the largest record is %d", next, p.x.declaration.MaxRecordBytes)
		}
		p.link.touch()
	case frame.TypeRelease:
		var n uint64
		if err := frame.ParseNumbers(payload, &n); err != nil {
			return err
		}
		if !p.x.gate.HandBack(account, n) {
			return frame.Errorf(frame.CodeOverrun, "the producer handed back %d bytes of credit, and has %d", n, account.Held())
		}
		p.link.touch()
	case frame.TypeWaiting:
		p.waiting(now)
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

const (
	// blockedGap is how long after a Waiting frame a producer still counts as blocked.
	blockedGap = 600 * time.Millisecond
	// pressGap is how often a consumer that does not confirm is told again.
	pressGap = 200 * time.Millisecond
)

// waiting passes a blocked producer's plea on to the consumers that confirm by hand.
func (p *producer) waiting(now time.Time) {
	if now.Sub(p.blockedAt) > blockedGap {
		p.blockedSince = now
	}
	p.blockedAt = now
	p.link.touch()
	consumers := p.outputs()
	if p.x.gate.Contended() { // any of them may hold the reserve
		consumers = p.x.consumers
	}
	for _, c := range consumers {
		holds := c.unconfirmedRuns > 0 || p.resolved < p.barrier
		if c.link != nil && c.link.manual && holds && now.Sub(c.pressedAt) >= pressGap {
			c.pressed, c.pressedAt = true, now
			c.link.touch()
		}
	}
}

func (p *producer) compose() (*subpartition.View, int) {
	l := p.link
	p.freed = 0
	if n := p.x.gate.Grant(&p.seat.account); n > 0 {
		l.sendNumbers(frame.TypeCredit, uint64(n))
	}
	if p.resolved < p.barrier {
		resolved := uint64(math.MaxUint64)
		for i := range p.rows {
			resolved = min(resolved, p.rows[i].Resolved)
		}
		p.resolved = max(p.resolved, resolved)
	}
	if p.confirmed > p.toldConfirmed || p.resolved > p.toldResolved {
		p.toldConfirmed, p.toldResolved = p.confirmed, p.resolved
		l.sendNumbers(frame.TypeConfirmed, p.confirmed, p.resolved)
	}
	if p.consumersChanged {
		p.consumersChanged = false
		l.queued = frame.Append(l.queued, frame.TypeConsumers, frame.Consumers{Present: p.x.present, Finished: p.finished})
	}
	return nil, 0
}

func (p *producer) sent(time.Time) {}

func (p *producer) detach(now time.Time) {
	p.link, p.awaySince = nil, now
	p.x.gate.Reset(&p.seat.account)
	p.x.offerReserve()
}

// offerReserve wakes the producers of large records that are waiting their turn.
func (x *exchange) offerReserve() {
	if !x.gate.Contended() {
		return
	}
	for _, p := range x.local {
		if p.seat.account.Starved() {
			p.link.touch()
		}
	}
}

// introduce tells c about p.
func (p *producer) introduce(c *consumer, gone bool) {
	r := p.row(c.index)
	send(c.link, frame.TypeProducer, frame.Producer{
		Position: r.Position, Local: true, Gone: gone, Grace: p.grace, Replayed: p.replayed, Inherited: r.inherited, Label: p.label,
	})
}

// acknowledge lets go of the consumers whose confirmation of End the producer has
// seen, and of the producer once that is all of them.
func (p *producer) acknowledge(now time.Time, consumers frame.Set) {
	if len(consumers) == 0 {
		return
	}
	for i, c := range p.outputs() {
		if r := &p.rows[i]; consumers.Has(c.index) && r.Ended && p.known.Put(c.index, true) {
			p.knownOf++
			r.Done = true
			p.introduce(c, false)
		}
	}
	if p.knownOf == len(p.rows) {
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
	p.lose(now, frame.Errorf(frame.CodeProducerLost, "%s of exchange %q failed: %s", p, p.x.name, word.Message))
}

func (p *producer) expire(now time.Time) {
	switch {
	case p.finishedBy == len(p.rows):
		p.acknowledge(now, p.finished)
	case !p.ended: // once its End is here, its consumers do not need it
		p.lose(now, frame.Errorf(frame.CodeProducerLost, "%s of exchange %q disconnected before its end and did not return within %v", p, p.x.name, p.grace))
	}
}

// lose gives up on p. An open exchange carries on without it.
func (p *producer) lose(now time.Time, why *frame.Error) {
	if !p.x.open() {
		p.x.fail(now, why)
		return
	}
	p.x.hub.Log.Warn().Str("exchange", p.x.name).Err(why).Msg("producer lost")
	p.dismiss(now, why)
}

// dismiss gives p its last word. What it has sent is still delivered.
func (p *producer) dismiss(now time.Time, word *frame.Error) {
	p.closed, p.superseded = true, word.Code == frame.CodeFenced
	p.x.hub.graves.bury(p.id.Incarnation, word)
	p.link.close(now, word)
	p.retire(now)
}

// retire forgets p once it is closed and drained, unless its End must be remembered.
func (p *producer) retire(now time.Time) {
	x := p.x
	if x.over || !p.closed || p.inflight.Len() > 0 {
		return
	}
	if x.open() || p.superseded {
		delete(x.producers, p.id.Incarnation)
		x.local = slices.DeleteFunc(x.local, func(q *producer) bool { return q == p })
	}
	if x.open() {
		for _, c := range p.outputs() {
			p.introduce(c, true)
		}
		f := x.footprint
		f.seats--
		f.layerBytes -= p.seat.layerBytes
		_ = x.resize(f) // shrinking cannot fail
	}
	x.reap(now)
}
