package session_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// takes checks the next batch. Each of its records is a partition and a value.
func (c *consumer) takes(want ...string) {
	c.t.Helper()
	if !c.AtHand() {
		check.Equal(c.t, c.describe(c.Advance(func() time.Time { return c.now })), "done")
	}
	batch, ok := c.TakeBatch(nil)
	check.Equal(c.t, ok, true)
	var got []string
	for _, r := range batch {
		got = append(got, fmt.Sprintf("%d%s", r.Partition, r.Value))
	}
	check.Lines(c.t, got, want...)
}

func TestABatchCrossesPartitionsAndKeepsItsFrame(t *testing.T) {
	c, f := newOwner(t)
	c.own(1, 1)
	g := c.b.input(1, 1, 0)
	c.b.spans(f.records("a").then(f.records("b")), g.records("x"), f.records("c"))
	g.send("y")
	held := c.Buffered()
	c.takes("0a", "0b", "1x", "0c")
	check.Equal(t, c.Buffered(), held)
	c.takes("1y")
}

func TestConfirmingABatchDoesNotConfirmTheEventAfterIt(t *testing.T) {
	c, f := newOwner(t, manually)
	c.b.spans(f.records("a").then(f.marker(frame.KindWatermark, 5)))
	c.takes("0a")
	c.Confirm()
	c.b.hears("confirm 0 #1 next=1 mark=1")
	c.reads("Watermark 5")
}

func TestOneLayoutMayDescribeSeveralFrames(t *testing.T) {
	c, f := newOwner(t)
	first, second := f.records("a").bytes, f.records("bc").bytes
	c.b.tell(wire.TypeLayout, wire.Layout{{Bytes: len(first)}, {Bytes: len(second)}})
	c.b.send(frame.TypeData, first)
	c.b.send(frame.TypeData, second)
	c.reads("a", "b", "c", "empty")
}

func TestDataMustMatchItsLayout(t *testing.T) {
	const least = frame.RunHeaderBytes
	layout := func(c *consumer, sizes ...int) {
		var l wire.Layout
		for _, n := range sizes {
			l = append(l, wire.Span{Bytes: n})
		}
		c.b.tell(wire.TypeLayout, l)
	}
	data := func(c *consumer, n int) { c.b.send(frame.TypeData, make([]byte, n)) }
	for name, test := range map[string]struct {
		send func(*consumer)
		want error
	}{
		"room for just a header": {func(c *consumer) { layout(c, least) }, nil},
		"no room for a fragment": {func(c *consumer) { layout(c, least-1) }, frame.CodeMalformed},
		"two layouts in a row":   {func(c *consumer) { layout(c, 100); layout(c, 100) }, frame.CodeMalformed},
		"no layout":              {func(c *consumer) { data(c, 100) }, frame.CodeMalformed},
		"part of a span":         {func(c *consumer) { layout(c, 100); data(c, 99) }, frame.CodeMalformed},
		"more than the spans":    {func(c *consumer) { layout(c, 100); data(c, 200) }, frame.CodeMalformed},
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := newOwner(t)
			test.send(c)
			is(t, c.Err(), test.want)
		})
	}
}

func TestAGrantLastsOnlyForItsConnection(t *testing.T) {
	c, f := newOwner(t)
	c.b.cut()
	c.reconnect(c.b)
	f.send("a")
	c.reads("empty")
	c.grantAll(0, 1)
	c.b.input(0, 1, 0).send("a")
	c.reads("a")
}

func TestABarrierThatADaemonRepeatsIsToldOnce(t *testing.T) {
	c, _ := newOwner(t)
	c.b.input(0, 1, 0, at(1, 0), barrier(3))
	c.b.input(0, 1, 0, at(1, 0), barrier(3))
	c.reads("Barrier 3", "empty")
}

func TestOneConfirmationCoversAFrameEvenAfterABarrier(t *testing.T) {
	c, f := newOwner(t)
	f.event(frame.KindBarrier, 3)
	c.reads("Barrier 3", "empty")
	c.forget()
	c.b.spans(f.records("a"), f.records("b"), f.records("c"))
	c.reads("a", "b", "c", "empty")
	c.b.hears("confirm 0 #1 next=4 barrier=3 resolved=3 mark=3")
}

func TestOneConfirmationCoversAFrameWhileProducersJoin(t *testing.T) {
	c, f := newOwner(t, open)
	c.b.spans(f.records("a"), f.records("b"), f.records("c"))
	c.reads("a", "b")
	c.b.input(0, 2, 0)
	c.reads("c", "empty")
	c.b.hears("confirm 0 #1 next=3 mark=3")
}

func TestStoredRecordsAreTakenLikeAnyOthers(t *testing.T) {
	c := idleFixed(t, nil)
	c.Fail(c.now, frame.CodeStored)
	c.Hand(0, 1, 2, frame.AppendRecord(frame.AppendRecord(nil, nil, []byte("a")), nil, []byte("b")))
	c.takes("1a", "1b")
}

func TestARunIsInMemoryOnlyOnceADaemonHasDeclaredIt(t *testing.T) {
	c := idleFixed(t, nil)
	c.a.connect()
	check.Equal(t, c.Declared(), false)
	c.reconnect(c.b)
	check.Equal(t, c.Declared(), true)
}
