package sim

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/session/consume"
	"github.com/shuffled-dev/shuffled/internal/session/produce"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// process is what producers and consumers have in common.
type process struct {
	job      *job
	index    int
	links    []*link
	tickAt   time.Time
	pauseTo  time.Time // the application is busy
	startAt  time.Time
	blocked  bool // the application waits to be notified
	dead     bool
	finished bool
	err      error
}

func (p *process) notify()       { p.blocked = false }
func (p *process) running() bool { return !p.dead && !p.finished && p.err == nil }

func (p *process) driver(w *world) session.Driver {
	return session.Driver{Notify: p.notify, Hurry: func() { p.tickAt = w.now }}
}

func (p *process) hello(w *world) wire.Hello {
	w.started++
	h := wire.Hello{Run: p.job.run, Hello: frame.Hello{
		Features: frame.FeatureEvents | wire.FeatureRuns, Timeout: timeout, Grace: grace, Exchange: p.job.name, Label: strconv.Itoa(int(w.started)),
		Position: frame.Position{Incarnation: w.Uint64() | 1, Index: p.index, Started: p.startAt.UnixNano() + w.started},
	}}
	if p.job.released {
		h.Features = frame.FeatureEvents
	}
	return h
}

func (p *process) turn(w *world, tick func(time.Time) time.Duration, application func(*world)) (busy bool) {
	if p.dead || w.now.Before(p.startAt) {
		return false
	}
	for _, x := range p.links {
		busy = !x.idle(w) && (w.chance(8) || x.step(w)) || busy
	}
	if !w.frozen && !w.now.Before(p.tickAt) {
		p.tickAt = w.now.Add(tick(w.now))
	}
	for n := 0; p.running() && !p.blocked && !w.now.Before(p.pauseTo) && (n == 0 || !w.chance(p.job.burst)); n++ {
		application(w)
		busy = true
	}
	return busy
}

func (p *process) pause(w *world, d time.Duration) {
	p.pauseTo = w.now.Add(d)
	w.progress(p.pauseTo)
}

func (p *process) kill(w *world) {
	p.dead = true
	for _, x := range p.links {
		x.die(w)
	}
}

type producer struct {
	process
	core     *produce.Producer
	selector selector.Selector
	ordinal  int // among its job's
	serial   int // among the world's
	id       uint64
	streams  []stream // by consumer

	rerun, replacement bool // it replaces another; another has replaced it
	left               int  // records to send
	upstream           *slot
	owed               int // records that the upstream consumer is waiting to pass on

	lanes [2]produce.Lane
	way   int // the lane in use, or one more for none

	pending   func() error // the call that is blocked
	number    uint32
	barrier   uint64
	watermark int64
	wasIdle   bool
	ended     bool
	aborted   bool
}

func (p *producer) String() string {
	return fmt.Sprintf("%s producer %d (number %d)", p.job.name, p.index, p.ordinal)
}

func (j *job) addProducer(w *world, index int, rerun bool, d *daemon, at time.Time) *producer {
	p := &producer{
		process: process{job: j, index: index, startAt: at}, ordinal: len(j.producers), serial: len(w.producers), rerun: rerun,
		streams: make([]stream, j.routing.Consumers), left: w.IntN(j.records + 1), watermark: math.MinInt64,
	}
	hello := p.hello(w)
	hello.Declaration, hello.Position.Replace = j.declaration, rerun
	p.selector = selector.New(j.routing, index, hello.Position.Incarnation)
	p.id = hello.Position.Incarnation
	p.core = produce.New(at, "daemon", hello, cmp.Or(j.bufferBytes, 1<<(10+w.IntN(13))), p.driver(w))
	p.links = []*link{newLink(&p.core.Link, d, &p.process)}
	j.producers, w.producers, w.actors = append(j.producers, p), append(w.producers, p), append(w.actors, p)
	return p
}

func (p *producer) step(w *world) bool { return p.turn(w, p.core.Tick, p.application) }

