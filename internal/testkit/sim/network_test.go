package sim

import (
	"errors"
	"io"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// pipe is one direction of a connection.
type pipe struct {
	bytes    []byte
	capacity int
	ended    bool // the reader gets EOF after the bytes
}

func (p *pipe) write(slices [][]byte) (n int, short bool) {
	for _, s := range slices {
		k := min(len(s), p.capacity-len(p.bytes))
		p.bytes, n = append(p.bytes, s[:k]...), n+k
		if k < len(s) {
			return n, true
		}
	}
	return n, false
}

// read takes everything, or stops at any byte.
func (p *pipe) read(w *world) []byte {
	n := len(p.bytes)
	if n > 1 && w.chance(3) {
		n = 1 + w.IntN(n)
	}
	b := p.bytes[:n]
	p.bytes = p.bytes[n:]
	return b
}

// conn is a connection. As a transport.Conn it is the daemon's end.
type conn struct {
	up, down    pipe // up is towards the daemon
	frozenUntil time.Time
	severed     bool // what is written from now on goes nowhere

	job       *job
	hub       *exchange.Hub
	hello     []byte
	link      *exchange.Link
	blocked   bool
	closed    bool      // by the daemon
	releaseAt time.Time // of its layers' memory, once it is closed
}

func (c *conn) Writev(slices [][]byte) (n int) {
	if !c.severed {
		n, c.blocked = c.down.write(slices)
	}
	return n
}

func (c *conn) Close() { c.closed, c.down.ended = true, true }

// cut loses any suffix of what is under way in each direction.
func (c *conn) cut(w *world) {
	for _, p := range []*pipe{&c.up, &c.down} {
		p.bytes, p.ended = p.bytes[:w.IntN(len(p.bytes)+1)], true
	}
	c.severed = true
}

type daemon struct {
	pool           *memseg.Pool
	hub            *exchange.Hub // nil while it is down
	conns, closing []*conn
	serving        *job // whose frames it is reading
	startAt        time.Time
	tickAt, lateAt time.Time
	stoppedUntil   time.Time
	skew           time.Duration // of its clock
	index          int
	left           bool
	wasKilled      bool
}

func (d *daemon) start(w *world) {
	d.hub = exchange.NewHub(&exchange.Shared{
		ID: w.Uint64() | 1, Pool: d.pool, MaxExchanges: 8, Log: d.logger(w), SampleKeys: w.chance(4),
		BuffersPerChannel: w.IntN(3), FloatingBuffers: w.IntN(8), BufferTimeout: time.Duration(w.IntN(4)/3) * 5 * time.Millisecond,
	})
	if w.frozen {
		d.hub.BufferTimeout = 0
		return
	}
	if w.skewed { // so that a restarted coordinator's clock may be behind its epochs
		d.skew = w.upTo(3 * time.Second)
	}
	d.hub.StartedAt = d.now(w)
}

func (d *daemon) now(w *world) time.Time { return w.now.Add(d.skew) }

// logger notes whose end the daemon says that it has seen.
func (d *daemon) logger(w *world) zerolog.Logger {
	log := w.log.With().Int("daemon", d.index).Logger()
	if !*trace {
		log = zerolog.New(io.Discard)
	}
	return log.Hook(zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, message string) {
		if d.serving != nil && (message == "exchange finished" || message == "exchange failed") {
			if d.serving.endSeenBy = append(d.serving.endSeenBy, d.hub); d.serving.endedAt.IsZero() {
				d.serving.endedAt = w.now
			}
		}
	}))
}

// stop ends the daemon, and checks that it gives everything back.
func (d *daemon) stop(w *world) {
	d.hub.Close(d.now(w))
	for _, c := range append(d.conns, d.closing...) {
		if c.Close(); c.link != nil {
			c.link.Released()
		}
	}
	d.hub, d.conns, d.closing = nil, nil, nil
	if s := d.pool.Stats(); s.Free() != s.Total || s.InUse != 0 {
		w.failf("a stopped daemon's pool is %+v", s)
	}
}

