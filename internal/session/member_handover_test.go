package session_test

import (
	"math"
	"strings"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestAHandoverCarriesStateAndEventsAndRepeatsNothing(t *testing.T) {
	c, f := newOwner(t, manually)
	f.send("ab")
	f.event(frame.KindWatermark, 5)
	f.event(frame.KindBarrier, 3)
	c.reads("a", "b", "Watermark 5", "Barrier 3")
	c.revoke("s")
	c.b.hears("confirm 0 #1 next=3 watermark=5 barrier=3 resolved=3 mark=2", "yield 0@1 clean")
	c.a.hears("yield 0@1 clean", "holding 0@1 parcel")
	_, err := c.Checkpoint(0)
	is(t, err, frame.CodeInvalid)

	next := c.successor()
	next.reads("Assigned 0@2 handover s")
	check.Equal(t, next.event.Watermark, 5)
	next.b.hears("claim 0@2 since=1")
	f = next.b.input(0, 1, 0) // as a daemon would that has missed the confirmation
	next.b.hears("confirm 0 #1 next=3 watermark=5 barrier=3 resolved=3 mark=2")
	f.send("ab")
	f.event(frame.KindWatermark, 5)
	f.event(frame.KindBarrier, 3)
	f.send("c")
	next.reads("c", "empty")
}

func TestWithoutStateOnlyUnconfirmedRecordsComeAgainMarked(t *testing.T) {
	c, f := newOwner(t, manually, producers(2))
	c.b.input(0, 2, 1, at(0, 1), watermark(5))
	f.send("a")
	f.event(frame.KindWatermark, 5)
	c.reads("Inherited 1 #2", "a", "Watermark 5")
	c.revoke("")
	c.b.hears("yield 0@1")

	next := c.successor()
	next.reads("Assigned 0@2 handover")
	check.Equal(t, next.event.Watermark, math.MinInt64)
	f = next.b.input(0, 1, 0)
	next.b.input(0, 2, 1, at(0, 1), watermark(5)).send("xy")
	f.send("a")
	f.event(frame.KindWatermark, 5)
	f.send("b")
	next.reads("y", "a?", "Watermark 5", "b")
}

func TestAHandoverDoesNotCarryABarrierThatIsNotConfirmed(t *testing.T) {
	c, f := newOwner(t, manually)
	f.event(frame.KindBarrier, 3)
	c.reads("Barrier 3")
	c.revoke("")
	next := c.successor()
	next.b.input(0, 1, 0).event(frame.KindBarrier, 3)
	next.reads("Assigned *", "Barrier 3")
}

func TestAFragmentThatIsAllSkippedLeavesNothingUnconfirmed(t *testing.T) {
	c := newMember(t, manually)
	c.own(0, 1)
	c.b.tell(wire.TypeGranted, wire.Note{Epoch: 1, Value: 2})
	c.b.input(0, 1, 0, at(1, 2), watermark(5)).send("ab")
	c.reads("Inherited 0 #1", "Watermark 5", "empty")
	c.revoke("")
	c.b.hearsOf("yield", "yield 0@1 clean")
}

func TestAYieldIsCleanOnlyIfNoDaemonCanRepeatARecord(t *testing.T) {
	for name, test := range map[string]struct {
		before func(*consumer)
		yield  string
	}{
		"nothing has come":              {func(*consumer) {}, "yield 0@1 clean"},
		"the producer's daemon is away": {func(c *consumer) { c.b.cut() }, "yield 0@1"},
		"a predecessor has had more":    {func(c *consumer) { c.b.input(0, 1, 0, func(p *frame.Producer) { p.Inherited = 1 }) }, "yield 0@1"},
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := newOwner(t)
			test.before(c)
			c.revoke("s")
			c.a.hearsOf("yield", test.yield)
		})
	}
}

func TestStateIsTakenOnlyInItsRevokedAndUpToTheLimit(t *testing.T) {
	c, _ := newOwner(t)
	is(t, c.HandOver(0, nil), frame.CodeInvalid)
	c.order(wire.OrderRevoke, 0, 1, 0)
	c.reads("Revoked 0@1")
	is(t, c.HandOver(1, nil), frame.CodeInvalid)
	is(t, c.HandOver(0, make([]byte, maxState+1)), frame.CodeTooLarge)
	state := strings.Repeat("abc", maxState/3)
	c.gives(state)
	c.reads("empty")
	next := c.successor()
	next.reads("Assigned 0@2 handover *")
	check.Equal(t, string(next.event.State) == state, true)
}