func (p *producer) application(w *world) {
	if p.pending == nil {
		p.pending = p.choose(w)
	}
	p.core.Waiters = 0
	switch err := p.pending(); {
	case err == nil:
		p.pending = nil
	case errors.Is(err, produce.ErrFull):
		p.blocked, p.core.Waiters = true, 1
	case errors.Is(err, produce.ErrPaced):
		p.blocked = true
	case p.aborted:
		p.blocked = true
		if p.core.Retired() {
			p.err = err
		}
	default:
		p.err = err
	}
}

// choose returns the application's next call.
func (p *producer) choose(w *world) func() error {
	events := p.job.events
	switch {
	case p.ended:
		return p.await(w, func() bool { p.finished = p.core.Succeeded(); return p.finished })
	case p.upstream != nil && p.owed == 0 && p.upstream.current.running():
		return func() error { p.blocked = true; return nil }
	case p.upstream == nil && p.left == 0 || p.upstream != nil && p.owed == 0:
		return p.event(frame.KindEnd, 0, func() { p.ended = true })
	case p.job.group != nil && w.faulty && w.chance(8): // so that the job outlasts some handovers
		return func() error { p.pause(w, w.upTo(1+w.upTo(timeout))); return nil }
	case w.chance(40):
		mark := p.core.Flush()
		return p.await(w, func() bool { return p.core.Flushed(mark) })
	case events && w.chance(12):
		t := max(0, p.watermark) + int64(w.IntN(5))
		return p.event(frame.KindWatermark, uint64(t), func() { p.watermark = t })
	case events && w.chance(150):
		return p.event(frame.KindIdle, 0, func() { p.wasIdle = true })
	case events && p.upstream == nil && w.chance(25):
		id := p.barrier + 1
		if p.job.skipsBarriers && w.chance(3) {
			id++
		}
		return p.event(frame.KindBarrier, id, func() { p.barrier = id })
	}
	return p.send(w)
}

func (p *producer) event(kind frame.Kind, value uint64, then func()) func() error {
	return func() error {
		err := p.core.Event(kind, value)
		if err == nil {
			then()
		}
		return err
	}
}

func (p *producer) await(w *world, confirmed func() bool) func() error {
	return func() error {
		switch {
		case p.core.Err() != nil:
			return p.core.Err()
		case !confirmed():
			return produce.ErrFull
		}
		p.checkConfirmed(w, p.number)
		return nil
	}
}

func (p *producer) send(w *world) func() error {
	j := p.job
	e := entry{number: p.number, size: w.IntN(40), barrier: p.barrier, watermark: p.watermark}
	if w.chance(j.bigEvery) {
		e.size = j.declaration.MaxRecordBytes - 13 - w.IntN(2)*w.IntN(j.declaration.MaxRecordBytes-13)
	}
	key := binary.BigEndian.AppendUint64(nil, uint64(w.IntN(20)))
	first := p.selector.Select(uint64(e.number), key)
	if j.routing.Partitioner == selector.Custom {
		first = w.IntN(j.routing.Consumers)
	}
	end := first + 1
	if j.routing.Partitioner == selector.Broadcast {
		first, end = 0, j.routing.Consumers
	}
	return func() error {
		w.scratch = value(w.scratch[:0], p, e)
		if err := p.append(w, first, key, w.scratch); err != nil {
			return err
		}
		for i := first; i < end; i++ {
			p.streams[i].entries = append(p.streams[i].entries, e)
		}
		p.number, p.left = p.number+1, p.left-1
		if p.upstream != nil {
			p.owed--
			p.upstream.current.notify()
		}
		return nil
	}
}

// append goes through one of two lanes, mostly the same as last time, or through none.
func (p *producer) append(w *world, channel int, key, value []byte) error {
	if w.chance(50) {
		p.way = w.IntN(3)
	}
	if p.way == len(p.lanes) || p.job.routing.Partitioner == selector.Custom {
		return p.core.Append(channel, key, value)
	}
	lane := &p.lanes[p.way]
	key, space := lane.ValueSpace(append(lane.KeySpace(), key...))
	if value = append(space, value...); lane.Commit(key, value) {
		return nil
	}
	key, value = lane.Unsent(key, value)
	return p.core.AppendFrom(lane, key, value)
}

