package consume_test

import (
	"bytes"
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
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/testkit/transcript"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// These tests are of groups and checkpoints. What all consumers share is tested in the session
// package. In their lines of text, 0@1 is epoch 1 of partition 0, and #7 is the incarnation 7.

const (
	timeout       = 4 * time.Second
	memberTimeout = 2 * timeout
	grace         = 10 * time.Second
	tick          = session.MaxTick
	maxState      = 3 * wire.ChunkBytes
	features      = frame.FeatureEvents | wire.FeatureRuns | wire.FeatureCheckpoints
)

// setup is what a test may choose. Unless it does, the exchange has one producer and two
// partitions, a is the coordinator, and b is another daemon.
type setup struct {
	hello wire.Hello
	shape frame.Declaration
	names [][]string
}

type option func(*setup)

func manual(s *setup)  { s.hello.Manual = true }
func noRunID(s *setup) { s.hello.Run = "" }
func open(s *setup)    { s.shape.Producers = 0 }

func producers(n int) option         { return func(s *setup) { s.shape.Producers = n } }
func names(names ...[]string) option { return func(s *setup) { s.names = names } }

// consumer drives one, on a clock that moves only when a test says so.
type consumer struct {
	*consume.Consumer
	setup
	t        *testing.T
	now      time.Time
	daemons  []*daemon
	a, b     *daemon       // the first and the last
	event    consume.Event // the last that the application was told
	notified bool
}

func newRig(t *testing.T, options []option) (*consumer, session.Driver) {
	c := &consumer{t: t, now: time.Unix(1000, 0)}
	c.hello = wire.Hello{Run: "r", Hello: frame.Hello{
		Features: features, Consumer: true, Exchange: "x", Timeout: timeout, Grace: grace, Position: frame.Position{Incarnation: 99},
	}}
	c.shape = frame.Declaration{KeyType: uint8(selector.Bytes), Producers: 1, Consumers: 2, KeyGroups: 128, MaxRecordBytes: 1000}
	c.names = [][]string{{"a"}, {"b"}}
	for _, o := range options {
		o(&c.setup)
	}
	return c, session.Driver{Notify: func() { c.notified = true }, Hurry: func() {}}
}

// idleFixed returns a fixed consumer with index 0, which has restored the token if there is one.
func idleFixed(t *testing.T, token []byte, options ...option) *consumer {
	t.Helper()
	c, driver := newRig(t, options)
	if c.Consumer = consume.New(c.now, c.hello, 1<<20, driver); token != nil {
		check.Equal(t, c.Restore(c.now, 0, token), nil)
	}
	return c.addDaemons()
}

func newFixed(t *testing.T, token []byte, options ...option) *consumer {
	t.Helper()
	c := idleFixed(t, token, options...)
	for _, d := range c.daemons {
		d.connect()
	}
	return c
}

func idleMember(t *testing.T, options ...option) *consumer {
	c, driver := newRig(t, options)
	c.hello.Features, c.hello.MemberTimeout = features|wire.FeatureGroups, memberTimeout
	c.Consumer = consume.NewMember(c.now, c.hello, 1<<20, driver, consume.Group{CoordinatorName: "boss", MaxStateBytes: maxState})
	return c.addDaemons()
}

// newMember returns one that has joined its group, and has no partition yet.
func newMember(t *testing.T, options ...option) *consumer {
	t.Helper()
	c := idleMember(t, options...)
	for _, d := range c.daemons {
		d.connect()
	}
	c.a.phase(0)
	c.forget()
	return c
}

// newOwner returns a member that owns 0@1, and the first producer of that, at b.
func newOwner(t *testing.T, options ...option) (*consumer, *feed) {
	t.Helper()
	c := newMember(t, options...)
	c.own(0, 1)
	return c, c.b.input(0, 1, 0)
}

func (c *consumer) addDaemons() *consumer {
	for i, s := range c.SetAddrs(c.names) {
		d := &daemon{Link: &s.Link, c: c, id: uint64(i + 1)}
		s.SetHooks(session.Hooks{Wake: func() { d.woken = true }, Cut: func() {}})
		c.daemons = append(c.daemons, d)
	}
	c.a, c.b = c.daemons[0], c.daemons[len(c.daemons)-1]
	return c
}

// pass moves the clock on, a tick at a time.
func (c *consumer) pass(span time.Duration) {
	for ; span > 0; span -= tick {
		c.now = c.now.Add(min(span, tick))
		for _, d := range c.daemons {
			d.Heard.Store(d.Connected())
		}
		c.Tick(c.now)
		c.flush()
	}
}

// flush lets the links write that have been woken, so a missing wake-up shows as silence.
func (c *consumer) flush() {
	for _, d := range c.daemons {
		if d.woken {
			for d.woken = false; d.write(); {
			}
		}
	}
}

// forget passes over all that has been heard or notified so far.
func (c *consumer) forget() {
	c.flush()
	for _, d := range c.daemons {
		d.heard = nil
	}
	c.notified = false
}

// wasNotified checks whether a blocked call has been told to look again since the last check.
func (c *consumer) wasNotified(want bool) {
	c.t.Helper()
	check.Equal(c.t, c.notified, want)
	c.notified = false
}

// failsAfter checks that the consumer lasts for exactly so long.
func (c *consumer) failsAfter(span time.Duration, pattern string) {
	c.t.Helper()
	c.pass(span)
	check.Equal(c.t, c.Err(), nil)
	c.pass(1)
	check.Prints(c.t, c.Err(), pattern)
}

func (c *consumer) outlasts(span time.Duration) {
	c.t.Helper()
	c.pass(span)
	check.Equal(c.t, c.Err(), nil)
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// The application's side.

var (
	eventNames  = []string{"done", "Watermark", "Idle", "Active", "Barrier", "Aborted", "Replaced", "ProducerLost", "Inherited", "Assigned", "Revoked", "Lost", "NotTaken"}
	originNames = []string{"", "new", "handover", "orphaned"}
)

func (c *consumer) describe(e consume.Event, err error) string {
	c.event = e
	switch name := eventNames[e.Kind]; {
	case errors.Is(err, consume.ErrEmpty):
		return "empty"
	case errors.Is(err, consume.ErrConfirmNeeded):
		return "confirm needed"
	case err != nil:
		return err.Error()
	case e.Kind >= consume.EventAssigned:
		return words(name, fmt.Sprint(e.Partition, "@", e.Epoch), originNames[e.Origin], transcript.Value(e.State))
	case e.Kind == consume.EventWatermark || e.Barrier > 0:
		return fmt.Sprint(name, " ", e.Watermark+int64(e.Barrier))
	default:
		return name
	}
}

// read is one call of the application's. A record that may be a repeat ends in a question mark.
func (c *consumer) read() string {
	if !c.AtHand() {
		if e, err := c.Advance(func() time.Time { return c.now }); err != nil || e.Kind != 0 {
			return c.describe(e, err)
		}
	}
	r := c.TakeOne()
	if r == nil {
		check.Equal(c.t, c.Decode(), true)
		r = c.TakeOne()
	}
	return string(r.Value) + when(r.Redelivered, "?")
}

func (c *consumer) calls(call func() string, patterns []string) {
	c.t.Helper()
	var got []string
	for range patterns {
		got = append(got, call())
		c.flush()
	}
	check.Lines(c.t, got, patterns...)
}

// reads makes one call for each pattern.
func (c *consumer) reads(patterns ...string) { c.t.Helper(); c.calls(c.read, patterns) }

// leaves is like reads, with calls of Leave.
func (c *consumer) leaves(patterns ...string) {
	c.t.Helper()
	c.calls(func() string { return c.describe(c.Leave(c.now)) }, patterns)
}

// gives hands state over for the Revoked that the application is handling.
func (c *consumer) gives(state string) {
	c.t.Helper()
	check.Equal(c.t, c.HandOver(c.event.Partition, []byte(state)), nil)
}

func (c *consumer) checkpoint() []byte {
	c.t.Helper()
	token, err := c.Checkpoint(0)
	check.Equal(c.t, err, nil)
	return token
}

// The coordinator's side.

func (c *consumer) order(kind uint8, partition int, epoch, value uint64) {
	c.t.Helper()
	c.a.tell(wire.TypeOrder, wire.Note{Partition: partition, Epoch: epoch, Kind: kind, Value: value})
}

// assign gives the member a new partition, which every daemon grants.
func (c *consumer) assign(partition int, epoch uint64) {
	c.t.Helper()
	c.order(wire.OrderStart, partition, epoch, 0)
	c.grantAll(partition, epoch)
}

func (c *consumer) grantAll(partition int, epoch uint64) {
	c.t.Helper()
	for _, d := range c.daemons {
		if d.Connected() {
			d.tell(wire.TypeGranted, wire.Note{Partition: partition, Epoch: epoch})
		}
	}
}

// own is assign, after which the application is handling Assigned.
func (c *consumer) own(partition int, epoch uint64) {
	c.t.Helper()
	c.assign(partition, epoch)
	c.reads(fmt.Sprintf("Assigned %d@%d new", partition, epoch))
	c.forget()
}

// revoke takes 0@1 away. The application gives the state, unless it is empty.
func (c *consumer) revoke(state string) {
	c.t.Helper()
	c.order(wire.OrderRevoke, 0, 1, 0)
	if c.reads("Revoked 0@1"); state != "" {
		c.gives(state)
	}
	c.reads("empty")
}

// fetch returns the chunks of the parcel that 0@1 has left.
func (c *consumer) fetch() []wire.Chunk {
	c.t.Helper()
	c.a.chunks = nil
	for offset, total := 0, 1; offset < total; offset += wire.ChunkBytes {
		c.order(wire.OrderFetch, 0, 1, uint64(offset))
		check.Equal(c.t, len(c.a.chunks), offset/wire.ChunkBytes+1)
		total = c.a.chunks[0].Total
	}
	return c.a.chunks
}

func (c *consumer) store(chunks ...wire.Chunk) {
	c.t.Helper()
	for _, chunk := range chunks {
		c.a.tell(wire.TypeChunk, chunk)
	}
}

// successor returns another member, which has resumed from that parcel as 0@2 and has yet to read.
func (c *consumer) successor() *consumer {
	c.t.Helper()
	next := newMember(c.t, func(s *setup) { *s = c.setup })
	next.store(c.fetch()...)
	next.forget()
	next.order(wire.OrderResume, 0, 2, 1)
	next.grantAll(0, 2)
	return next
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func words(all ...string) string { return strings.Join(strings.Fields(strings.Join(all, " ")), " ") }

// daemon plays the other end of one link.
type daemon struct {
	*session.Link
	c       *consumer
	id      uint64
	history wire.History

	woken  bool
	hello  wire.Hello
	heard  []string // all but credit and heartbeats
	chunks []wire.Chunk
}

// accept takes a connection and its Hello.
func (d *daemon) accept() {
	d.woken, d.heard = false, nil
	d.hello = must(wire.ParseHello(d.Open(d.c.now, 0)[frame.HeaderBytes:]))
}

func (d *daemon) welcome() {
	d.c.t.Helper()
	d.accept()
	d.tell(frame.TypeWelcome, wire.Welcome{Welcome: frame.Welcome{Features: d.c.hello.Features, Daemon: d.id}, History: d.history})
}

func (d *daemon) connect() {
	d.c.t.Helper()
	d.welcome()
	d.tell(frame.TypeDeclaration, d.c.shape)
}

func (d *daemon) down(why error) {
	d.Down(d.c.now, why)
	d.c.flush()
}

func (d *daemon) cut() { d.down(io.EOF) }

func (d *daemon) send(t frame.Type, payload []byte) {
	d.c.t.Helper()
	if d.Idle() {
		d.c.t.Fatalf("%s is not connected", d.Describe())
	}
	b := buffers.Get(len(payload))
	copy(b.B, payload)
	if err := d.Receive(d.c.now, t, b); err != nil {
		d.down(err)
	}
	d.c.flush()
}

func (d *daemon) tell(t frame.Type, m frame.Message) { d.c.t.Helper(); d.send(t, m.Append(nil)) }

func (d *daemon) phase(p wire.Phase) { d.c.t.Helper(); d.tell(wire.TypePhase, p) }

func (d *daemon) close(code frame.Code) {
	d.c.t.Helper()
	d.tell(frame.TypeClose, wire.Close{Reason: frame.Errorf(code, "its reason")})
}

// write takes one output, and reports whether there was any.
func (d *daemon) write() bool {
	out := bytes.Join(d.Output(d.c.now, nil), nil)
	for rest := out; len(rest) > 0; {
		h, payload, err := frame.Decode(rest, math.MaxInt)
		check.Equal(d.c.t, err, nil)
		rest, d.heard = rest[frame.HeaderBytes+len(payload):], append(d.heard, lines(h.Type, payload)...)
		if h.Type == wire.TypeChunk {
			d.chunks = append(d.chunks, must(wire.ParseChunk(payload)))
		}
	}
	return len(out) > 0
}

// lines is transcript.Line for the frames of a member. Each confirmation has a line of its own.
func lines(t frame.Type, payload []byte) (all []string) {
	n, _ := wire.ParseNote(payload)
	epoch := fmt.Sprint(n.Partition, "@", n.Epoch)
	switch t {
	case frame.TypeCredit, frame.TypeHeartbeat:
		return nil
	case wire.TypeConfirms:
		for _, c := range must(wire.ParseConfirms(nil, payload)) {
			all = append(all, fmt.Sprintf("confirm %d %s mark=%d", c.Partition, transcript.Position(c.Position), c.Mark))
		}
		return all
	case wire.TypeClaim:
		return []string{fmt.Sprint("claim ", epoch, " since=", n.Value)}
	case wire.TypeYield:
		return []string{words("yield", epoch, when(n.Kind == wire.YieldClean, "clean"))}
	case wire.TypeHolding:
		kind := []string{"nothing", "running", "ended", "parcel"}[n.Kind]
		return []string{words("holding", epoch, kind, when(n.Kind == wire.HoldsNothing && n.Value > 0, fmt.Sprint("highest=", n.Value)))}
	case wire.TypeJoin:
		j := must(wire.ParseJoin(payload))
		return []string{words("join", j.Name, when(j.Here, "here"))}
	case wire.TypePhase:
		p := must(wire.ParsePhase(payload))
		return []string{words("phase", when(p&wire.PhaseLeaving != 0, "leaving"), when(p&wire.PhaseEnded != 0, "ended"))}
	case wire.TypeChunk:
		return []string{"chunk"}
	case wire.TypeStored:
		return []string{"stored" + transcript.Line(t, payload)}
	}
	return []string{transcript.Line(t, payload)}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// hears checks all that the daemon has heard since the last check.
func (d *daemon) hears(patterns ...string) { d.c.t.Helper(); d.hearsOf("", patterns...) }

// hearsOf checks only the lines that start with a word.
func (d *daemon) hearsOf(word string, patterns ...string) {
	d.c.t.Helper()
	d.c.flush()
	check.Lines(d.c.t, slices.DeleteFunc(d.heard, func(line string) bool { return !strings.HasPrefix(line, word) }), patterns...)
	d.heard = nil
}

// feed is a producer as a daemon presents it for one partition.
type feed struct {
	wire.Input
	d   *daemon
	seq uint64
}

type change func(*frame.Producer)

func at(next uint64, skip int) change {
	return func(p *frame.Producer) { p.Position.Next, p.Position.Skip = next, skip }
}
func watermark(w int64) change { return func(p *frame.Producer) { p.Position.Watermark = w } }
func barrier(id uint64) change { return func(p *frame.Producer) { p.Position.Barrier = id } }

func ended(p *frame.Producer)     { p.Position.Next, p.Position.Ended = max(1, p.Position.Next), true }
func done(p *frame.Producer)      { ended(p); p.Position.Done = true }
func replacing(p *frame.Producer) { p.Position.Replace = true }

// producer returns one that is a daemon's own. The later its incarnation, the later it started.
func producer(incarnation uint64, index int, changes ...change) frame.Producer {
	p := frame.Producer{Local: true, Grace: grace, Position: frame.Position{Incarnation: incarnation, Index: index, Started: int64(incarnation), Watermark: math.MinInt64}}
	for _, change := range changes {
		change(&p)
	}
	return p
}

func (d *daemon) input(partition int, incarnation uint64, index int, changes ...change) *feed {
	d.c.t.Helper()
	p := producer(incarnation, index, changes...)
	f := &feed{wire.Input{Partition: partition, Producer: p}, d, p.Position.Next}
	if d.hello.Member() {
		d.tell(wire.TypeInput, f.Input)
	} else {
		d.tell(frame.TypeProducer, p)
	}
	return f
}

// span is whole fragments of one partition.
type span struct {
	partition int
	bytes     []byte
}

func (s span) then(next span) span { return span{s.partition, slices.Concat(s.bytes, next.bytes)} }

func (f *feed) fragment(kind frame.Kind, count int, body []byte) span {
	b := append(make([]byte, frame.RunHeaderBytes), body...)
	frame.Run{Kind: kind, Count: count, Length: len(body), Incarnation: f.Producer.Position.Incarnation, Seq: f.seq}.Put(b)
	f.seq++
	return span{f.Partition, b}
}

// records returns a fragment with a record for each letter.
func (f *feed) records(letters string) span {
	var body []byte
	for _, letter := range []byte(letters) {
		body = frame.AppendRecord(body, nil, []byte{letter})
	}
	return f.fragment(frame.KindRecords, len(letters), body)
}

func (f *feed) marker(kind frame.Kind, value int64) span {
	return f.fragment(kind, 0, frame.AppendNumbers(nil, 0, uint64(value))[frame.HeaderBytes:])
}

// data sends spans in one frame, after their layout.
func (d *daemon) data(spans ...span) {
	d.c.t.Helper()
	var layout wire.Layout
	var payload []byte
	for _, s := range spans {
		layout, payload = append(layout, wire.Span{Partition: s.partition, Bytes: len(s.bytes)}), append(payload, s.bytes...)
	}
	if d.hello.Member() {
		d.tell(wire.TypeLayout, layout)
	}
	d.send(frame.TypeData, payload)
}

// send sends a fragment for each text.
func (f *feed) send(fragments ...string) {
	f.d.c.t.Helper()
	for _, letters := range fragments {
		f.d.data(f.records(letters))
	}
}

func (f *feed) event(kind frame.Kind, value int64) { f.d.c.t.Helper(); f.d.data(f.marker(kind, value)) }

func (f *feed) end() { f.d.c.t.Helper(); f.event(frame.KindEnd, 0) }
