// Package exchange is the daemon's protocol logic. It has no sockets, goroutines or
// clock: a transport feeds it bytes and the time, and it writes through [Conn].
//
// A [Hub] and everything in it belongs to one event loop. Hubs share only a [Shared].
package exchange

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/memseg"
)

// Shared is what the hubs of one daemon have in common.
type Shared struct {
	ID                uint64 // identifies this run of the daemon
	Pool              *memseg.Pool
	MaxExchanges      int
	LayerBytes        int // claimed ahead for every client, where the daemon requires TLS
	BuffersPerChannel int
	FloatingBuffers   int
	BufferTimeout     time.Duration // how long a part-filled frame may wait for more
	SampleKeys        bool
	Log               zerolog.Logger

	Draining atomic.Bool  // refuse new work
	places   atomic.Int64 // exchanges in all hubs
}

// maxTick is the longest that a hub goes without looking at its timers.
const maxTick = 250 * time.Millisecond

// Hub holds the exchanges of one event loop.
type Hub struct {
	*Shared
	byName    map[string]*exchange
	exchanges []*exchange // the same, in a repeatable order
	graves    graveyard
	totals    Totals

	dirty   []*Link     // may have something to write
	holding []*exchange // have a hold
	iovecs  [][]byte
	router  router
}

// NewHub returns an empty hub.
func NewHub(s *Shared) *Hub { return &Hub{Shared: s, byName: map[string]*exchange{}} }

// Attach answers a Hello that the transport has read and authenticated. If it
// refuses, it writes the reason and closes conn, and the link ignores further calls.
// layerBytes is the memory that TLS and compression take on this connection.
func (h *Hub) Attach(now time.Time, conn Conn, hello frame.Hello, layerBytes int) *Link {
	l := &Link{hub: h, conn: conn, features: hello.Features, manual: hello.Manual, timeout: hello.Timeout, heardAt: now, spokeAt: now}
	if err := h.admit(now, l, hello, max(0, layerBytes-h.LayerBytes)); err != nil {
		if err.Code != frame.CodeFinished {
			h.totals.Refused++
			h.Log.Warn().Str("exchange", hello.Exchange).Str("client", hello.Label).Err(err).Msg("refused a client")
		}
		l.close(now, err)
	}
	return l
}

func (h *Hub) admit(now time.Time, l *Link, hello frame.Hello, layerBytes int) *frame.Error {
	if err := rules.CheckHello(hello); err != nil {
		return err
	}
	if err := h.graves.find(hello.Position.Incarnation); err != nil {
		return err
	}
	x := h.byName[hello.Exchange]
	if x != nil && x.failure != nil {
		if x.tellOfFailure(hello) {
			return x.failure
		}
		h.remove(x) // a new run takes over the name
		x = nil
	}
	if x == nil {
		if !h.takePlace() {
			err := frame.Errorf(frame.CodeLimit, "the daemon already has its limit of %d exchanges: raise --max-exchanges", h.MaxExchanges)
			err.Retry = hello.Resume
			return err
		}
		x = &exchange{hub: h, name: hello.Exchange, pool: h.Pool.NewLocal(), createdAt: now, producers: map[uint64]*producer{}}
		h.byName[x.name] = x
		h.exchanges = append(h.exchanges, x)
	}
	err := x.admit(now, l, hello, layerBytes)
	x.reap(now)
	return err
}

// takePlace counts a new exchange against the daemon's limit, if there is room.
func (h *Hub) takePlace() bool {
	if h.places.Add(1) > int64(h.MaxExchanges) {
		h.places.Add(-1)
		return false
	}
	return true
}

// remove frees an exchange that has no links left, and its name.
func (h *Hub) remove(x *exchange) {
	x.dropBuffers()
	x.pool.Close()
	x.over = true
	delete(h.byName, x.name)
	i := slices.Index(h.exchanges, x)
	h.exchanges = slices.Delete(h.exchanges, i, i+1)
	h.places.Add(-1)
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
	}
	h.dirty = h.dirty[:0]
	return next
}

// Tick sends heartbeats and ends what has timed out. It returns how soon to call
// again; a link attached meanwhile may need it sooner, see [TickFor].
func (h *Hub) Tick(now time.Time) time.Duration {
	next := maxTick
	for _, x := range slices.Clone(h.exchanges) {
		for l := range x.links {
			l.tick(now)
			next = min(next, TickFor(l.timeout))
		}
		x.expire(now)
	}
	return next
}

// TickFor is how often a hub must tick to serve a link with that timeout.
func TickFor(timeout time.Duration) time.Duration {
	return min(maxTick, max(timeout, rules.MinTimeout)/8)
}

// Close tells every client that the daemon is leaving, and frees everything.
func (h *Hub) Close(now time.Time) {
	h.Flush(now)
	for _, x := range slices.Clone(h.exchanges) {
		x.over = true
		for l := range x.links {
			l.close(now, frame.Retryf(frame.CodeLeaving, "the daemon is shutting down"))
		}
		h.remove(x)
	}
}