func (d *daemon) step(w *world) bool {
	if d.hub == nil {
		if !d.left && !w.now.Before(d.startAt) {
			d.start(w)
		}
		return false
	}
	if w.now.Before(d.stoppedUntil) {
		return false
	}
	busy := false
	live := d.conns[:0]
	for _, c := range d.conns {
		if !c.closed && (len(c.up.bytes) > 0 || c.up.ended || c.blocked) && !w.now.Before(c.frozenUntil) {
			busy = w.chance(8) && !c.blocked || d.serve(w, c) || busy
		}
		if !c.closed {
			live = append(live, c)
		} else if c.link != nil && c.job.layerBytes > 0 {
			c.releaseAt, d.closing = w.soon(), append(d.closing, c)
		}
	}
	d.conns = live
	d.closing = slices.DeleteFunc(d.closing, func(c *conn) bool {
		if !w.now.Before(c.releaseAt) {
			c.link.Released()
		}
		return !w.now.Before(c.releaseAt)
	})
	if !w.frozen && !w.now.Before(d.tickAt) {
		d.tickAt = w.now.Add(min(d.hub.Tick(d.now(w)), exchange.TickFor(timeout)))
	}
	if d.hub.Dirty() || !d.lateAt.IsZero() && !w.now.Before(d.lateAt) {
		busy, d.lateAt = true, time.Time{}
		if again := d.hub.Flush(d.now(w)); again > 0 {
			d.lateAt = w.now.Add(again)
		}
	}
	if busy {
		w.check(d.hub.Audit())
	}
	return busy
}

func (d *daemon) serve(w *world, c *conn) bool {
	switch {
	case c.blocked && len(c.down.bytes) < c.down.capacity && !c.severed:
		c.blocked = false
		c.link.Writable()
	case len(c.up.bytes) > 0 && c.link != nil:
		d.serving = c.job
		c.link.Receive(d.now(w), c.up.read(w))
		d.serving = nil
	case len(c.up.bytes) > 0:
		c.hello = append(c.hello, c.up.read(w)...)
		if _, payload, err := frame.Decode(c.hello, 0); err == nil {
			hello, err := wire.ParseHello(payload)
			w.check(err)
			if c.up.ended && len(c.up.bytes) == 0 {
				c.Close()
				return true
			}
			c.link = d.hub.Attach(d.now(w), c, hello, c.job.layerBytes)
		} else if !errors.Is(err, frame.ErrIncomplete) {
			c.Close()
		}
	case c.up.ended:
		c.Close()
		if c.link != nil {
			c.link.Closed(d.now(w))
		}
	default:
		return false
	}
	return true
}

// link does for a session.Link what the client package does with sockets.
type link struct {
	*session.Link
	daemon     *daemon
	process    *process
	consumer   *consumer // or nil
	member     *member   // or nil
	trickle    int       // the most bytes that a read takes while faults strike, or 0
	sawRun     bool      // a member has had a declaration, on any connection
	gotData    bool      // on this connection
	received   int       // on this connection
	conn       *conn
	dialAt     time.Time
	awake      bool
	cut        bool
	answeredBy *exchange.Hub
	out        [][]byte // views of the session's own buffers, as a real write has
	partial    []byte
}

func newLink(l *session.Link, d *daemon, p *process) *link {
	x := &link{Link: l, daemon: d, process: p}
	l.SetHooks(session.Hooks{Wake: func() { x.awake = true }, Cut: func() { x.cut = true }})
	return x
}

func (x *link) idle(w *world) bool {
	if x.conn == nil {
		return x.Retired() || w.now.Before(x.dialAt) && !w.frozen
	}
	canWrite := len(x.out) == 0 && x.awake || len(x.out) > 0 && !x.conn.severed && len(x.conn.up.bytes) < x.conn.up.capacity
	canRead := (len(x.conn.down.bytes) > 0 || x.conn.down.ended) && !w.now.Before(x.conn.frozenUntil)
	return !x.cut && !canWrite && !canRead
}

func (x *link) step(w *world) bool {
	switch {
	case x.conn == nil:
		return x.dial(w)
	case x.cut:
		x.down(w, io.ErrClosedPipe)
		return true
	}
	wrote := x.write(w)
	return !w.now.Before(x.conn.frozenUntil) && x.read(w) || wrote
}

func (x *link) dial(w *world) bool {
	if x.daemon.hub == nil {
		x.dialAt = w.now.Add(x.Down(w.now, errors.New("connection refused")))
		return true
	}
	x.conn, x.cut, x.awake, x.partial = &conn{job: x.process.job, hub: x.daemon.hub, up: pipe{capacity: w.socketBytes}, down: pipe{capacity: w.socketBytes}}, false, false, nil
	x.received, x.gotData = 0, false
	x.daemon.conns = append(x.daemon.conns, x.conn)
	x.out = [][]byte{x.Open(w.now, w.features)}
	return true
}

