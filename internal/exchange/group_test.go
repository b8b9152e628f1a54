package exchange_test

import (
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

func TestAGroupMemberThatBreaksTheProtocolIsDropped(t *testing.T) {
	message := func(t frame.Type, m frame.Message) []byte { return frame.Append(nil, t, m) }
	for name, c := range map[string]struct {
		frame []byte
		want  string
	}{
		"a short Claim":             {frame.AppendNumbers(nil, wire.TypeClaim, 1<<16), "close malformed*"},
		"a short Stored":            {frame.AppendNumbers(nil, wire.TypeStored), "close malformed*"},
		"Stored for no chunk":       {frame.AppendNumbers(nil, wire.TypeStored, 1), "close *has taken in 1 bytes of state, and was sent 0"},
		"a frame of the daemon's":   {message(wire.TypeOrder, wire.Note{}), "close *a member may not send a frame of type 33"},
		"a second Join on its link": {message(wire.TypeJoin, wire.Join{Here: true}), "close *has named its coordinator already"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newDaemon(t, 1, 1).groupReporter()
			m.write(c.frame)
			m.hears("welcome", "phase", c.want)
		})
	}
}

func TestAGroupMemberThatNamesAnotherCoordinatorIsRefusedAndForgotten(t *testing.T) {
	d := newDaemon(t, 1, 1)
	d.groupReporter()
	m := d.groupMember()
	m.join(false)
	m.hearsLast(`close *name different coordinators: * has "here", and * has "there"*`)
	d.groupLists("#1 connected []")
}

func TestAGroupMemberIsToldOfEachProducerOnceIfTheRunHasNoID(t *testing.T) {
	d := newDaemonWithoutID(t, 2, 2)
	d.producer(0)
	far, first := d.elsewhere(1), d.groupMember()
	for partition := range 2 {
		first.claim(partition, 1)
		first.tell(wire.TypeConfirms, wire.Confirms{{Partition: partition, Confirm: wire.Confirm{Position: far.atEnd()}}})
	}
	d.groupMember().hears("welcome", "declaration", "producer #1*", "producer #2 ended*")
}

func TestARivalProducerWaitsForEvidenceWhereAGroupHasRead(t *testing.T) {
	d := newDaemonWithoutID(t, 1, 1)
	m, old := d.groupMember(), d.producer(0)
	old.send(0, "a")
	old.cut()
	m.cut()
	d.pass(grace / 2)
	d.producer(0, aged(grace/4)).hears(toldToWait)
}

func TestAGroupIsRecoveringIfAProducerComesFromAnEarlierDaemon(t *testing.T) {
	t.Run("before the first member", func(t *testing.T) {
		d := newDaemon(t, 1, 1)
		d.producer(0, resuming)
		d.groupReporter().hearsLast("phase")
		check.Equal(t, d.status().Group.Recovering, true)
	})
	t.Run("after it", func(t *testing.T) {
		d := newDaemon(t, 1, 1)
		m := d.groupReporter()
		d.producer(0, resuming)
		m.hearsLast("declaration")
		d.pass(groupTimeout)
		m.hears("adopt 0")
	})
}

func TestAGroupSharesTheDeclarationThatAMemberBrings(t *testing.T) {
	d := newDaemon(t, 1, 1)
	d.shape.CSVHeader = true
	whole := d.shape
	whole.Schema = "a,b"
	first, second, unjoined := d.groupReporter(), d.groupReporter(), d.groupMember()
	d.forget()
	first.tell(frame.TypeDeclaration, d.shape)
	first.hears("declaration", "start 0")
	second.hears("declaration")
	first.tell(frame.TypeDeclaration, d.shape)
	second.hears()
	first.tell(frame.TypeDeclaration, whole)
	second.hears("declaration")
	unjoined.hears()
}

func TestAGroupKeepsTheDeclarationOfItsCoordinatorsOwnProducer(t *testing.T) {
	d := newDaemon(t, 1, 1)
	d.shape.CSVHeader = true
	d.producer(0)
	m := d.groupReporter()
	d.forget()
	d.shape.Schema = "a,b"
	m.tell(frame.TypeDeclaration, d.shape)
	m.hears()
}

func TestAGroupRelaysAParcelAsItsReceiverStoresIt(t *testing.T) {
	d := newDaemon(t, 1, 1)
	d.producer(0)
	old, next := d.groupReporter(), d.groupReporter()
	d.forget()
	old.tell(wire.TypePhase, wire.PhaseLeaving)
	old.hold(wire.HoldsParcel, 5*wire.ChunkBytes)
	old.hears("revoke 0", "fetch 0", "fetch 0", "fetch 0", "fetch 0")
	old.tell(wire.TypeChunk, wire.Chunk{Epoch: old.order.Epoch, Total: 5 * wire.ChunkBytes, Bytes: make([]byte, wire.ChunkBytes)})
	next.hears("chunk")
	old.hears()
	next.say(wire.TypeStored, wire.ChunkBytes)
	old.hears("fetch 0")
}

