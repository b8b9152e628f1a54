package exchange

import (
	"cmp"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/credit"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/batching"
	"github.com/shuffled-dev/shuffled/internal/exchange/budget"
	"github.com/shuffled-dev/shuffled/internal/exchange/history"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/subpartition"
	"github.com/shuffled-dev/shuffled/selector"
)

// state is where a run is in its life. It only moves down this list.
type state uint8

const (
	waiting  state = iota // no producer has declared it, so it has no logs
	running               // a producer has
	finished              // every consumer has confirmed every End
	failed                // or was cancelled
	dropped               // the daemon forgets it without knowing how it ended
)

// run is one execution of a job on one exchange, as far as it passes through this daemon.
type run struct {
	hub       *Hub
	key       history.Key
	state     state
	kind      kind
	claim     *budget.Claim
	createdAt time.Time
	isChanged bool // it is on the hub's list
	outcome   outcome

	declaration frame.Declaration
	declaredBy  client
	routing     selector.Config
	partition   *subpartition.Partition
	gate        *credit.Gate
	hold        batching.Hold
	usesEvents  bool
	hotKeys     *hotKeys

	producers     []*producer // that use this daemon, in order of arrival
	byIncarnation map[uint64]*producer
	departing     []*producer // have had their last word, and are not yet tidied away
	channels      []*channel  // in order of index; while waiting, only those that are in use
	present       frame.Set   // channels whose member is connected

	attached   int           // links
	quietSince time.Time     // when a client was last here
	grace      time.Duration // the longest that any client has asked for

	screening
	grouping
	notice         noticeCause
	records, bytes uint64
}

// client is what producers and members have in common: one incarnation of a process.
type client struct {
	id        frame.Position
	label     string
	born      time.Time // when it started, by this daemon's clock
	runs      bool      // it has the runs feature
	link      *Link     // nil while it is away
	awaySince time.Time
	heardAt   time.Time // when its last link last brought anything
}

func (r *run) String() string { return rules.Title(r.key.Name, r.key.ID) }
func (r *run) declared() bool { return r.partition != nil }
func (r *run) ended() bool    { return r.state > running }

// changed asks for the run to be tidied once the present event has been handled.
func (r *run) changed() {
	if !r.isChanged {
		r.isChanged = true
		r.hub.changed = append(r.hub.changed, r)
	}
}

// clients yields every producer and member, connected or not.
func (r *run) clients(yield func(*client) bool) {
	for _, p := range r.producers {
		if !yield(&p.client) {
			return
		}
	}
	for m := range r.consumers {
		if !yield(&m.client) {
			return
		}
	}
}

// consumers yields the members of the run's group, or its fixed consumers.
func (r *run) consumers(yield func(*member) bool) {
	for _, m := range r.members {
		if !yield(m) {
			return
		}
	}
	for i := 0; i < len(r.channels) && len(r.members) == 0; i++ {
		if m := r.channels[i].holder; m != nil && !yield(m) {
			return
		}
	}
}

// links yields every connection. The body may close them.
func (r *run) links(yield func(*Link) bool) {
	for c := range r.clients {
		if c.link != nil && !yield(c.link) {
			return
		}
	}
}

// channelAt returns the channel with that index or nil, and its place in the list.
func (r *run) channelAt(index int) (*channel, int) {
	if r.declared() && index < len(r.channels) && r.channels[index].index == index {
		return r.channels[index], index
	}
	i, ok := slices.BinarySearchFunc(r.channels, index, func(c *channel, index int) int { return cmp.Compare(c.index, index) })
	if !ok {
		return nil, i
	}
	return r.channels[i], i
}

func (h *Hub) partitionConfig(d frame.Declaration) subpartition.Config {
	return subpartition.Config{
		Channels: d.Consumers, Broadcast: rules.Routing(d).Partitioner == selector.Broadcast,
		Unbounded: d.Unbounded, BuffersPerChannel: h.BuffersPerChannel, FloatingBuffers: h.FloatingBuffers,
	}
}

