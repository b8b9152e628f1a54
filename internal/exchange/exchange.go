package exchange

import (
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/credit"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/memseg"
	"github.com/shuffled-dev/shuffled/selector"
	"github.com/shuffled-dev/shuffled/subpartition"
)

// failureMemory is how long a failed exchange keeps telling clients that start late.
const failureMemory = 10 * time.Second

// exchange is one named edge, as far as it passes through this daemon. It exists from
// its first client's Hello, and has buffers from its first producer's.
type exchange struct {
	footprint
	hub       *Hub
	name      string
	pool      *memseg.LocalPool
	createdAt time.Time

	declaredBy string
	routing    selector.Config
	partition  *subpartition.Partition
	gate       *credit.Gate
	hold       hold
	usesEvents bool
	hotKeys    *hotKeys

	producers map[uint64]*producer // by incarnation
	local     []*producer          // the same, in a repeatable order
	byIndex   map[int]*producer    // the holder of each index, unless the exchange is open
	consumers []*consumer          // by index
	present   frame.Set            // consumers that are connected
	finished  int                  // consumers that have confirmed the End of all their producers

	attached      int           // links
	quietSince    time.Time     // when a link last ended
	grace         time.Duration // the longest that any client has asked for
	admitting     bool
	over          bool
	failure       *frame.Error
	toldProducers frame.Set // of the failure

	records, bytes uint64
}

func (x *exchange) declared() bool { return x.partition != nil }
func (x *exchange) open() bool     { return x.declared() && x.routing.Producers == 0 }

// links yields every connection. The body may close them.
func (x *exchange) links(yield func(*Link) bool) {
	for _, p := range slices.Clone(x.local) {
		if p.link != nil && !yield(p.link) {
			return
		}
	}
	for _, c := range x.consumers {
		if c.link != nil && !yield(c.link) {
			return
		}
	}
}

func (x *exchange) admit(now time.Time, l *Link, hello frame.Hello, layerBytes int) *frame.Error {
	if x.usesEvents && l.features&frame.FeatureEvents == 0 {
		return x.eventsRefusal()
	}
	x.admitting = true // closing a displaced link must not free the exchange
	defer func() { x.admitting = false }()
	if hello.Consumer {
		return x.admitConsumer(now, l, hello, layerBytes)
	}
	return x.admitProducer(now, l, hello, layerBytes)
}

// bind makes l the link of p, and welcomes it.
func (x *exchange) bind(l *Link, p party, grace time.Duration, w frame.Welcome) {
	l.x, l.party = x, p
	x.attached++
	x.grace = max(x.grace, grace)
	w.Features, w.Daemon = l.features, x.hub.ID
	send(l, frame.TypeWelcome, w)
}

var errSuperseded = frame.Retryf(frame.CodeFenced, "the same client has connected again")

func (x *exchange) eventsRefusal() *frame.Error {
	return frame.Errorf(frame.CodeUnsupported, "exchange %q carries watermarks or barriers, and this client did not offer the events feature: use a client that has it", x.name)
}

// useEvents turns away the clients that cannot take part in watermarks and barriers.
func (x *exchange) useEvents(now time.Time) {
	if x.usesEvents {
		return
	}
	x.usesEvents = true
	for l := range x.links {
		if l.features&frame.FeatureEvents == 0 {
			l.fail(now, x.eventsRefusal())
		}
	}
}

// declare builds the buffers that resize has claimed, and tells waiting consumers.
func (x *exchange) declare(now time.Time, by string) {
	d := x.declaration
	x.declaredBy, x.routing, x.byIndex = by, rules.Routing(d), map[int]*producer{}
	x.partition = subpartition.New(x.hub.partitionConfig(d), x.pool)
	exclusive, largest := rules.ProducerCredit(d)
	x.gate = credit.NewGate(x.pool, exclusive, largest)
	if x.hub.SampleKeys {
		x.hotKeys = &hotKeys{}
	}
	x.addConsumers(d.Consumers)
	for _, c := range x.consumers[d.Consumers:] {
		c.link.close(now, rules.CheckConsumer(x.name, d, c.index))
	}
	x.consumers = x.consumers[:d.Consumers]
	for _, c := range x.consumers {
		c.view = &x.partition.Views[c.index]
		send(c.link, frame.TypeDeclaration, d)
		for index := range c.reported {
			c.setEnded(index, true)
		}
	}
	x.hub.totals.Declared++
	x.hub.Log.Info().Str("exchange", x.name).Stringer("partitioner", x.routing.Partitioner).
		Int("producers", d.Producers).Int("consumers", d.Consumers).Msg("exchange declared")
}

