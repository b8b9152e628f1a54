package exchange_test

import (
	"math"
	"sort"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/group"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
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

func TestAGroupsCoordinatorClaimsTheSameRoomWhoeverComesFirst(t *testing.T) {
	early, late := newDaemon(t, 1, 8), newDaemon(t, 1, 8)
	early.groupReporter()
	early.producer(0)
	late.producer(0)
	late.groupReporter()
	check.Equal(t, early.free(), late.free())
}

func TestAProducerIsRefusedIfTheCoordinatorHasNoRoomForItsPartitions(t *testing.T) {
	needed := func(coordinates bool) int { // the least that admits the producer
		return sort.Search(poolBytes/2, func(free int) bool {
			d := newDaemon(t, 1, 8)
			d.groupMember().join(coordinates)
			d.leaveFree(free)
			return !d.producer(0).conn.closed
		})
	}
	check.Equal(t, needed(true) > needed(false), true)
}

func TestOnlyAMemberThatHasJoinedMaySendLongFramesAndOnlyOfTwoTypes(t *testing.T) {
	d := newDaemon(t, 1, 1)
	long := make([]byte, 8<<10)
	joined, unjoined := d.groupReporter(), d.groupMember()
	joined.tell(wire.TypeChunk, wire.Chunk{Total: len(long), Bytes: long})
	joined.isIn()
	unjoined.tell(wire.TypeChunk, wire.Chunk{Total: len(long), Bytes: long})
	unjoined.hearsLast("close *limit 4160")
	joined.tell(wire.TypeClaim, wire.Chunk{Total: len(long), Bytes: long})
	joined.hearsLast("close *limit 4160")
}

func TestAMemberThatIsSlowToReadMayBeOwedTheProducersOfEachPartition(t *testing.T) {
	const partitions, producers = 200, 50
	d := newDaemonOfSize(t, 256<<20, producers, partitions)
	for i := range producers {
		d.producer(i)
	}
	m := d.groupMember()
	m.setRoom(0)
	for partition := range partitions {
		m.claim(partition, 1)
	}
	m.setRoom(math.MaxInt)
	m.isIn()
}
