package group

import (
	"errors"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestAHoldingThatCannotBeIsMalformed(t *testing.T) {
	r := newRig(t, 1)
	m := r.join(true)
	for name, n := range map[string]wire.Note{
		"a partition out of range": {Partition: 1, Epoch: 1, Kind: wire.HoldsRunning},
		"no epoch":                 {Kind: wire.HoldsRunning},
		"an unknown kind":          {Epoch: 1, Kind: wire.HoldsParcel + 1},
		"an empty parcel":          {Epoch: 1, Kind: wire.HoldsParcel},
		"a parcel over the limit":  {Epoch: 1, Kind: wire.HoldsParcel, Value: wire.MaxParcelBytes + 1},
	} {
		if err := r.Holding(r.now, &m.Member, n); !errors.Is(err, frame.CodeMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	r.say(m, wire.Note{Epoch: 1, Kind: wire.HoldsParcel, Value: wire.MaxParcelBytes})
}

func TestAnOrderThatIsLostWithItsLinkIsGivenAgain(t *testing.T) {
	t.Run("revoke", func(t *testing.T) {
		h := handoverAt(t, revokeSent)
		h.cut(h.old)
		h.report(h.old, 0, h.kept, holds(wire.HoldsRunning, h.parcel))
		h.old.want(t, wire.OrderRevoke)
	})
	t.Run("forget", func(t *testing.T) {
		h := handoverAt(t, forgetSent)
		h.cut(h.old)
		h.report(h.old, 0, h.kept, h.parcel)
		h.old.want(t, wire.OrderForget)
		h.next.want(t)
	})
	t.Run("resume", func(t *testing.T) {
		h := handoverAt(t, resumeSent)
		h.cut(h.next)
		h.report(h.next, 0, h.parcel)
		h.resumes(h.next)
	})
}

func TestAReportWithoutTheParcelAnswersAnOrderToForget(t *testing.T) {
	h := handoverAt(t, forgetSent)
	h.cut(h.old)
	h.next.want(t)
	h.report(h.old, 0, h.kept)
	h.resumes(h.next)
}

func TestAnEndThatCrossesARevokeDoesNotRepeatIt(t *testing.T) {
	h := handoverAt(t, revokeSent)
	h.say(h.old, holds(wire.HoldsEnded, h.parcel))
	h.old.want(t)
}

func TestAPartitionThatHasEndedIsHandedOverLikeAnyOther(t *testing.T) {
	r := newRig(t, 2)
	old := r.join(false)
	r.wait(timeout)
	order := old.want(t, wire.OrderStart, wire.OrderStart)
	r.say(old, holds(wire.HoldsEnded, order))
	r.join(false)
	check.Equal(t, old.want(t, wire.OrderRevoke).Epoch, order.Epoch)
}

func TestAParcelIsForgottenOnlyWhenItsCopyIsWithAMemberThatIsPresent(t *testing.T) {
	h := handoverAt(t, chunksSent)
	h.join(false) // the group changes before the copy is acknowledged
	h.old.want(t)
	h.cut(h.next)
	h.startReport(h.next, h.parcel)
	h.old.want(t)
	h.enter(h.next, 0)
	h.old.want(t, wire.OrderForget)
}

func TestWhatSurvivesTheLossOfTheOldOwner(t *testing.T) {
	for name, c := range map[string]struct {
		step
		orders []uint8 // for the next owner, which adopts partition 0 in any case
	}{
		"nothing before there is a parcel": {revokeSent, []uint8{wire.OrderAdopt, wire.OrderAdopt}},
		"nothing of part of a parcel":      {fetchesSent, []uint8{wire.OrderDrop, wire.OrderAdopt, wire.OrderAdopt}},
		"a parcel that has all been sent":  {chunksSent, []uint8{wire.OrderAdopt, wire.OrderResume}},
		"one that it was told to forget":   {forgetSent, []uint8{wire.OrderAdopt, wire.OrderResume}},
	} {
		t.Run(name, func(t *testing.T) {
			h := handoverAt(t, c.step)
			h.drop(h.old)
			h.next.want(t, c.orders...)
		})
	}
}

func TestTheOldOwnerResumesWhenTheNextGoesDuringTheRelay(t *testing.T) {
	for name, goes := range map[string]func(*rig, *peer){"cut off": (*rig).cut, "removed": (*rig).drop} {
		t.Run(name, func(t *testing.T) {
			h := handoverAt(t, fetchesSent)
			goes(h.rig, h.next)
			h.resumes(h.old)
		})
	}
}

func TestWhenTheNextOwnerIsLostTheOldOneSaysWhetherItHasForgotten(t *testing.T) {
	t.Run("it has", func(t *testing.T) {
		h := handoverAt(t, forgetSent)
		h.drop(h.next)
		h.old.want(t)
		h.say(h.old, holds(wire.HoldsNothing, h.parcel))
		h.old.want(t, wire.OrderAdopt)
	})
	t.Run("it never got the order", func(t *testing.T) {
		h := handoverAt(t, forgetSent)
		h.drop(h.next)
		h.cut(h.old)
		h.report(h.old, 0, h.kept, h.parcel)
		h.resumes(h.old)
	})
}

func TestAParcelIsOutOfDateOnceAnotherMemberHasAdoptedItsPartition(t *testing.T) {
	h := handoverAt(t, resumeSent)
	h.drop(h.next)
	h.old.want(t, wire.OrderAdopt)
	h.drop(h.old)
	for range 2 { // the first orders are lost too
		h.report(h.next, 0, h.parcel)
		h.next.want(t, wire.OrderDrop, wire.OrderAdopt, wire.OrderAdopt)
		h.cut(h.next)
	}
}

func TestAHigherEpochEndsAHandover(t *testing.T) {
	for name, at := range map[string]step{"during the relay": fetchesSent, "after it": chunksSent} {
		t.Run(name, func(t *testing.T) {
			h := handoverAt(t, at)
			h.startReport(newPeer(true), wire.Note{Partition: 1, Epoch: h.parcel.Epoch + 1, Kind: wire.HoldsRunning})
			check.Equal(t, h.old.want(t, wire.OrderDrop).Epoch, h.parcel.Epoch)
			check.Equal(t, h.next.want(t, wire.OrderDrop).Epoch, h.parcel.Epoch)
		})
	}
}

func TestARivalForTheSameEpochIsToldToDropIt(t *testing.T) {
	for name, c := range map[string]struct {
		step
		kind uint8
	}{
		"a parcel of an owner that has not stopped": {revokeSent, wire.HoldsParcel},
		"an owner of what is in a parcel":           {fetchesSent, wire.HoldsRunning},
		"a third copy of a parcel":                  {chunksSent, wire.HoldsParcel},
	} {
		t.Run(name, func(t *testing.T) {
			h := handoverAt(t, c.step)
			claim := h.parcel
			claim.Kind = c.kind
			check.Equal(t, h.join(true, claim).want(t, wire.OrderDrop).Epoch, h.parcel.Epoch)
			h.old.want(t)
			h.next.want(t)
		})
	}
}

func TestARestartedCoordinatorLeavesOneOfTwoCopiesBeforeAnybodyStarts(t *testing.T) {
	r, parcel := newRig(t, 1), wire.Note{Epoch: 7, Kind: wire.HoldsParcel, Value: 1}
	first, second := r.join(true, parcel), r.join(true, parcel)
	r.wait(timeout)
	second.want(t, wire.OrderForget)
	first.want(t)
	r.say(second, holds(wire.HoldsNothing, parcel))
	check.Equal(t, first.want(t, wire.OrderResume).Value, parcel.Epoch)
}

func TestALeaverKeepsItsParcelUntilNobodyIsLeftToTakeIt(t *testing.T) {
	r := newRig(t, 1)
	leaver, absent := r.join(false), r.join(false)
	r.wait(timeout)
	parcel := parcelOf(leaver.want(t, wire.OrderStart), 1)
	r.cut(absent)
	r.enter(leaver, wire.PhaseLeaving)
	r.say(leaver, parcel)
	r.wait(timeout)
	leaver.want(t)
	r.wait(tick)
	check.Equal(t, leaver.want(t, wire.OrderDrop).Epoch, parcel.Epoch)
	r.join(false).want(t, wire.OrderAdopt)
}