// declare builds the logs that the run has claimed, and tells the waiting consumers.
func (r *run) declare(now time.Time, d frame.Declaration, by client) {
	r.state, r.declaration, r.declaredBy, r.routing = running, d, by, rules.Routing(d)
	if d.Producers == 0 {
		r.kind = open{}
	}
	r.partition = subpartition.New(r.hub.partitionConfig(d), r.claim.LocalPool)
	exclusive, largest := rules.ProducerCredit(d)
	r.gate = credit.NewGate(r.claim, exclusive, largest)
	if r.hub.SampleKeys {
		r.hotKeys = &hotKeys{}
	}
	channels := make([]*channel, d.Consumers)
	for _, c := range r.channels {
		if err := rules.CheckConsumer(r.key.Name, d, c.index); err != nil {
			c.link().close(now, err)
			r.release(c)
		} else {
			channels[c.index] = c
		}
	}
	for i, c := range channels {
		if c == nil {
			c = &channel{run: r, index: i}
		}
		channels[i], c.view = c, &r.partition.Views[i]
		c.ends.Expect(r.kind.inputs(r, i))
	}
	r.channels = channels
	if r.tellDeclaration(); r.coordinator != nil {
		r.coordinator.SetPartitions(now, d.Consumers)
	}
	r.hub.totals.Declared++
	r.log(r.hub.Log.Info()).Stringer("partitioner", r.routing.Partitioner).Int("producers", d.Producers).Int("consumers", d.Consumers).Msg("exchange declared")
}

// redeclare takes the schema that the run has awaited, and has claimed room for. Consumers
// get it ahead of that producer's records.
func (r *run) redeclare(d frame.Declaration, by client) {
	r.declaration, r.declaredBy = d, by
	r.tellDeclaration()
}

func (r *run) tellDeclaration() {
	for m := range r.consumers {
		send(m.link, frame.TypeDeclaration, r.declaration)
	}
}

// release gives back what a channel that is being removed has claimed.
func (r *run) release(c *channel) {
	shape := r.claim.Shape()
	shape.Reports -= c.ends.ReportCount()
	shape.LayerBytes -= c.layers.claimed
	if !r.declared() {
		shape.Channels--
	}
	r.claim.Shrink(shape)
}

func (r *run) eventsRefusal() *frame.Error {
	return frame.Errorf(frame.CodeUnsupported, "%s carries watermarks or barriers, and this client did not offer the events feature: use a client that has it", r)
}

// useEvents turns away the clients that cannot take part in watermarks and barriers.
func (r *run) useEvents(now time.Time) {
	if r.usesEvents {
		return
	}
	r.usesEvents = true
	for l := range r.links {
		if l.features&frame.FeatureEvents == 0 {
			l.fail(now, r.eventsRefusal())
		}
	}
}

// producing reports whether a producer of this daemon has yet to finish.
func (r *run) producing() bool {
	return slices.ContainsFunc(r.producers, func(p *producer) bool { return !p.dismissed || !p.retention.Empty() })
}

// complete reports whether every consumer has confirmed every End.
func (r *run) complete() bool {
	return r.declared() && !slices.ContainsFunc(r.channels, func(c *channel) bool { return !c.ends.Complete() })
}

func (r *run) undelivered() (records uint64) {
	for _, c := range r.channels {
		records += c.routed - c.confirmed
	}
	return records
}

// tidy frees the producers and channels that have no more use, and ends the run if it is
// done, or holds nothing worth keeping.
func (r *run) tidy(now time.Time) {
	groupOver := len(r.members) > 0 && r.tidyMembers(now)
	r.departing = slices.DeleteFunc(r.departing, func(p *producer) bool { return r.kind.depart(p) })
	if !r.declared() {
		r.channels = slices.DeleteFunc(r.channels, func(c *channel) bool {
			// The reports of a consumer that has finished would pass for part of the name's next run.
			unused := c.link() == nil && !groupOver && (c.left && !r.coordinating() || c.ends.ReportCount() == 0)
			if unused {
				r.rememberFinished(c)
				r.release(c)
			}
			return unused
		})
	}
	switch {
	case r.coordinating():
	case groupOver && !r.declared(), r.complete() && !r.producing() && !slices.ContainsFunc(r.channels, (*channel).lingering):
		r.finish()
	case r.attached == 0 && len(r.producers)+len(r.members) == 0 && r.claim.Shape().Reports == 0:
		r.drop(everyone(errRestart))
	}
}

// forget removes a producer that has nothing left in the logs.
func (r *run) forget(p *producer) {
	delete(r.byIncarnation, p.id.Incarnation)
	r.producers = slices.DeleteFunc(r.producers, func(o *producer) bool { return o == p })
}

// expire gives up on clients that have stayed away for too long.
func (r *run) expire(now time.Time) {
	for _, p := range r.producers {
		if !r.ended() && p.link == nil && !p.dismissed && now.Sub(p.awaySince) > p.grace {
			p.expire(now)
		}
	}
	if !r.ended() {
		r.expireMembers(now)
	}
	if !r.ended() && r.attached == 0 && now.Sub(r.quietSince) > r.grace {
		r.abandon(now)
	}
}