// slot is one consumer index, across incarnations.
type slot struct {
	current    *consumer
	downstream *producer
	killed     bool
	killedLate bool // after one of its producers had ended
	resolved   uint64
	watermark  int64
}

type consumer struct {
	process
	core        *consume.Consumer
	slot        *slot
	manual      bool
	superseded  bool
	bufferBytes int

	next      [maxProducers]int // by producer incarnation: its place in that stream
	barrier   uint64
	watermark int64
	readAt    time.Time
	atEnd     bool
	told      bool        // that it inherited something
	foreign   []*producer // of other runs, that a daemon has named to it
}

func (c *consumer) String() string { return fmt.Sprintf("%s consumer %d", c.job.name, c.index) }

func (c *consumer) inputs() (wired []*producer) {
	for _, p := range c.job.producers {
		if first, end := c.job.routing.Outputs(p.index); first <= c.index && c.index < end {
			wired = append(wired, p)
		}
	}
	return wired
}

func (j *job) addConsumer(w *world, index int, at time.Time) {
	c := &consumer{process: process{job: j, index: index, startAt: at}, slot: j.slots[index], manual: w.chance(3) && !w.frozen, watermark: math.MinInt64}
	hello := c.hello(w)
	hello.Consumer, hello.Manual = true, c.manual
	hello.Fresh = j.fresh && c.slot.current == nil
	c.bufferBytes = cmp.Or(j.bufferBytes, 1<<(10+w.IntN(10)))
	c.core = consume.New(at, hello, c.bufferBytes, c.driver(w))
	for _, x := range c.connect(w, c.core) {
		x.consumer = c
	}
	c.slot.current, j.consumers = c, append(j.consumers, c)
	w.actors = append(w.actors, c)
}

// connect gives a consumer's process a link to each daemon.
func (p *process) connect(w *world, core *consume.Consumer) []*link {
	var addrs [][]string
	for i := range w.daemons {
		addrs = append(addrs, []string{strconv.Itoa(i)})
	}
	for i, s := range core.SetAddrs(addrs) {
		p.links = append(p.links, newLink(&s.Link, w.daemons[i], p))
	}
	return p.links
}

func (c *consumer) step(w *world) bool { return c.turn(w, c.core.Tick, c.application) }

func (c *consumer) confirm() {
	c.handled()
	c.core.Confirm()
}

func (c *consumer) application(w *world) {
	out := c.slot.downstream
	switch {
	case c.atEnd:
		c.core.Close(w.now)
		c.finished, c.blocked = c.core.Gone(), true
		c.job.lingeredOut = c.job.lingeredOut || c.finished && w.now.Sub(c.readAt) >= 2*timeout
	case out != nil && out.owed > 0 && out.running():
		c.blocked = true
	case w.chance(60):
		c.confirm()
	case w.faulty && w.chance(400):
		c.pause(w, w.upTo(3*timeout))
	case c.core.AtHand():
		if !c.manual {
			c.handled()
		}
		c.checkRecord(w, takeOne(w, c.core))
		c.readAt = w.now
		w.progress(w.now)
		if out != nil && !out.ended {
			out.owed++
		}
	default:
		c.ask(w)
	}
	if out != nil {
		out.notify()
	}
}

func takeOne(w *world, core *consume.Consumer) session.Record {
	r := core.TakeOne()
	if r == nil && core.Decode() {
		r = core.TakeOne()
	}
	if r == nil || len(r.Key) != 8 {
		w.failf("a consumer got a malformed fragment")
	}
	return *r
}

func (c *consumer) ask(w *world) {
	if !c.manual {
		c.handled()
	}
	switch event, err := c.core.Advance(func() time.Time { return w.now }); {
	case err == nil && !c.core.AtHand():
		c.checkEvent(w, event)
	case err == nil:
	case errors.Is(err, consume.ErrEmpty):
		c.blocked = true
	case errors.Is(err, consume.ErrConfirmNeeded):
		c.confirm()
	case errors.Is(err, io.EOF):
		c.checkEnd(w)
		c.confirm()
		c.atEnd = true
	case !c.core.Gone(): // a program closes its consumer before it exits
		c.blocked = true
	default:
		c.err = err
	}
}
