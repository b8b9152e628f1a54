package group

import (
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestANewDaemonWaitsOnlyForMembersToConnectAgain(t *testing.T) {
	r := newRig(t, 1)
	m := r.join(false)
	r.wait(timeout/6 - tick)
	m.want(t)
	r.wait(tick)
	check.Equal(t, m.want(t, wire.OrderStart).Epoch, uint64(r.now.UnixMicro()))
}

func TestARestartedCoordinatorWaitsForReportsAndIssuesAboveThem(t *testing.T) {
	r := newRig(t, 1)
	stale := r.join(true, wire.Note{Epoch: 1e15, Kind: wire.HoldsRunning})
	r.wait(timeout - tick)
	owner := r.join(true, wire.Note{Epoch: 2e15, Kind: wire.HoldsParcel, Value: 1})
	stale.want(t, wire.OrderDrop)
	owner.want(t)
	r.wait(tick)
	check.Equal(t, owner.want(t, wire.OrderResume), wire.Note{Epoch: 2e15 + 1, Kind: wire.OrderResume, Value: 2e15})
}

func TestTimeForWhichTheDaemonWasStoppedCountsAgainstNobody(t *testing.T) {
	r := newRig(t, 1)
	owner, other := r.join(false), r.join(false)
	r.wait(timeout)
	heardAt := r.now
	r.now = r.now.Add(time.Minute)
	r.Disconnect(r.now, &owner.Member, heardAt)
	r.wait(timeout)
	other.want(t)
	r.wait(2 * tick)
	other.want(t, wire.OrderAdopt)
}

func TestPartitionsAreGivenOutAsSoonAsTheirNumberIsKnown(t *testing.T) {
	r := newRig(t, 0)
	m := r.join(false)
	r.wait(timeout)
	m.want(t)
	r.SetPartitions(r.now, 2)
	m.want(t, wire.OrderStart, wire.OrderStart)
}

func TestAPartitionThatNobodyReportsAfterARestartIsAnOrphan(t *testing.T) {
	r, m := newRig(t, 1), newPeer(true)
	r.startReport(m)
	r.wait(timeout)
	r.NotePast() // a second sign of the restart does not undo the first
	r.enter(m, 0)
	check.Equal(t, m.want(t, wire.OrderAdopt).Value, 1)
}

func TestOwnersHaveAWholeTimeoutToReturnOnceAStoppedDaemonWakes(t *testing.T) {
	r := newRig(t, 1)
	m := r.join(true)
	r.jump(time.Minute)
	r.wait(timeout - tick)
	m.want(t)
	r.wait(tick)
	m.want(t, wire.OrderAdopt)
}

func TestTheNextEpochIsAboveOneThatADaemonHasNamed(t *testing.T) {
	r := newRig(t, 1)
	m := r.join(false)
	r.wait(timeout)
	denied := holds(wire.HoldsNothing, m.want(t, wire.OrderStart))
	denied.Value = 5e15
	r.say(m, denied)
	check.Equal(t, m.want(t, wire.OrderAdopt).Epoch, 5e15+1)
}

func TestAMemberIsRemovedAfterItsTimeout(t *testing.T) {
	for name, c := range map[string]struct {
		timeout time.Duration
		goes    func(*rig, *peer)
		left    time.Duration // of its timeout, after that
	}{
		"from when it was last heard":      {timeout, func(r *rig, m *peer) { r.Disconnect(r.now, &m.Member, r.now.Add(-time.Second)) }, timeout - time.Second},
		"which may be as short as a tick":  {tick, (*rig).cut, tick},
		"which a late tick does not renew": {timeout, func(r *rig, m *peer) { r.cut(m); r.jump(time.Second) }, timeout - time.Second},
		"from when a stopped daemon wakes": {timeout, func(r *rig, m *peer) { r.cut(m); r.jump(time.Minute) }, timeout},
		"which half a report does not renew": {timeout, func(r *rig, m *peer) {
			r.cut(m)
			r.wait(time.Second)
			r.startReport(m)
			r.cut(m)
		}, timeout - time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			r, m := newRig(t, 1), newPeer(false)
			m.Timeout = c.timeout
			r.report(m, 0)
			r.wait(2 * timeout)
			c.goes(r, m)
			r.wait(c.left)
			check.Equal(t, m.Joined(), true)
			r.wait(tick)
			check.Equal(t, m.Joined(), false)
			check.Equal(t, r.Empty(), true)
		})
	}
}

func TestARemovedMemberLosesItsPartitionsAtOnceAndHasNoSay(t *testing.T) {
	r := newRig(t, 1)
	gone, heir := r.join(false), r.join(false)
	r.wait(timeout)
	r.drop(gone)
	adopted := heir.want(t, wire.OrderAdopt)
	gone.wantPhases(t, 0)

	r.say(gone, wire.Note{Epoch: adopted.Epoch + 1, Kind: wire.HoldsRunning})
	r.enter(gone, wire.PhaseEnded)
	r.cut(gone)
	heir.want(t)
	gone.wantPhases(t)
	check.Equal(t, gone.Joined(), false)
}
