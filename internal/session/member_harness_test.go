package session_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session/consume"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// This is what the tests of groups and checkpoints add to the rig. In their lines of text, 0@1 is
// epoch 1 of partition 0.

const (
	memberTimeout = 2 * timeout
	maxState      = 3 * wire.ChunkBytes
)

// setup is what such a test may choose. Unless it does, the exchange has one producer and two
// partitions, a is the coordinator, and b is another daemon.
type setup struct {
	hello wire.Hello
	shape frame.Declaration
	names [][]string
}

type choice func(*setup)

func manually(s *setup) { manual(&s.hello) }
func noRunID(s *setup)  { s.hello.Run = "" }
func open(s *setup)     { s.shape.Producers = 0 }

func producers(n int) choice         { return func(s *setup) { s.shape.Producers = n } }
func names(names ...[]string) choice { return func(s *setup) { s.names = names } }

func setUp(t *testing.T, choices []choice) *consumer {
	c := &consumer{rig: newRig(t)}
	c.setup = setup{c.greeting(nil), shape(1, 2), [][]string{{"a"}, {"b"}}}
	c.hello.Run, c.hello.Consumer = "r", true
	c.hello.Features |= wire.FeatureCheckpoints
	c.shape.MaxRecordBytes = 1000
	for _, choose := range choices {
		choose(&c.setup)
	}
	return c
}

// idleFixed returns a fixed consumer with index 0, which has restored the token if there is one.
func idleFixed(t *testing.T, token []byte, choices ...choice) *consumer {
	t.Helper()
	c := setUp(t, choices)
	if c.Consumer = consume.New(c.now, c.hello, 1<<20, c.driver()); token != nil {
		check.Equal(t, c.Restore(c.now, 0, token), nil)
	}
	return c.addDaemons()
}

func newFixed(t *testing.T, token []byte, choices ...choice) *consumer {
	t.Helper()
	return idleFixed(t, token, choices...).connectAll()
}

func idleMember(t *testing.T, choices ...choice) *consumer {
	c := setUp(t, choices)
	c.hello.Features, c.hello.MemberTimeout = c.hello.Features|wire.FeatureGroups, memberTimeout
	c.Consumer = consume.NewMember(c.now, c.hello, 1<<20, c.driver(), consume.Group{CoordinatorName: "boss", MaxStateBytes: maxState})
	return c.addDaemons()
}

// newMember returns one that has joined its group, and has no partition yet.
func newMember(t *testing.T, choices ...choice) *consumer {
	t.Helper()
	c := idleMember(t, choices...).connectAll()
	c.a.phase(0)
	c.forget()
	return c
}

// newOwner returns a member that owns 0@1, and the first producer of that, at b.
func newOwner(t *testing.T, choices ...choice) (*consumer, *input) {
	t.Helper()
	c := newMember(t, choices...)
	c.own(0, 1)
	return c, c.b.input(0, 1, 0)
}

func (c *consumer) addDaemons() *consumer {
	for _, d := range c.list(c.names...) {
		d.features = c.hello.Features
	}
	c.tick, c.a, c.b = c.Tick, c.daemons[0], c.daemons[len(c.daemons)-1]
	return c
}

// forget passes over all that has been heard or notified so far.
func (c *consumer) forget() {
	c.settle()
	for _, d := range c.daemons {
		d.heard = nil
	}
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

// leaves is like reads, with calls of Leave.
func (c *consumer) leaves(patterns ...string) {
	c.t.Helper()
	c.calls(func() string { defer c.settle(); return c.describe(c.Leave(c.now)) }, patterns)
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

func (d *daemon) phase(p wire.Phase) { d.r.t.Helper(); d.tell(wire.TypePhase, p) }

func at(next uint64, skip int) change {
	return func(p *frame.Producer) { p.Position.Next, p.Position.Skip = next, skip }
}
func watermark(w int64) change { return func(p *frame.Producer) { p.Position.Watermark = w } }
func barrier(id uint64) change { return func(p *frame.Producer) { p.Position.Barrier = id } }

// input is a feed of one partition.
type input struct {
	feed      *feed
	partition int
}

func (d *daemon) input(partition int, incarnation uint64, index int, changes ...change) *input {
	d.r.t.Helper()
	if !d.hello.Member() {
		return &input{d.producer(incarnation, index, changes...), partition}
	}
	p := local(incarnation, index, changes...)
	d.tell(wire.TypeInput, wire.Input{Partition: partition, Producer: p})
	return &input{&feed{p, d, p.Position.Next}, partition}
}

// span is whole fragments of one partition.
type span struct {
	partition int
	bytes     []byte
}

func (s span) then(next span) span { return span{s.partition, slices.Concat(s.bytes, next.bytes)} }

// records returns a fragment with a record for each letter.
func (in *input) records(letters string) span {
	return span{in.partition, in.feed.records(strings.Split(letters, "")...)}
}

func (in *input) marker(kind frame.Kind, value int64) span {
	return span{in.partition, in.feed.marker(kind, uint64(value))}
}

// spans sends them in one frame, after their layout.
func (d *daemon) spans(spans ...span) {
	d.r.t.Helper()
	var layout wire.Layout
	var fragments [][]byte
	for _, s := range spans {
		layout, fragments = append(layout, wire.Span{Partition: s.partition, Bytes: len(s.bytes)}), append(fragments, s.bytes)
	}
	if d.hello.Member() {
		d.tell(wire.TypeLayout, layout)
	}
	d.data(fragments...)
}

// send sends a fragment for each text.
func (in *input) send(fragments ...string) {
	in.feed.d.r.t.Helper()
	for _, letters := range fragments {
		in.feed.d.spans(in.records(letters))
	}
}

func (in *input) event(kind frame.Kind, value int64) {
	in.feed.d.r.t.Helper()
	in.feed.d.spans(in.marker(kind, value))
}

func (in *input) end() { in.feed.d.r.t.Helper(); in.event(frame.KindEnd, 0) }