func (x *link) write(w *world) bool {
	busy := false
	if len(x.out) == 0 && x.awake {
		x.awake = false
		x.out = x.Output(w.now, nil)
		x.awake, busy = len(x.out) > 0, true
	}
	if x.conn.severed {
		return busy
	}
	n, _ := x.conn.up.write(x.out)
	busy = busy || n > 0
	for len(x.out) > 0 && n >= len(x.out[0]) {
		n, x.out = n-len(x.out[0]), x.out[1:]
	}
	if n > 0 {
		x.out[0] = x.out[0][n:]
	}
	return busy
}

func (x *link) read(w *world) bool {
	in := &x.conn.down
	if len(in.bytes) == 0 {
		if in.ended {
			x.down(w, io.EOF)
		}
		return in.ended
	}
	x.Heard.Store(true)
	var b []byte
	if x.trickle > 0 && w.faulty {
		n := min(len(in.bytes), x.trickle)
		b, in.bytes = in.bytes[:n], in.bytes[n:]
	} else {
		b = in.read(w)
	}
	if x.received += len(b); x.consumer != nil && w.linkBytes > 0 && x.received > w.linkBytes {
		b, in.bytes = b[:len(b)-(x.received-w.linkBytes)], nil
		x.conn.cut(w)
	}
	x.partial = append(x.partial, b...)
	for {
		h, payload, err := frame.Decode(x.partial, frame.MaxRecordBytes)
		if errors.Is(err, frame.ErrIncomplete) {
			return true
		}
		if err == nil {
			b := buffers.Get(len(payload))
			copy(b.B, payload)
			x.partial = x.partial[frame.HeaderBytes+len(payload):]
			if h.Type == frame.TypeWelcome || h.Type == frame.TypeClose {
				x.answeredBy = x.conn.hub
			}
			if *trace {
				x.trace(w, h.Type, payload)
			}
			x.gotData = x.gotData || h.Type == frame.TypeData
			if x.member != nil {
				x.member.observe(w, x, h.Type, payload)
			} else if h.Type == frame.TypeProducer {
				p, _ := frame.ParseProducer(payload)
				x.consumer.meet(w, p.Position.Incarnation)
			}
			if err = x.Receive(w.now, h.Type, b); h.Type == frame.TypeData && x.consumer != nil {
				x.consumer.checkMemory(w)
			}
		}
		if err != nil {
			x.down(w, err)
			return true
		}
	}
}

func (x *link) trace(w *world, t frame.Type, payload []byte) {
	e := w.log.Info().Int("daemon", x.daemon.index).Int("job", x.process.job.serial).Bool("consumer", x.consumer != nil || x.member != nil).Int("index", x.process.index)
	switch t {
	case frame.TypeWelcome:
		e.Msg("welcomed")
	case frame.TypeClose:
		e.Err(frame.ParseError(payload)).Msg("closed")
	case frame.TypeProducer:
		p, _ := frame.ParseProducer(payload)
		e.Interface("producer", p).Send()
	case wire.TypeInput:
		in, _ := wire.ParseInput(payload)
		e.Interface("input", in).Send()
	case wire.TypeGranted, wire.TypeDenied, wire.TypeOrder:
		n, _ := wire.ParseNote(payload)
		e.Uint8("type", uint8(t)).Interface("note", n).Send()
	case wire.TypePhase:
		e.Hex("phase", payload).Send()
	}
}

func (x *link) down(w *world, why error) {
	if errors.Is(why, frame.CodeMalformed) || errors.Is(why, frame.CodeOverrun) || errors.Is(why, frame.CodeTooLarge) {
		w.failf("a link broke the protocol: %v", why)
	}
	if x.consumer != nil && w.linkBytes > 0 && x.received > w.linkBytes && !x.gotData {
		w.failf("a connection carried %d bytes to %v, and not one record", w.linkBytes, x.consumer)
	}
	x.process.notify()
	x.conn.up.ended = true
	x.conn, x.out = nil, nil
	x.dialAt = w.now.Add(x.Down(w.now, why))
}

// die is what the network sees when the client's process or machine does.
func (x *link) die(w *world) {
	if c := x.conn; c != nil {
		c.cut(w)
		c.up.ended = w.chance(2)
		if c.link == nil {
			c.up.bytes, c.up.ended = nil, true // a Hello does not outlive its sender's replacement
		}
	}
}
