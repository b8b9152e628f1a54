package session_test

import (
	"bytes"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestAPartitionIsClaimedAtEveryDaemonBeforeTheApplicationReads(t *testing.T) {
	for name, test := range map[string]struct {
		kind   uint8
		origin string
	}{
		"start":                  {wire.OrderStart, "new"},
		"adopt":                  {wire.OrderAdopt, "orphaned"},
		"resume, with no parcel": {wire.OrderResume, "orphaned"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newMember(t)
			c.order(test.kind, 1, 3, 0)
			c.wasNotified(true)
			c.a.hears("claim 1@3 since=3")
			c.b.hears("claim 1@3 since=3")
			c.reads("Assigned 1@3 "+test.origin, "empty")
		})
	}
}

func TestANewPartitionHasHadNoWatermark(t *testing.T) {
	c, f := newOwner(t)
	f.event(frame.KindWatermark, -5)
	c.reads("Watermark -5")
}

func TestAnOrderAboutAPartitionThatDoesNotExistIsMalformed(t *testing.T) {
	c := newMember(t)
	c.order(wire.OrderStart, 2, 1, 0)
	is(t, c.Err(), frame.CodeMalformed)
}

func TestALostPartitionIsYieldedAndNothingMoreOfItIsHandedOut(t *testing.T) {
	for name, test := range map[string]struct {
		lose    func(*consumer)
		holding string
	}{
		"dropped":   {func(c *consumer) { c.order(wire.OrderDrop, 0, 1, 0) }, "holding 0@1 nothing"},
		"denied":    {func(c *consumer) { c.b.tell(wire.TypeDenied, wire.Note{Epoch: 1, Value: 7}) }, "holding 0@1 nothing highest=7"},
		"forfeited": {func(c *consumer) { c.Forfeit(0); c.Forfeit(0) }, "holding 0@1 nothing"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newMember(t, manually)
			c.own(0, 1)
			c.b.input(0, 1, 0, watermark(5)).send("a")
			c.forget()
			test.lose(c)
			c.wasNotified(true)
			c.a.hears("yield 0@1", test.holding)
			c.b.hears("yield 0@1")
			c.reads("Lost 0@1", "empty")
			_, err := c.Checkpoint(0)
			is(t, err, frame.CodeInvalid)
		})
	}
}

func TestWordOfAnotherEpochOrPartitionTakesNothingAway(t *testing.T) {
	c, f := newOwner(t)
	c.b.tell(wire.TypeDenied, wire.Note{Epoch: 2, Value: 7})
	c.b.tell(wire.TypeDenied, wire.Note{Partition: 1, Epoch: 1, Value: 7})
	c.order(wire.OrderRevoke, 0, 2, 0)
	c.order(wire.OrderDrop, 0, 2, 0)
	c.Forfeit(1)
	c.a.hears("holding 0@2 nothing")
	f.send("a")
	c.reads("a", "empty")
}

func TestAnOrderToOwnAPartitionEndsItsEarlierEpoch(t *testing.T) {
	c, _ := newOwner(t)
	c.order(wire.OrderAdopt, 0, 3, 0)
	c.b.hears("yield 0@1", "claim 0@3 since=3")
	c.reads("Lost 0@1", "Assigned 0@3 orphaned", "empty")
}

func TestAPartitionThatIsLostWhileItIsRevokedGivesItsStateBack(t *testing.T) {
	c, _ := newOwner(t)
	c.order(wire.OrderRevoke, 0, 1, 0)
	c.reads("Revoked 0@1")
	c.gives("s")
	c.order(wire.OrderDrop, 0, 1, 0)
	c.reads("NotTaken 0@1 s", "empty")
	c.a.hears("yield 0@1", "holding 0@1 nothing")
}

func TestProducersOfAPartitionThatHasGoneDoNotConcernTheMember(t *testing.T) {
	c, _ := newOwner(t)
	c.revoke("")
	c.b.input(0, 2, 0) // a rival of #1
	c.reads("empty")
}

func TestForfeitStopsInsideAFragmentAndConfirmsNoMore(t *testing.T) {
	c, f := newOwner(t, manually)
	f.send("abc")
	c.reads("a")
	before := c.checkpoint()
	c.Forfeit(0)
	check.Equal(t, bytes.Equal(c.checkpoint(), before), true)
	c.Confirm()
	c.reads("Lost 0@1", "empty")
	c.b.hears("yield 0@1")
}

func TestForfeitLeavesTheRecordsOfOtherPartitions(t *testing.T) {
	c, f := newOwner(t)
	c.own(1, 1)
	f.send("ab")
	c.reads("a")
	c.Forfeit(1)
	c.reads("b", "Lost 1@1", "empty")
}

func TestAFixedConsumerHasNothingToGiveUp(t *testing.T) {
	c := newFixed(t, nil)
	c.b.input(0, 1, 0).send("a")
	c.Forfeit(0)
	is(t, c.HandOver(0, nil), frame.CodeInvalid)
	c.leaves("done")
	c.reads("a")
}

func TestAMemberGivesUpOnAnUnknownProducerOnlyIfItsEndMayBeForgotten(t *testing.T) {
	granted := func(flags uint8, changes ...change) func(*consumer) *consumer {
		return func(c *consumer) *consumer {
			c.order(wire.OrderAdopt, 0, 1, 0)
			c.b.tell(wire.TypeGranted, wire.Note{Epoch: 1, Kind: flags})
			c.b.input(0, 1, 0, changes...)
			return c
		}
	}
	adopted := func(value uint64) func(*consumer) *consumer {
		return func(c *consumer) *consumer { c.order(wire.OrderAdopt, 0, 1, value); return c }
	}
	handedOver := func(value uint64) func(*consumer) *consumer {
		return func(c *consumer) *consumer {
			adopted(value)(c).reads("Assigned *")
			c.revoke("")
			return c.successor()
		}
	}
	replayed := func(p *frame.Producer) { p.Position.Next, p.Replayed = 1, 1 }
	for name, test := range map[string]struct {
		take  func(*consumer) *consumer
		doubt bool
	}{
		"adopted":                                {adopted(0), false},
		"adopted from an earlier coordinator":    {adopted(1), true},
		"handed over":                            {handedOver(0), false},
		"handed over in doubt":                   {handedOver(1), true},
		"granted after a suspect holder":         {granted(wire.GrantedReplaced | wire.GrantedSuspect), true},
		"with a past that the daemon knows":      {granted(wire.GrantedReplaced, replayed), false},
		"with a past that the daemon never knew": {granted(0, replayed), true},
	} {
		t.Run(name, func(t *testing.T) {
			if c := test.take(newMember(t, producers(2))); test.doubt {
				c.failsAfter(grace, "*nothing is known of producer*")
			} else {
				c.outlasts(2 * grace)
			}
		})
	}
}
