package group

import (
	"testing"

	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

const dismissed = wire.PhaseEnded | wire.PhaseDismissed

// endedGroup has two members that have been told of the end, and have not answered. The first
// owns the only partition, under the order that is returned.
func endedGroup(t *testing.T) (r *rig, owner, other *peer, order wire.Note) {
	r = newRig(t, 1)
	owner, other = r.join(false), r.join(false)
	r.wait(timeout)
	order = owner.want(t, wire.OrderStart)
	r.say(owner, holds(wire.HoldsEnded, order))
	owner.wantPhases(t, 0, wire.PhaseEnded)
	other.wantPhases(t, 0, wire.PhaseEnded)
	return r, owner, other, order
}

func TestMembersAreDismissedOnceWhenAllKnowOfTheEnd(t *testing.T) {
	r, owner, other, _ := endedGroup(t)
	r.enter(owner, wire.PhaseEnded)
	r.wait(timeout)
	owner.wantPhases(t)
	r.enter(other, wire.PhaseEnded)
	r.wait(timeout)
	owner.wantPhases(t, dismissed)
	other.wantPhases(t, dismissed)
}

func TestNothingMovesAfterTheEnd(t *testing.T) {
	r, owner, other, order := endedGroup(t)
	r.say(owner, holds(wire.HoldsNothing, order))
	r.enter(owner, wire.PhaseLeaving)
	owner.want(t)
	other.want(t)
}

func TestANewcomerAfterTheEndIsLateAndNotWaitedFor(t *testing.T) {
	r, owner, other, _ := endedGroup(t)
	late, resumed := r.join(false), r.join(true)
	late.wantPhases(t, wire.PhaseLate)
	for _, m := range []*peer{owner, other, resumed} {
		r.enter(m, wire.PhaseEnded)
	}
	resumed.wantPhases(t, wire.PhaseEnded, dismissed)
}

func TestARestartedCoordinatorTakesAMembersWordForTheEnd(t *testing.T) {
	for name, partitions := range map[string]int{"with a declaration": 1, "without one": 0} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, partitions)
			fellow, newcomer, witness := r.join(true), r.join(false), newPeer(true)
			r.report(witness, wire.PhaseEnded)
			newcomer.wantPhases(t, 0, wire.PhaseLate)
			r.enter(fellow, wire.PhaseEnded)
			r.wait(timeout - tick) // others may yet return, who have missed the news
			fellow.wantPhases(t, 0, wire.PhaseEnded)
			r.wait(tick)
			fellow.wantPhases(t, dismissed)
			fellow.want(t)
		})
	}
}

func TestAMemberOfAnEndedRunDoesNotEndAGroupThatIsAtWork(t *testing.T) {
	r := newRig(t, 1)
	owner, straggler := r.join(false), newPeer(true)
	r.wait(timeout)
	r.report(straggler, wire.PhaseEnded)
	straggler.wantPhases(t, 0, dismissed)
	owner.wantPhases(t, 0)
	check.Equal(t, r.Ended(), false)
}
