package session_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/session/consume"
	"github.com/shuffled-dev/shuffled/internal/session/produce"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/testkit/transcript"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

const (
	timeout   = 4 * time.Second
	grace     = 10 * time.Second
	tick      = session.MaxTick
	maxRecord = 200_000
)

// rig drives one client, on a clock that moves only when a test says so.
type rig struct {
	t        *testing.T
	now      time.Time
	daemons  []*daemon
	tick     func(time.Time) time.Duration
	again    time.Duration // what the last tick returned
	notified bool
	hurried  int
}

func (r *rig) driver() session.Driver {
	return session.Driver{Notify: func() { r.notified = true }, Hurry: func() { r.hurried++ }}
}

func newRig(t *testing.T) rig { return rig{t: t, now: time.Unix(1000, 0)} }

type option func(*wire.Hello)

func manual(h *wire.Hello) { h.Manual = true }
func fresh(h *wire.Hello)  { h.Fresh = true }

func (r *rig) greeting(options []option) wire.Hello {
	h := wire.Hello{Hello: frame.Hello{
		Features: frame.FeatureEvents | wire.FeatureRuns, Exchange: "x", Label: "me", Timeout: timeout, Grace: grace,
		Position: frame.Position{Incarnation: 99, Started: r.now.UnixNano()},
	}}
	for _, o := range options {
		o(&h)
	}
	return h
}

func shape(producers, consumers int) frame.Declaration {
	return frame.Declaration{KeyType: uint8(selector.Bytes), Producers: producers, Consumers: consumers, KeyGroups: 128, MaxRecordBytes: maxRecord}
}

// pass moves the clock on, a tick at a time.
func (r *rig) pass(span time.Duration) {
	for ; span > 0; span -= tick {
		r.now = r.now.Add(min(span, tick))
		for _, d := range r.daemons {
			d.Heard.Store(d.open && !d.silent)
		}
		r.again = r.tick(r.now)
		r.settle()
	}
}

// settle does what the links' drivers would. A link writes only if it has been woken, so a
// missing wake-up shows as silence.
func (r *rig) settle() {
	for i := 0; i < len(r.daemons); i++ {
		switch d := r.daemons[i]; {
		case d.wasCut && d.open:
			d.down(io.EOF)
		case d.woken && d.open && !d.stalled:
			for d.woken = false; d.write(); {
			}
			i = -1
		}
	}
}

// wasNotified checks whether a blocked call has been told to look again since the last check.
func (r *rig) wasNotified(want bool) {
	r.t.Helper()
	check.Equal(r.t, r.notified, want)
	r.notified = false
}

// daemon plays the other end of one link.
type daemon struct {
	*session.Link
	r        *rig
	id       uint64
	features frame.Features
	silent   bool // no bytes come from it by themselves
	stalled  bool // the driver is busy with a write

	open, woken, wasCut bool
	backoff             time.Duration

	hello      wire.Hello
	heard      []string // all but credit and heartbeats
	credit     int
	heartbeats int
	headers    []frame.Header
	batches    []frame.Batch
	chunks     []wire.Chunk
}

func (r *rig) drive(l *session.Link) *daemon {
	d := &daemon{Link: l, r: r, id: uint64(len(r.daemons) + 1), features: frame.FeatureEvents | wire.FeatureRuns}
	l.SetHooks(session.Hooks{Wake: func() { d.woken = true }, Cut: func() { d.wasCut = true }})
	r.daemons = append(r.daemons, d)
	return d
}

// accept takes a connection and its Hello.
func (d *daemon) accept() *daemon {
	d.r.t.Helper()
	if d.Retired() || d.open {
		d.r.t.Fatalf("the client would not connect to %s now", d.Addr)
	}
	d.open, d.woken, d.wasCut, d.heard, d.credit = true, false, false, nil, 0
	d.hello, _ = wire.ParseHello(d.Open(d.r.now, 0)[frame.HeaderBytes:])
	return d
}

func (d *daemon) welcome(w wire.Welcome) *daemon {
	d.r.t.Helper()
	w.Features, w.Daemon = d.features, d.id
	d.accept().tell(frame.TypeWelcome, w)
	return d
}

func (d *daemon) connect() *daemon { d.r.t.Helper(); return d.welcome(wire.Welcome{}) }

