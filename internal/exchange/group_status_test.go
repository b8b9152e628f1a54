package exchange_test

import (
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestGroupStatusFollowsAHandoverAtTheCoordinator(t *testing.T) {
	d := newDaemon(t, 1, 1)
	d.producer(0)
	old, next := d.groupReporter(), d.groupMember()
	next.join(true)
	d.groupLists("#2 connected [0]", "#3 joining []")
	next.tell(wire.TypePhase, wire.Phase(0))
	old.tell(wire.TypePhase, wire.PhaseLeaving)
	d.pass(time.Second)
	d.groupLists("#2 leaving [0]", "#3 connected []")
	check.Equal(t, d.status().Group.Handovers[0], exchange.HandoverStatus{From: "#2", To: "#3", Step: "revoking", HeldUpBy: "#2", Seconds: 1})

	old.cut()
	d.pass(time.Second)
	d.groupLists("#2 away [0]", "#3 connected []")
	g := d.status().Group
	check.Prints(t, []any{g.Coordinator, g.Recovering, g.MemberCount, g.HandoverCount, g.Members[0].PartitionCount, g.Members[0].AwaySeconds}, "[true false 2 1 1 1]")
}

func TestGroupStatusFollowsClaimsAtAnotherDaemon(t *testing.T) {
	d := newDaemon(t, 1, 2)
	d.producer(0)
	m := d.groupMember()
	m.join(false)
	m.claim(0, 1)
	m.claim(1, 1)
	d.groupLists("#2 connected [0 1]")
	m.cut()
	d.groupLists("#2 away [0 1]")
	m.connect().claim(1, 1)
	d.groupLists("#2 connected [1]")
	check.Equal(t, d.status().Group.Coordinator, false)
}

func TestAPartitionIsAwayFromWhenItsOwnerLetGo(t *testing.T) {
	d := newDaemon(t, 1, 2)
	d.producer(0)
	m := d.groupMember()
	m.claim(0, 1)
	d.pass(time.Second)
	m.yield(0, 1)
	d.pass(time.Second)
	yielded, unclaimed := d.status().Consumers[0], d.status().Consumers[1]
	check.Prints(t, []any{yielded.State, yielded.AwaySeconds, unclaimed.State, unclaimed.AwaySeconds}, "[away 1 missing 2]")
}
