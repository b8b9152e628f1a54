package admin

import (
	"strings"
	"testing"

	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/group"
	"github.com/shuffled-dev/shuffled/internal/testkit/browser"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
)

const busyLabel = "<b>busy</b>\x1b"

// handingOver is a group in which one member has been asked for two partitions, that long ago.
func handingOver(seconds float64) exchange.Status {
	x := flowing(1, 8)
	x.Name = "job"
	x.Group = &exchange.GroupStatus{Coordinator: true, MemberCount: 3, HandoverCount: 2, Members: []exchange.MemberStatus{
		{Label: busyLabel, State: exchange.StateConnected, Transport: "tcp", PartitionCount: 5, Partitions: []int{0, 1, 2, 3, 7}},
		{Label: "gone", State: exchange.StateAway, AwaySeconds: 2, PartitionCount: 3, Partitions: []int{4, 5, 6}},
		{Label: "new", State: exchange.StateConnected, Partitions: []int{}},
	}}
	for _, partition := range []int{3, 7} {
		x.Group.Handovers = append(x.Group.Handovers, exchange.HandoverStatus{Partition: partition, From: busyLabel, To: "new", Step: group.StepRevoking, HeldUpBy: busyLabel, Seconds: seconds})
	}
	return x
}

func TestAStuckHandoverIsBlamedOnWhoHoldsItUp(t *testing.T) {
	check.Equal(t, reportOf(handingOver(0.01)).Cause, CauseNone)
	r := reportOf(handingOver(12))
	check.Equal(t, r.Cause, CauseHandoverStuck)
	text := strings.Join(strings.Fields(r.Text()), " ")
	for _, want := range []string{
		`the handover of partitions 3 and 7 has been held up for 12s by member "<b>busy</b>\x1b", whose application has not finished with Revoked`,
		`partition 0 connected`, `<b>busy</b>\x1b connected tcp 5: 0-3, 7`, `gone away 2s - 3: 4-6`, `new connected - none`,
		`partition 3 is moving from "<b>busy</b>\x1b" to "new": revoking for 12s`,
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in\n%s", want, r.Text())
		}
	}
}

func TestAPartitionBetweenTwoHoldersIsNoTrouble(t *testing.T) {
	for seconds, want := range map[float64]Cause{0.002: CauseNone, 2: CauseConsumerMissing} {
		x := handingOver(0)
		x.Consumers[4].State, x.Consumers[4].AwaySeconds = exchange.StateAway, seconds
		check.Equal(t, reportOf(x).Cause, want)
	}
}

func TestAMergedReportHasTheCoordinatorsGroup(t *testing.T) {
	elsewhere := handingOver(0)
	elsewhere.Producers, elsewhere.Group.Coordinator, elsewhere.Group.Handovers = nil, false, nil
	elsewhere.Consumers[3].Label = "new" // it has moved between the two answers
	r := merge([]answer{{addr: "a", report: reportOf(elsewhere)}, {addr: "b", report: reportOf(handingOver(12))}, {addr: "c", report: reportOf(elsewhere)}}, "")
	check.Equal(t, r.Cause, CauseHandoverStuck)
}

func TestTwoCoordinatorsAreAConflict(t *testing.T) {
	other := handingOver(0)
	other.Producers = nil
	r := merge([]answer{{addr: "a", report: reportOf(handingOver(0))}, {addr: "b", report: reportOf(other)}}, "")
	check.Equal(t, r.Cause, CauseConflict)
	check.Prints(t, r.Diagnosis, "*a and b each coordinate*")
}

func TestALargeGroupIsListedInPart(t *testing.T) {
	x := handingOver(12)
	for range 5000 {
		x.Group.Members = append(x.Group.Members, exchange.MemberStatus{State: exchange.StateConnected, PartitionCount: 6, Partitions: make([]int, 6)})
		x.Group.Handovers = append(x.Group.Handovers, exchange.HandoverStatus{})
	}
	g := reportOf(x).Exchanges[0].Group
	check.Equal(t, [...]any{len(g.Members), len(g.Handovers), g.Members[0].Label, g.Handovers[0].Partition, len(g.Members[9].Partitions)}, [...]any{maxMembers, maxHandovers, "gone", 3, 4})
}

func TestThePageShowsMembersAndAStuckHandover(t *testing.T) {
	p := browser.Start(t)
	p.OnEachScreen(newStage(t, handingOver(12)).url, func() {
		p.Shows("has been held up for 12s") // the details may need scrolling to
		p.Await(`reader.text("#handovers li:last-child")`, `Partition 7 is moving from "<b>busy</b>\x1b" to "new": revoking for 12s, held up by "<b>busy</b>\x1b"`)
		p.Await(`reader.text("#members td")`, `<b>busy</b>\x1b|holding up|5: 0-3, 7|gone|away 2.0s|3: 4-6|new|connected|none`)
	})
}