func TestAGroupMemberThatClosesLosesItsPartitionsAtOnce(t *testing.T) {
	d := newDaemon(t, 1, 1)
	d.producer(0)
	owner, heir := d.groupReporter(), d.groupReporter()
	owner.leave(frame.CodeLeaving)
	heir.hearsLast("adopt 0")
}

func TestAGroupMemberIsForgottenWhenItHasBeenAwayForItsTimeout(t *testing.T) {
	for name, here := range map[string]bool{"at its coordinator": true, "at another daemon": false} {
		t.Run(name, func(t *testing.T) {
			d := newDaemon(t, 1, 1)
			d.producer(0)
			m := d.groupMember(silent)
			m.join(here)
			if here {
				m.tell(wire.TypePhase, wire.Phase(0))
			}
			d.pass(groupTimeout + tick) // silence on an open link is not absence
			m.say(frame.TypeCredit, 1)
			m.cut()
			d.pass(groupTimeout)
			d.groupLists("#2 away *")
			d.pass(time.Nanosecond)
			check.Equal(t, d.status().Group, nil)
		})
	}
}

func TestAGroupMemberIsNotForgottenBecauseItsCoordinatorWasStopped(t *testing.T) {
	d := newDaemon(t, 1, 1)
	d.producer(0)
	d.groupReporter().cut()
	d.jump(groupTimeout + tick)
	d.groupLists("#2 away [0]")
}

// groupAtItsEnd returns the only member of a group, which has been dismissed and has not left.
// Its producers used other daemons.
func groupAtItsEnd(d *daemon) *peer {
	d.t.Helper()
	m := d.groupReporter()
	m.tell(frame.TypeDeclaration, d.shape)
	m.hold(wire.HoldsEnded, 0)
	m.tell(wire.TypePhase, wire.PhaseEnded)
	m.hearsLast("start 0", "phase ended", "phase ended dismissed")
	return m
}

func TestAGroupWhoseInputHasEndedAdmitsOnlyItsOwnMembers(t *testing.T) {
	d := newDaemon(t, 1, 1)
	m := groupAtItsEnd(d)
	d.groupMember().hears("close *finished without this client*")
	fellow := d.groupReporter(resuming)
	fellow.hearsLast("phase ended dismissed")
	m.leave(frame.CodeFinished)
	fellow.leave(frame.CodeFinished)
	d.lists()
	d.groupMember().hears("close *finished without this client*")
}

func TestTheNextGroupOfANameWaitsForTheLastToLeaveAndStartsAfresh(t *testing.T) {
	d := newDaemonWithoutID(t, 1, 1)
	last := groupAtItsEnd(d)
	d.producer(0).isIn()
	next := d.groupMember()
	next.hears(toldToWait)
	last.leave(frame.CodeFinished)
	next.connect().join(true)
	next.tell(wire.TypePhase, wire.Phase(0))
	next.hearsLast("phase", "start 0")
}

func TestAGroupMemberIsToldOfProducersThatComeLaterOrReportedInOnePartition(t *testing.T) {
	d := newDaemonWithoutID(t, 2, 2)
	far, first := d.elsewhere(1), d.groupMember()
	d.producer(0)
	first.hears("welcome", "declaration", "producer #3*")
	first.claim(0, 1)
	first.tell(wire.TypeConfirms, wire.Confirms{{Confirm: wire.Confirm{Position: far.atEnd()}}})
	d.groupMember().hearsLast("producer #1 ended*")
}

func TestAProducerMustAgreeWithTheDeclarationThatAMemberBrought(t *testing.T) {
	d := newDaemon(t, 1, 2)
	d.groupReporter().tell(frame.TypeDeclaration, d.shape)
	d.producer(0, func(p *peer) { p.Declaration.Consumers++ }).hears("close *the group's other daemons*")
	d.producer(0).isIn()
}

func TestAMemberThatARunKnowsIsNotScreenedAgain(t *testing.T) {
	d := newDaemonWithoutID(t, 1, 1)
	d.producer(0)
	m := d.groupMember(unanswered)
	m.claim(0, 1)
	m.cut()
	d.groupMember(unanswered).hears("retry not admitted yet: another daemon may know*")
	m.connect().isIn()
}

func TestAMemberTakesOverLeftoversOnceAnyLaterProducerIsAtWork(t *testing.T) {
	d := newDaemonWithoutID(t, 2, 2)
	d.shape.Partitioner = uint8(selector.Forward)
	d.producer(0).cut()
	d.pass(time.Second)
	d.producer(1)
	m := d.groupMember()
	m.keepsTrying(grace / 2)
	m.isIn()
}