// working reports whether a producer of this daemon has yet to finish.
func (x *exchange) working() bool {
	return x.failure == nil && slices.ContainsFunc(x.local, func(p *producer) bool { return !p.closed || p.inflight.Len() > 0 })
}

// reap frees the exchange if it is complete, or if it holds nothing worth keeping.
func (x *exchange) reap(now time.Time) {
	switch {
	case x.over || x.admitting:
	case x.declared() && x.finished == len(x.consumers) && !x.working() && !slices.ContainsFunc(x.consumers, (*consumer).lingering):
		x.hub.Log.Info().Str("exchange", x.name).Uint64("records", x.records).Msg("exchange finished")
		x.dismiss(now, errFinished)
		x.hub.remove(x)
	case x.attached == 0 && len(x.local) == 0 && x.reported == 0:
		x.hub.remove(x)
	}
}

// expire gives up on clients that have stayed away for too long.
func (x *exchange) expire(now time.Time) {
	if x.failure != nil && now.Sub(x.quietSince) > failureMemory {
		x.hub.remove(x)
	}
	for _, p := range slices.Clone(x.local) {
		if !x.over && p.link == nil && !p.closed && now.Sub(p.awaySince) > p.grace {
			p.expire(now)
		}
	}
	if x.over || x.attached > 0 || now.Sub(x.quietSince) <= x.grace {
		return
	}
	if n := x.undelivered(); n > 0 {
		x.fail(now, frame.Errorf(frame.CodeConsumerLost, "exchange %q was dropped with %d records unconfirmed: no client was connected for %v", x.name, n, x.grace))
	} else {
		x.hub.remove(x)
	}
}

func (x *exchange) undelivered() (records uint64) {
	for _, c := range x.consumers {
		records += c.routed - c.confirmed
	}
	return records
}

// fail ends the exchange for all its clients, and frees its buffers.
func (x *exchange) fail(now time.Time, err *frame.Error) {
	x.hub.totals.Failed++
	x.hub.Log.Error().Str("exchange", x.name).Err(err).Msg("exchange failed")
	x.dismiss(now, err)
	x.dropBuffers()
	x.failure, x.quietSince = err, now
	for index := range x.byIndex {
		x.toldProducers.Put(index, true)
	}
	x.local, x.producers, x.byIndex = nil, nil, nil
	x.pool.Close()
	_ = x.resize(footprint{slots: len(x.consumers)}) // less than was just freed; if another loop took that first, this lasts only seconds
}

// dismiss gives every client its last word, whether it is connected or not.
func (x *exchange) dismiss(now time.Time, word *frame.Error) {
	x.over = true
	for _, p := range x.local {
		x.hub.graves.bury(p.id.Incarnation, word)
		p.link.close(now, word)
	}
	for _, c := range x.consumers {
		last := word
		if c.finished() {
			last = errFinished
		}
		x.hub.graves.bury(c.holder.Incarnation, last)
		c.link.close(now, last)
	}
}

// tellOfFailure reports whether a client is the first of its index to hear of the
// failure. A second one belongs to a new run.
func (x *exchange) tellOfFailure(hello frame.Hello) bool {
	index := hello.Position.Index
	if !hello.Consumer {
		return index < x.routing.Producers && x.toldProducers.Put(index, true)
	}
	return index < len(x.consumers) && x.consumers[index].holder.Incarnation == 0 && x.present.Put(index, true)
}

func (x *exchange) dropBuffers() {
	if x.declared() {
		x.partition.Close()
	}
}
