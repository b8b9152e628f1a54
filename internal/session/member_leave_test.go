package session_test

import (
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// leaver returns a member that is leaving, and has given the state of 0@1 in a Revoked that it is still handling.
func leaver(t *testing.T) *consumer {
	t.Helper()
	c, _ := newOwner(t)
	c.leaves("Revoked 0@1")
	c.gives("s")
	return c
}

func TestAMemberLeavesAsSoonAsItsStateIsTaken(t *testing.T) {
	c := leaver(t)
	c.leaves("empty")
	c.a.hears("phase leaving", "yield 0@1 clean", "holding 0@1 parcel")
	c.order(wire.OrderForget, 0, 1, 0)
	c.leaves("done")
	c.a.hears("holding 0@1 nothing", "close *")
}

func TestLeaveWaitsForAGraceAfterAParcelWasLastMadeOrFetched(t *testing.T) {
	for name, before := range map[string]func(*consumer){
		"made at once":  func(c *consumer) { c.leaves("empty") },
		"made slowly":   func(c *consumer) { c.pass(2 * grace); c.leaves("empty") },
		"fetched later": func(c *consumer) { c.leaves("empty"); c.pass(grace); c.fetch() },
	} {
		t.Run(name, func(t *testing.T) {
			c := leaver(t)
			before(c)
			c.pass(grace)
			c.leaves("empty")
			c.forget()
			c.pass(1)
			c.wasNotified(true)
			c.leaves("NotTaken 0@1 s", "state not taken: * partition 0: *")
		})
	}
}

func TestLeaveStopsWaitingForGoodWhenItIsToldTo(t *testing.T) {
	c := leaver(t)
	c.leaves("empty")
	c.StopWaiting()
	c.fetch()
	c.leaves("NotTaken 0@1 s", "state not taken: *")
}

func TestLeaveListsInOrderThePartitionsThatNobodyTook(t *testing.T) {
	c, _ := newOwner(t)
	c.own(1, 1)
	c.leaves("Revoked 0@1")
	c.gives("s")
	c.leaves("Revoked 1@1")
	c.gives("t")
	c.leaves("empty")
	c.order(wire.OrderDrop, 1, 1, 0)
	c.order(wire.OrderDrop, 0, 1, 0)
	c.leaves("NotTaken 1@1 t", "NotTaken 0@1 s", "state not taken: * partitions 0, 1: *")
}

func TestStateThatWasGivenBackEarlierIsNoErrorOfLeave(t *testing.T) {
	c, _ := newOwner(t)
	c.revoke("s")
	c.order(wire.OrderDrop, 0, 1, 0)
	c.reads("NotTaken 0@1 s")
	c.leaves("done")
}

func TestALeavingMemberHearsOnlyOfOwnershipAndPassesOnWhatItIsGiven(t *testing.T) {
	c := newMember(t)
	c.own(0, 1)
	c.b.input(0, 1, 0, watermark(5)).send("a")
	c.leaves("Revoked 0@1", "empty")
	c.assign(1, 1)
	c.leaves("Assigned 1@1 new", "Revoked 1@1", "empty")
}

func TestLeaveConfirmsWhatTheApplicationIsDoneWith(t *testing.T) {
	for name, test := range map[string]struct {
		reads   []string
		state   bool
		confirm string
		again   []string
	}{
		"inside a fragment":             {[]string{"a", "b"}, false, "confirm 0 #1 skip=1 mark=1", []string{"b?", "c?", "d"}},
		"inside a fragment, with state": {[]string{"a", "b"}, true, "confirm 0 #1 skip=2 mark=2", []string{"c", "d"}},
		"at its last record":            {[]string{"a", "b", "c"}, false, "confirm 0 #1 skip=2 mark=2", []string{"c?", "d"}},
	} {
		t.Run(name, func(t *testing.T) {
			c, f := newOwner(t)
			f.send("abc")
			c.reads(test.reads...)
			if c.leaves("Revoked 0@1"); test.state {
				c.gives("s")
			}
			c.leaves("empty")
			c.b.hearsOf("confirm", test.confirm)
			next := c.successor()
			next.reads("Assigned *")
			next.b.input(0, 1, 0).send("abc", "d")
			next.reads(test.again...)
		})
	}
}

func TestALeavingMembersCheckpointIsNotBehindWhatADaemonKnowsToBeConfirmed(t *testing.T) {
	c, f := newOwner(t, manually)
	f.send("ab")
	c.reads("a")
	c.b.input(0, 1, 0, at(4, 0))
	c.leaves("Revoked 0@1")
	c.covers("#1 next=4")
}

func TestAMemberThatHasReadToTheEndHasNothingToHandOver(t *testing.T) {
	c, f := newOwner(t, manually)
	f.send("a")
	c.reads("a")
	c.a.phase(wire.PhaseEnded)
	c.reads("EOF")
	c.leaves("done")
}

func TestAMemberThatAskedForMoreAfterItsLastRecordClosesAsFinished(t *testing.T) {
	c, f := newOwner(t)
	f.send("a")
	c.reads("a")
	c.Asked()
	c.a.phase(wire.PhaseEnded | wire.PhaseDismissed)
	c.Close(c.now)
	check.Equal(t, c.Err(), nil)
	c.b.hears("confirm 0 #1 next=1 mark=1", "close "+frame.Errorf(frame.CodeFinished, "*").Error())
}

func TestNothingIsHandedOutAfterClose(t *testing.T) {
	c, f := newOwner(t)
	f.send("a", "b")
	c.a.phase(wire.PhaseEnded)
	c.Close(c.now)
	c.reads("empty")
}