func (d *daemon) down(why error) {
	d.open = false
	d.backoff = d.Down(d.r.now, why)
	d.r.settle()
}

func (d *daemon) cut() { d.down(io.EOF) }

func (d *daemon) send(t frame.Type, payload []byte) {
	d.r.t.Helper()
	if !d.open {
		d.r.t.Fatalf("%s is not connected", d.Describe())
	}
	if err := deliver(d.Link, d.r.now, t, payload); err != nil {
		d.down(err)
	}
	d.r.settle()
}

func (d *daemon) tell(t frame.Type, m frame.Message) { d.r.t.Helper(); d.send(t, m.Append(nil)) }

func (d *daemon) say(t frame.Type, numbers ...uint64) {
	d.r.t.Helper()
	d.send(t, frame.AppendNumbers(nil, t, numbers...)[frame.HeaderBytes:])
}

func (d *daemon) close(code frame.Code) {
	d.r.t.Helper()
	d.tell(frame.TypeClose, wire.Close{Reason: frame.Errorf(code, "its reason")})
}

func (d *daemon) putOff(code frame.Code) {
	d.r.t.Helper()
	d.tell(frame.TypeClose, wire.Close{Reason: frame.Retryf(code, "its reason")})
}

// write takes one output, and reports whether there was any.
func (d *daemon) write() bool {
	out := bytes.Join(d.Output(d.r.now, nil), nil)
	for rest := out; len(rest) > 0; {
		h, payload, err := frame.Decode(rest, math.MaxInt)
		if err != nil {
			d.r.t.Fatal(err)
		}
		rest, d.headers = rest[frame.HeaderBytes+len(payload):], append(d.headers, h)
		if h.Type == frame.TypeBatch {
			b, err := frame.ParseBatch(payload)
			check.Equal(d.r.t, err, nil)
			d.batches = append(d.batches, b)
		}
		if h.Type == wire.TypeChunk {
			chunk, err := wire.ParseChunk(payload)
			check.Equal(d.r.t, err, nil)
			d.chunks = append(d.chunks, chunk)
		}
		switch {
		case h.Type == frame.TypeCredit:
			d.credit += int(binary.LittleEndian.Uint64(payload))
		case h.Type == frame.TypeHeartbeat && len(payload) == 0:
			d.heartbeats++
		case h.Type == wire.TypeList:
			d.heard = append(d.heard, "list")
		case h.Type == wire.TypeRead:
			d.heard = append(d.heard, fetchLine(d.r.t, payload))
		default:
			d.heard = append(d.heard, strings.Split(transcript.Line(h.Type, payload), "\n")...)
		}
	}
	return len(out) > 0
}

// hears checks all that the daemon has heard since the last check.
func (d *daemon) hears(patterns ...string) {
	d.r.t.Helper()
	d.r.settle()
	check.Lines(d.r.t, d.heard, patterns...)
	d.heard = nil
}

// hearsLast checks only the last of it.
func (d *daemon) hearsLast(patterns ...string) {
	d.r.t.Helper()
	d.r.settle()
	d.heard = d.heard[max(0, len(d.heard)-len(patterns)):]
	d.hears(patterns...)
}

// hearsOf checks only the lines that start with a word.
func (d *daemon) hearsOf(word string, patterns ...string) {
	d.r.t.Helper()
	d.r.settle()
	d.heard = slices.DeleteFunc(d.heard, func(line string) bool { return !strings.HasPrefix(line, word) })
	d.hears(patterns...)
}

// countedMemory lends buffers, as memory that is shared with a daemon does. No garbage collector
// frees those. It spoils each one that comes back, so that a later use shows.
type countedMemory struct {
	t    *testing.T
	lent []*buffers.Buffer
}

func (m *countedMemory) Get(n int) *buffers.Buffer {
	b := &buffers.Buffer{B: make([]byte, n), Owner: m}
	m.lent = append(m.lent, b)
	return b
}

func (m *countedMemory) Take(b *buffers.Buffer) {
	i := slices.Index(m.lent, b)
	if i < 0 {
		m.t.Fatal("a buffer was freed twice")
	}
	m.lent = slices.Delete(m.lent, i, i+1)
	clear(b.B)
}

func text(bytes int) string { return strings.Repeat("v", bytes) }

