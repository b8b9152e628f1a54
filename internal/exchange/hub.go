// Package exchange is the daemon's protocol logic. It has no sockets, goroutines or
// clock: a transport feeds it bytes and the time, and it writes through a transport.Conn.
//
// A [Hub] holds the runs of one event loop. A run has a channel for each consumer index,
// and the producers that use this daemon. Members, which are the consumers' processes,
// hold the channels: one each, or as many as a group's coordinator gives them. Hubs share only a [Shared].
//
// Handling an event may end a run, but never frees anything that the caller could still be
// using. That is done between events, in [Hub.settle].
package exchange

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/budget"
	"github.com/shuffled-dev/shuffled/internal/exchange/history"
	"github.com/shuffled-dev/shuffled/internal/exchange/route"
	"github.com/shuffled-dev/shuffled/internal/exchange/share"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// Shared is what the hubs of one daemon have in common.
type Shared struct {
	ID                uint64 // random, and new each time that the daemon starts
	StartedAt         time.Time
	Pool              *memseg.Pool
	MaxExchanges      int
	LayerBytes        int // claimed ahead for every client, where the daemon requires TLS
	BuffersPerChannel int
	FloatingBuffers   int
	BufferTimeout     time.Duration // how long a part-filled frame may wait for more
	SampleKeys        bool
	Log               zerolog.Logger
	// Stored, if set, returns why a run's name is not free for one in memory, or nil. It must
	// not block.
	Stored func(name, id string) *frame.Error

	Draining atomic.Bool  // refuse new work
	places   atomic.Int64 // runs in all hubs
	demand   budget.Demand
}

// maxTick is the longest that a hub goes without looking at its timers.
const maxTick = 250 * time.Millisecond

// Hub holds the runs of one event loop. All the runs of a name must go to one hub.
type Hub struct {
	*Shared
	byName map[string][]*run
	runs   []*run // the same, in a repeatable order

	lastWords history.LastWords
	endings   history.Endings
	troubles  troubles
	totals    Totals

	changed  []*run  // may have something to free
	dirty    []*Link // may have something to write
	holding  []*run  // are holding frames back
	iovecs   [][]byte
	router   route.Router
	layout   wire.Layout
	confirms wire.Confirms

	loans      *budget.SharedLoans
	rings      *share.Lender
	unsharedAt time.Time // when a link that could not share was last logged
	frameStart [64]byte  // a copy from an outbox
}

// NewHub returns an empty hub.
func NewHub(s *Shared) *Hub {
	loans := budget.NewSharedLoans(s.Pool, &s.demand)
	return &Hub{Shared: s, byName: map[string][]*run{}, loans: loans, rings: share.NewLender(loans)}
}

func (h *Hub) find(key history.Key) *run {
	if i := slices.IndexFunc(h.byName[key.Name], func(r *run) bool { return r.key == key }); i >= 0 {
		return h.byName[key.Name][i]
	}
	return nil
}

// start adds a run, if the daemon's limit allows.
func (h *Hub) start(now time.Time, key history.Key) *run {
	if h.places.Add(1) > int64(h.MaxExchanges) {
		h.places.Add(-1)
		return nil
	}
	r := &run{
		hub: h, key: key, kind: &counted{}, claim: budget.NewClaim(h.Pool, &h.demand),
		createdAt: now, quietSince: now, byIncarnation: map[uint64]*producer{},
	}
	if last := h.endings.Find(now, key); last != nil {
		r.followsInherited = last.Inherited && now.Sub(last.At) < time.Minute
	}
	h.byName[key.Name], h.runs = append(h.byName[key.Name], r), append(h.runs, r)
	h.updateNotices(key.Name)
	return r
}

// settle is the one place where producers, channels and runs are freed. Every entry point
// of the package calls it last.
func (h *Hub) settle(now time.Time) {
	for len(h.changed) > 0 {
		r := h.changed[len(h.changed)-1]
		h.changed = h.changed[:len(h.changed)-1]
		if !r.ended() {
			r.tidy(now)
		}
		if r.isChanged = r.ended(); r.ended() {
			h.free(now, r)
		}
	}
}

func (h *Hub) free(now time.Time, r *run) {
	r.dismissAll(now)
	if r.partition != nil {
		r.partition.Close()
	}
	r.claim.Close()
	same := func(o *run) bool { return o == r }
	name := r.key.Name
	h.runs, h.holding = slices.DeleteFunc(h.runs, same), slices.DeleteFunc(h.holding, same)
	if h.byName[name] = slices.DeleteFunc(h.byName[name], same); len(h.byName[name]) == 0 {
		delete(h.byName, name)
	}
	h.places.Add(-1)
	h.updateNotices(name)
}

// Dirty reports whether Flush has work to do.
func (h *Hub) Dirty() bool { return len(h.dirty) > 0 }

// Flush writes what has built up since the last call, once per link. The transport
// calls it after each round of reads. It returns how soon to call again even if
// nothing arrives, or 0.
func (h *Hub) Flush(now time.Time) time.Duration {
	next := h.releaseHolds(now)
	for i := 0; i < len(h.dirty); i++ { // a flush can dirty other links
		l := h.dirty[i]
		h.dirty[i], l.dirty = nil, false
		l.flush(now)
		h.settle(now)
	}
	h.dirty = h.dirty[:0]
	return next
}

// releaseHolds ends the holds that are due, and returns the time to the next, or 0.
func (h *Hub) releaseHolds(now time.Time) (next time.Duration) {
	h.holding = slices.DeleteFunc(h.holding, func(r *run) bool {
		if left := r.hold.Expire(now); left > 0 {
			if next == 0 || left < next {
				next = left
			}
			return false
		}
		for m := range r.consumers {
			m.link.markDirty()
		}
		return true
	})
	return next
}

// Tick sends heartbeats, ends what has timed out and calls in loans. It returns how soon
// to call again; a link attached meanwhile may need it sooner, see [TickFor].
func (h *Hub) Tick(now time.Time) time.Duration {
	next := maxTick
	since, overdue := h.demand.Overdue(now, h.Pool)
	h.rings.Tick(now, overdue)
	for _, r := range h.runs {
		for l := range r.links {
			if l.tick(now); overdue && l.outbox != nil {
				l.close(now, errRecalled)
				since, overdue = h.demand.Overdue(now, h.Pool)
			}
			next = min(next, TickFor(l.timeout))
		}
		if overdue && r.claim.Borrowed() > 0 {
			r.recall(now, since)
			since, overdue = h.demand.Overdue(now, h.Pool)
		}
		r.expire(now)
	}
	h.settle(now)
	return next
}

// TickFor is how often a hub must tick to serve a link with that timeout.
func TickFor(timeout time.Duration) time.Duration {
	return min(maxTick, max(timeout, rules.MinTimeout)/8)
}

// Close tells every client that the daemon is leaving, and frees everything.
func (h *Hub) Close(now time.Time) {
	h.Flush(now)
	for _, r := range h.runs {
		r.drop(everyone(frame.Retryf(frame.CodeLeaving, "the daemon is shutting down")))
	}
	h.settle(now)
	h.rings.Close()
}
