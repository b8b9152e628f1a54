package exchange_test

import (
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// claimedPartition has a member that owns the only partition under epoch 5, and has not
// confirmed the producer's one record. Its rival has no claim yet.
func claimedPartition(t *testing.T) (d *daemon, p *peer, owner, rival *peer) {
	d = newDaemon(t, 1, 1)
	p, owner, rival = d.producer(0), d.groupMember(), d.groupMember()
	owner.claim(0, 5)
	p.send(0, "a")
	owner.hears("welcome", "declaration", "granted 0@5", "input 0 #1 inherited=0", "#1/0:a")
	d.forget()
	return d, p, owner, rival
}

func TestAClaimThatIsNotTheHighestIsDenied(t *testing.T) {
	_, p, owner, rival := claimedPartition(t)
	rival.claim(0, 4)
	rival.claim(0, 5)
	rival.hears("denied 0@4 for 5", "denied 0@5 for 5")
	owner.claim(0, 4)
	p.send(0, "b")
	owner.hears("denied 0@4 for 5", "#1/1:b")
}

func TestAHigherClaimFencesTheOwner(t *testing.T) {
	_, p, owner, rival := claimedPartition(t)
	rival.claim(0, 6)
	p.send(0, "b")
	owner.hears("denied 0@5 for 6")
	rival.hearsLast("#1/0:a", "#1/1:b")
}

func TestAClaimIsSuspectUnlessTheLastOwnerPassedItsPositionsOn(t *testing.T) {
	trusted := []string{"granted 0@7 replaced", "input 0 #1 inherited=0", "#1/0:a"}
	suspect := []string{"granted 0@7 replaced suspect", "input 0 #1 inherited=1", "#1/0:a"}
	for name, c := range map[string]struct {
		owner func(*peer)
		since uint64
		want  []string
	}{
		"it said nothing":  {func(*peer) {}, 7, suspect},
		"it yielded":       {func(m *peer) { m.yield(0, 5) }, 7, suspect},
		"it yielded clean": {func(m *peer) { m.tell(wire.TypeYield, wire.Note{Epoch: 5, Kind: wire.YieldClean}) }, 7, trusted},
		"it handed over":   {func(*peer) {}, 5, trusted},
		"an earlier one, frozen meanwhile, handed over": {func(*peer) {}, 3, suspect},
		"a later one handed over":                       {func(*peer) {}, 6, suspect},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, owner, next := claimedPartition(t)
			c.owner(owner)
			next.tell(wire.TypeClaim, wire.Note{Epoch: 7, Value: c.since})
			next.hears(c.want...)
		})
	}
}

func TestOnlyTheClaimantYieldsAndOnlyItsPresentEpoch(t *testing.T) {
	_, p, owner, rival := claimedPartition(t)
	rival.yield(0, 5)
	owner.yield(0, 4)
	owner.yield(1, 5)
	p.send(0, "b")
	owner.hears("#1/1:b")
	owner.yield(0, 5)
	p.send(0, "c")
	owner.hears()
}

func TestAProducerHearsWhetherAPartitionIsClaimed(t *testing.T) {
	_, p, owner, _ := claimedPartition(t)
	owner.cut()
	p.hears("consumers")
	owner.connect()
	p.hears()
	owner.claim(0, 5)
	owner.hearsLast("granted 0@5", "input 0 #1 inherited=0", "#1/0:a")
	p.hears("consumers present=0")
	owner.yield(0, 5)
	p.hears("consumers")
}

func TestAClaimOutOfRangeIsRefused(t *testing.T) {
	d := newDaemon(t, 1, 2)
	m := d.groupMember()
	m.claim(selector.MaxKeyGroups, 1)
	m.hears("welcome", "close *partition 32768 is out of range*")
	d.producer(0)
	m.connect().claim(2, 1)
	m.hearsLast("close *index 2 is out of range*")
}

func TestAPartitionThatNobodyClaimsTakesNoMemoryBeforeTheDeclaration(t *testing.T) {
	d := newDaemon(t, 1, 2)
	m := d.groupMember()
	m.claim(0, 1)
	free := d.free()
	m.claim(1, 0)
	m.hearsLast("denied 1@0 for 0")
	check.Equal(t, d.free(), free)
	m.claim(1, 1)
	check.Equal(t, d.free() < free, true)
	m.yield(1, 1)
	check.Equal(t, d.free(), free)
}

func TestAMemberFinishesOnlyThePartitionsThatItStillClaims(t *testing.T) {
	d := newDaemon(t, 1, 2)
	p, m := d.producer(0), d.groupMember()
	p.end()
	for partition := range 2 {
		m.claim(partition, 1)
		m.tell(wire.TypeConfirms, wire.Confirms{{Partition: partition, Confirm: wire.Confirm{Position: p.atEnd()}}})
	}
	m.yield(1, 1)
	m.leave(frame.CodeFinished)
	d.consumer(0).hears("close *finished without this client*")
	d.consumer(1).isIn()
}

func TestAFixedConsumerWithCheckpointsIsToldTheMarkThatItInherits(t *testing.T) {
	checkpointing := func(p *peer) { p.Features |= wire.FeatureCheckpoints }
	d := newDaemon(t, 1, 1)
	p, c := d.pair(checkpointing)
	p.send(0, "a")
	c.tell(frame.TypeConfirm, wire.Confirm{Position: p.at(1), Mark: 7})
	c.cut()
	check.Equal(t, d.consumer(0, checkpointing, replacing).granted.Value, 7)
}