// producer is a producer and its daemon.
type producer struct {
	rig
	*produce.Producer
	d *daemon
}

// newProducer has a buffer of two batches.
func newProducer(t *testing.T, d frame.Declaration, options ...option) *producer {
	return producerWithBuffer(t, 128<<10, d, options...)
}

func producerWithBuffer(t *testing.T, bufferBytes int, d frame.Declaration, options ...option) *producer {
	p := &producer{rig: newRig(t)}
	h := p.greeting(options)
	h.Declaration = d
	p.Producer = produce.New(p.now, "a", h, bufferBytes, p.driver())
	p.tick, p.d = p.Tick, p.drive(&p.Link)
	return p
}

// readyProducer is connected, with ample credit and all its consumers present.
func readyProducer(t *testing.T, consumers int, options ...option) *producer {
	p := newProducer(t, shape(1, consumers), options...)
	p.reconnect(0)
	p.consumers([]int{0, 1, 2}[:consumers])
	return p
}

func (p *producer) reconnect(next uint64) {
	p.t.Helper()
	p.d.welcome(wire.Welcome{Welcome: frame.Welcome{Next: next}}).say(frame.TypeCredit, 1<<30)
}

func (p *producer) consumers(present []int, finished ...int) {
	p.t.Helper()
	p.d.tell(frame.TypeConsumers, frame.Consumers{Present: transcript.Set(present...), Finished: transcript.Set(finished...)})
}

// add appends records, and then lets the link write.
func (p *producer) add(values ...string) {
	p.t.Helper()
	for _, value := range values {
		check.Equal(p.t, p.Append(0, nil, []byte(value)), nil)
	}
	p.settle()
}

func (p *producer) event(kind frame.Kind, value uint64) {
	p.t.Helper()
	check.Equal(p.t, p.Event(kind, value), nil)
	p.settle()
}

// consumer is a consumer and its daemons, whose addresses are a, b and so on.
type consumer struct {
	rig
	*consume.Consumer
	setup
	a, b  *daemon
	event consume.Event // the last that the application was told
}

const consumerBuffer = 100_000

func idleConsumer(t *testing.T, producers, daemons int, options ...option) *consumer {
	c := &consumer{rig: newRig(t), setup: setup{shape: shape(producers, 1)}}
	h := c.greeting(options)
	h.Consumer = true
	c.Consumer = consume.New(c.now, h, consumerBuffer, c.driver())
	c.tick = c.Tick
	if c.list([][]string{{"a"}, {"b"}, {"c"}, {"d"}, {"e"}}[:daemons]...); daemons > 0 {
		c.a, c.b = c.daemons[0], c.daemons[min(1, daemons-1)]
	}
	return c
}

// readyConsumer is connected to daemons that have declared the exchange.
func readyConsumer(t *testing.T, producers, daemons int, options ...option) *consumer {
	return idleConsumer(t, producers, daemons, options...).connectAll()
}

func (c *consumer) connectAll() *consumer {
	c.t.Helper()
	for _, d := range c.daemons {
		c.reconnect(d)
	}
	return c
}

func (c *consumer) reconnect(d *daemon) {
	c.t.Helper()
	d.connect().tell(frame.TypeDeclaration, c.shape)
}

func (c *consumer) list(names ...[]string) (added []*daemon) {
	for _, s := range c.SetAddrs(names) {
		added = append(added, c.drive(&s.Link))
	}
	c.settle()
	return added
}

var (
	eventNames  = []string{"done", "Watermark", "Idle", "Active", "Barrier", "Aborted", "Replaced", "Lost", "Inherited", "Assigned", "Revoked", "Lost", "NotTaken"}
	originNames = []string{"", " new", " handover", " orphaned"}
)

// describe is the line for what a call of the application's has returned.
func (c *consumer) describe(e consume.Event, err error) string {
	c.event = e
	switch name := eventNames[e.Kind]; {
	case errors.Is(err, consume.ErrEmpty):
		return "empty"
	case err != nil:
		return err.Error()
	case e.Kind >= consume.EventAssigned:
		return strings.TrimSpace(fmt.Sprintf("%s %d@%d%s %s", name, e.Partition, e.Epoch, originNames[e.Origin], transcript.Value(e.State)))
	case e.Kind >= consume.EventProducerReplaced:
		return strings.TrimSpace(fmt.Sprintf("%s %d %s", name, e.Producer, e.Label)) + map[bool]string{true: " ended"}[e.Ended]
	default:
		return strings.TrimSuffix(fmt.Sprint(name, " ", e.Watermark+int64(e.Barrier)), " 0")
	}
}

