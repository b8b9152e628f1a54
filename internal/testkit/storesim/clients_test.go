package storesim

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/session/fetch"
	"github.com/shuffled-dev/shuffled/internal/session/produce"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// link drives a client's session.Link.
type link struct {
	core    *session.Link
	daemon  *daemon
	conn    *conn // or nil
	retryAt time.Time
}

func newLink(core *session.Link, d *daemon) *link {
	l := &link{core: core, daemon: d}
	core.SetHooks(session.Hooks{Wake: func() {}, Cut: func() {
		if l.conn != nil {
			l.conn.cut()
		}
	}})
	return l
}

func (l *link) down(why error) {
	w := l.daemon.w
	l.hangUp()
	l.retryAt = w.now.Add(l.core.Down(w.now, why))
}

func (l *link) hangUp() {
	if l.conn != nil {
		l.conn.cut()
		l.conn = nil
	}
}

func (l *link) step(mayRead bool) {
	w := l.daemon.w
	switch {
	case l.conn != nil:
		for _, b := range l.core.Output(w.now, nil) {
			if !l.conn.clientGone {
				l.conn.toDaemon = append(l.conn.toDaemon, b...)
			}
		}
		if mayRead {
			l.read()
		}
	case l.core.Retired() || w.now.Before(l.retryAt):
	case l.daemon.up():
		l.conn = l.daemon.accept(l.core.Open(w.now, 0))
	default:
		l.down(io.EOF)
	}
}

func (l *link) read() {
	c := l.conn
	h, payload, err := frame.Decode(c.toClient, 1<<20)
	switch {
	case err == nil:
		c.toClient = c.toClient[frame.HeaderBytes+len(payload):]
		b := buffers.Get(len(payload))
		copy(b.B, payload)
		l.core.Heard.Store(true)
		err = l.core.Receive(l.daemon.w.now, h.Type, b)
	case errors.Is(err, frame.ErrIncomplete) && !c.ended:
		err = nil
	}
	if err != nil {
		l.down(err)
	}
}

// client is a process with an application in it.
type client interface {
	// step reports whether the application is done.
	step() bool
	vanish()
}

func (w *world) hello(index int) wire.Hello {
	return wire.Hello{Hello: frame.Hello{
		Features: wire.FeatureRuns, Timeout: time.Hour, Grace: time.Hour, Exchange: "x",
		Position: frame.Position{Incarnation: w.random.Uint64() | 1, Index: index},
	}}
}

// producer is one attempt.
type producer struct {
	w         *world
	core      *produce.Producer
	link      *link
	data      data
	sent      int
	startedAt int // on the ledger's clock
	closing   bool
}

func (w *world) newProducer(d *daemon, what data) *producer {
	hello := w.hello(what.producer)
	hello.Declaration = w.declaration
	unsynced := w.strikes(faultUnsynced, 0.4)
	hello = hello.ForStore(wire.StoreHello{Producer: uint64(what.producer), WindowBytes: 1 << w.random.IntN(12), Unsynced: unsynced})
	p := &producer{w: w, data: what, startedAt: w.ledger.begin(d, what, unsynced)}
	p.core = produce.New(w.now, fmt.Sprint(d.number), hello, 1<<20, session.Driver{Notify: func() {}, Hurry: func() {}})
	p.link = newLink(&p.core.Link, d)
	w.trace("%+v starts at daemon %d, as %016x", what, d.number, hello.Position.Incarnation)
	return p
}

func (p *producer) vanish() { p.link.hangUp() }

func (p *producer) step() bool {
	w, count := p.w, p.w.count(p.data)
	p.link.step(true)
	p.core.Tick(w.now)
	switch {
	case p.core.Succeeded() || p.core.Err() != nil && p.core.Retired():
		w.ledger.closed(p)
		return true
	case w.strikes(faultClient, 0.002):
		w.note("producer aborted")
		p.core.Abort(w.now, session.ErrClosed, "aborted")
	case p.sent < count:
		for end := min(count, p.sent+w.random.IntN(8)); p.sent < end; p.sent++ {
			key, value := p.data.record(p.sent)
			if p.core.Append(w.customChannel(p.sent), key, value) != nil {
				break // the buffer is full, or the producer has failed
			}
		}
		p.core.Waiters = w.random.IntN(2)
	case !p.closing:
		p.closing = p.core.Event(frame.KindEnd, 0) == nil
	}
	return false
}

// consumer reads a range of channels.
type consumer struct {
	w           *world
	core        *fetch.Reader
	links       []*link
	first, last int
	oldest      int // the first version that had not been cancelled when it started
	versions    map[int]data
	got         map[[2]int]int // by producer and channel
	err         error          // io.EOF when it has read everything
}

func (w *world) newConsumer(first, last int) *consumer {
	hello := w.hello(first)
	hello.Consumer = true
	c := &consumer{w: w, first: first, last: last, oldest: w.ledger.oldest, versions: map[int]data{}, got: map[[2]int]int{}}
	c.core = fetch.New(w.now, hello, last, 1<<w.random.IntN(14), func() {})
	var names [][]string
	for _, d := range w.daemons {
		names = append(names, []string{fmt.Sprint(d.number)})
	}
	for _, s := range c.core.SetAddrs(names) {
		c.links = append(c.links, newLink(&s.Link, w.daemons[s.Name]))
	}
	return c
}

func (c *consumer) vanish() {
	for _, l := range c.links {
		l.hangUp()
	}
}

func (c *consumer) step() bool {
	for _, l := range c.links {
		l.step(!c.core.Full())
	}
	if c.w.random.IntN(4) == 0 {
		c.core.Tick(c.w.now)
	}
	var b fetch.Block
	if b, c.err = c.core.Next(); b.Count > 0 {
		c.w.ledger.delivered(c, b)
	}
	if c.err != nil {
		c.w.ledger.ended(c)
	}
	return c.err != nil
}

// readAttempt reads all of one producer from one daemon, as an engine would.
func (w *world) readAttempt(d *daemon, producer int) (records []string, err error) {
	hello := w.hello(0)
	hello.Consumer, hello.Resume = true, true
	c := d.accept(frame.Append(nil, wire.TypeStrictHello, hello.ForStore(wire.StoreHello{})))
	defer c.end(nil)
	c.busy = true // only this function serves it
	c.toDaemon = frame.Append(nil, wire.TypeRead, wire.Read{Last: w.declaration.Consumers - 1, Wanted: []wire.Wanted{{Producer: uint64(producer)}}})
	for range maxSteps {
		h, payload, err := frame.Decode(c.toClient, 1<<20)
		if err != nil {
			if err := c.serve(); err != nil {
				return nil, err
			}
			continue
		}
		switch c.toClient = c.toClient[frame.HeaderBytes+len(payload):]; h.Type {
		case frame.TypeData:
			b, _ := wire.ParseBlock(payload)
			records = append(records, values(b.Body)...)
		case wire.TypeOutcome:
			if o, _ := wire.ParseOutcome(payload); o.Fault != nil {
				return nil, o.Fault
			}
			return slices.Sorted(slices.Values(records)), nil
		}
	}
	return nil, errors.New("no outcome came")
}

func values(body []byte) (all []string) {
	for {
		_, value, end := frame.ParseRecord(body)
		if end == 0 {
			return all
		}
		all, body = append(all, string(body[value:end])), body[end:]
	}
}
