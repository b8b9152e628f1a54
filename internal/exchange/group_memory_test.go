package exchange_test

import (
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/group"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
)

func TestAGroupsCoordinatorClaimsRoomForEachMembersChunks(t *testing.T) {
	d := newDaemon(t, 1, 1)
	d.producer(0)
	for range 2 {
		m := d.groupMember()
		free := d.free()
		m.join(true)
		check.Equal(t, free-d.free() > group.RelayBytes, true)
	}
}

func TestAGroupsCoordinatorClaimsRoomForItsDeclarationAndEachMembersCopy(t *testing.T) {
	const members, schemaBytes = 2, 10_000
	d := newDaemon(t, 1, 1)
	d.shape.Schema = text(schemaBytes)
	d.groupReporter()
	m := d.groupReporter()
	free := d.free()
	m.tell(frame.TypeDeclaration, d.shape)
	check.Equal(t, free-d.free() > (1+members)*schemaBytes, true)
}

func TestAGroupsCoordinatorKeepsRoomForItsPartitionsWhileItHasNoMembers(t *testing.T) {
	d := newDaemon(t, 1, 8)
	d.producer(0)
	before := d.free()
	d.groupReporter().leave(frame.CodeLeaving)
	d.groupLists()
	check.Equal(t, d.free() < before, true)
}

func TestAGroupMemberThatDoesNotFitTriesAgainOnlyIfItWasAtWork(t *testing.T) {
	d := newDaemon(t, 1, 1)
	newcomer, resumed := d.groupMember(), d.groupMember(resuming)
	d.leaveFree(group.RelayBytes)
	newcomer.join(true)
	newcomer.hearsLast("close *raise the daemon's --memory*")
	resumed.join(true)
	resumed.hearsLast("retry *raise the daemon's --memory*")
}