// next is one call of the application's. A record that may be a repeat ends in a question mark.
func (c *consumer) next() string {
	defer c.settle()
	if !c.AtHand() {
		if e, err := c.Advance(func() time.Time { return c.now }); err != nil || e.Kind != 0 {
			return c.describe(e, err)
		}
	}
	r := c.TakeOne()
	if r == nil {
		if !c.Decode() {
			c.Reject(c.now, frame.CodeMalformed)
			return "rejected"
		}
		r = c.TakeOne()
	}
	return transcript.Value(r.Value) + map[bool]string{true: "?"}[r.Redelivered]
}

// reads makes one call for each pattern.
func (c *consumer) reads(patterns ...string) { c.t.Helper(); c.calls(c.next, patterns) }

func (c *consumer) calls(call func() string, patterns []string) {
	c.t.Helper()
	var got []string
	for range patterns {
		got = append(got, call())
	}
	check.Lines(c.t, got, patterns...)
}

// feed is a producer as a daemon presents it to the consumer.
type feed struct {
	frame.Producer
	d   *daemon
	seq uint64
}

// local returns a producer that is a daemon's own. The later its incarnation, the later it started.
func local(incarnation uint64, index int, changes ...change) frame.Producer {
	at := frame.Position{Incarnation: incarnation, Index: index, Started: int64(incarnation), Watermark: math.MinInt64}
	p := frame.Producer{Position: at, Local: true, Grace: grace, Label: fmt.Sprint("#", incarnation)}
	for _, change := range changes {
		change(&p)
	}
	return p
}

type change = func(*frame.Producer)

// unmet returns a producer that the daemon has yet to introduce.
func (d *daemon) unmet(incarnation uint64, index int) *feed {
	return &feed{d: d, Producer: local(incarnation, index)}
}

func (d *daemon) producer(incarnation uint64, index int, changes ...func(*frame.Producer)) *feed {
	d.r.t.Helper()
	return d.unmet(incarnation, index).introduce(changes...)
}

func (f *feed) introduce(changes ...func(*frame.Producer)) *feed {
	f.d.r.t.Helper()
	for _, change := range changes {
		change(&f.Producer)
	}
	f.seq = max(f.seq, f.Position.Next)
	f.d.tell(frame.TypeProducer, f.Producer)
	return f
}

func ended(p *frame.Producer)     { p.Position.Next, p.Position.Ended = max(1, p.Position.Next), true }
func done(p *frame.Producer)      { ended(p); p.Position.Done = true }
func reported(p *frame.Producer)  { p.Local, p.Label = false, "" }
func gone(p *frame.Producer)      { p.Gone = true }
func replacing(p *frame.Producer) { p.Position.Replace = true }

func (f *feed) fragment(kind frame.Kind, count int, body []byte) []byte {
	header := make([]byte, frame.RunHeaderBytes)
	frame.Run{Kind: kind, Count: count, Length: len(body), Incarnation: f.Position.Incarnation, Seq: f.seq}.Put(header)
	f.seq++
	return append(header, body...)
}

func (f *feed) records(values ...string) []byte {
	var body []byte
	for _, value := range values {
		body = frame.AppendRecord(body, nil, []byte(value))
	}
	return f.fragment(frame.KindRecords, len(values), body)
}

func (f *feed) marker(kind frame.Kind, value uint64) []byte {
	return f.fragment(kind, 0, binary.LittleEndian.AppendUint64(nil, value))
}

// data sends fragments in one frame.
func (d *daemon) data(fragments ...[]byte) {
	d.r.t.Helper()
	payload := slices.Concat(fragments...)
	d.credit -= len(payload)
	d.send(frame.TypeData, payload)
}

func (f *feed) send(values ...string) { f.d.r.t.Helper(); f.d.data(f.records(values...)) }

func (f *feed) event(kind frame.Kind, value uint64) {
	f.d.r.t.Helper()
	f.d.data(f.marker(kind, value))
}

func (f *feed) end() { f.d.r.t.Helper(); f.event(frame.KindEnd, 0) }
