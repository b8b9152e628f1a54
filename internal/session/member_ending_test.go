package session_test

import (
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session/consume"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestAPartitionIsReportedEndedOnceItsProducersKnow(t *testing.T) {
	for name, know := range map[string]func(*consumer){
		"the daemon says so": func(c *consumer) { c.b.input(0, 1, 0, done); c.pass(tick) },
		"its run is over":    func(c *consumer) { c.b.close(frame.CodeFinished) },
	} {
		t.Run(name, func(t *testing.T) {
			c, f := newOwner(t)
			f.end()
			c.reads("empty")
			c.pass(tick)
			c.a.hearsOf("holding")
			know(c)
			c.a.hearsOf("holding", "holding 0@1 ended")
		})
	}
}

func TestAManualMemberIsAskedUntilItConfirmsAnEnd(t *testing.T) {
	c, f := newOwner(t, manually)
	f.send("a")
	c.reads("a")
	c.forget()
	c.pass(tick)
	c.wasNotified(false)
	c.reads("empty")

	f.end()
	c.reads(consume.ErrConfirmNeeded.Error(), "empty")
	c.pass(2 * grace)
	c.a.hearsOf("holding")
	c.forget()
	c.pass(tick)
	c.wasNotified(true)
	c.reads(consume.ErrConfirmNeeded.Error())

	c.Confirm()
	c.forget()
	c.pass(tick)
	c.wasNotified(false)
	c.b.input(0, 1, 0, at(2, 0), done)
	c.reads("empty")
	c.a.hearsOf("holding", "holding 0@1 ended")
}

func TestAPartitionThatIsGoingIsNotReportedEnded(t *testing.T) {
	for kind, holding := range map[uint8][]string{wire.OrderRevoke: nil, wire.OrderDrop: {"holding 0@1 nothing"}} {
		c, _ := newOwner(t)
		c.b.input(0, 1, 0, done)
		c.order(kind, 0, 1, 0)
		c.pass(tick)
		c.a.hearsOf("holding", holding...)
	}
}

func TestAPartitionEndsWhileTheApplicationWaitsForAHeader(t *testing.T) {
	c, _ := newOwner(t, func(s *setup) { s.shape.CSVHeader = true })
	c.b.input(0, 1, 0, done)
	_, known := c.Schema(c.now)
	check.Equal(t, known, false)
	c.a.hearsOf("holding", "holding 0@1 ended")
}

func TestADaemonsWordThatTheRunIsOverHoldsForEveryPartition(t *testing.T) {
	c := newMember(t)
	c.own(0, 1)
	c.b.close(frame.CodeFinished)
	c.a.hears("holding 0@1 ended")
	c.assign(1, 1)
	c.reads("Inherited 0 ended", "Assigned 1@1 new", "Inherited 0 ended", "empty")
	c.a.hears("claim 1@1 *", "holding 1@1 ended")
}

func TestAMemberStaysUntilItIsDismissed(t *testing.T) {
	for name, dismiss := range map[string]func(*consumer){
		"by a phase": func(c *consumer) { c.a.phase(wire.PhaseEnded | wire.PhaseDismissed) },
		"by a close": func(c *consumer) { c.a.close(frame.CodeFinished) },
	} {
		t.Run(name, func(t *testing.T) {
			c := newMember(t, names([]string{"a"}, []string{"other"}, []string{"b"}))
			c.a.phase(wire.PhaseEnded)
			c.daemons[1].close(frame.CodeAlreadyFinished)
			c.reads("empty")
			c.a.hears("phase ended")
			c.b.hears()
			dismiss(c)
			c.reads("empty")
			c.b.hears("close " + frame.Errorf(frame.CodeFinished, "*").Error())
		})
	}
}

func TestTheCoordinatorsCloseTakesThePartitionsWhoseEndsWereNotSeen(t *testing.T) {
	c, f := newOwner(t)
	c.own(1, 1)
	f.end()
	c.reads("empty")
	c.a.close(frame.CodeFinished)
	c.reads("Lost 1@1", "empty")
	c.b.close(frame.CodeFinished)
	c.reads("EOF")
}

func TestAMemberThatCameAfterTheEndFails(t *testing.T) {
	for name, tell := range map[string]func(*consumer){
		"a phase": func(c *consumer) { c.a.phase(wire.PhaseEnded | wire.PhaseLate) },
		"a close": func(c *consumer) { c.a.close(frame.CodeAlreadyFinished) },
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := newOwner(t)
			tell(c)
			is(t, c.Err(), frame.CodeAlreadyFinished)
			c.b.hears("close *")
		})
	}
}

func TestAMemberThatTookPartHasNotComeAfterTheEnd(t *testing.T) {
	for name, takePart := range map[string]func(*consumer){
		"it read a record":     func(c *consumer) { c.own(0, 1); c.b.input(0, 1, 0).send("a"); c.reads("a") },
		"it was sent a parcel": func(c *consumer) { c.store(chunksOf(1, nil)...) },
	} {
		t.Run(name, func(t *testing.T) {
			c := newMember(t)
			takePart(c)
			c.a.close(frame.CodeAlreadyFinished)
			check.Equal(t, c.Err(), nil)
		})
	}
}

func TestASpareMemberThatWasCutOffAtTheEndHasNotComeAfterIt(t *testing.T) {
	refusal := func(d *daemon) { d.accept().close(frame.CodeAlreadyFinished) }
	history := func(d *daemon) { d.welcome(wire.Welcome{History: wire.History{Finished: []uint64{1}}}) }
	for name, tt := range map[string]struct {
		id      string
		namedBy int // the daemon that shows it producer 1
		cut     int
		answer  func(*daemon)
		want    error
	}{
		"with a run id":                          {"r", 1, 1, refusal, nil},
		"without":                                {"", 1, 1, history, nil},
		"it met that run at another daemon":      {"", 0, 1, history, frame.CodeAlreadyFinished},
		"the coordinator may have found it late": {"", 0, 0, history, frame.CodeAlreadyFinished},
	} {
		t.Run(name, func(t *testing.T) {
			c := newMember(t, func(s *setup) { s.hello.Run = tt.id })
			c.daemons[tt.namedBy].tell(frame.TypeProducer, local(1, 0))
			c.daemons[tt.cut].cut()
			tt.answer(c.daemons[tt.cut])
			if is(t, c.Err(), tt.want); tt.want == nil {
				c.reads("empty")
				c.a.phase(wire.PhaseEnded | wire.PhaseDismissed)
				c.reads("empty")
				c.a.hearsLast("close " + frame.Errorf(frame.CodeFinished, "*").Error())
			}
		})
	}
}

func TestAMemberThatOutlivesItsRunTakesNoPartInTheNext(t *testing.T) {
	finish := func(c *consumer) { c.b.welcome(wire.Welcome{History: wire.History{Finished: []uint64{1}}}) }
	restart := func(c *consumer) { c.a.id += 10; c.reconnect(c.a); c.a.phase(0) }
	for name, steps := range map[string][2]func(*consumer){
		"it hears of the end first":     {finish, restart},
		"it is given a partition first": {func(c *consumer) { restart(c); c.assign(0, 1) }, finish},
	} {
		t.Run(name, func(t *testing.T) {
			c := newMember(t, noRunID)
			c.b.tell(frame.TypeProducer, local(1, 0))
			c.a.cut()
			c.b.cut()
			steps[0](c)
			steps[1](c)
			c.pass(3 * timeout)
			c.b.hearsOf("claim")
			c.a.hearsLast("phase ended")
			check.Equal(t, c.Err(), nil)
		})
	}
}

func TestAMemberThatSawItsRunGoOnAfterARestartEndsAsUsual(t *testing.T) {
	c, _ := newOwner(t, noRunID)
	c.a.cut()
	c.a.id += 10
	c.reconnect(c.a)
	c.forget()
	c.b.close(frame.CodeFinished)
	c.a.hearsLast("holding 0@1 ended")
}

func TestAMemberThatReturnsToTheSameCoordinatorEndsAsUsual(t *testing.T) {
	c, _ := newOwner(t, noRunID)
	c.b.close(frame.CodeFinished)
	c.a.cut()
	c.reconnect(c.a)
	c.a.hearsLast("holding 0@1 ended", "phase")
}

func TestAMemberWhoseInputHasEndedClaimsNothingOfTheNextRun(t *testing.T) {
	c, _ := newOwner(t, noRunID)
	c.a.phase(wire.PhaseEnded)
	c.b.cut()
	c.b.welcome(wire.Welcome{History: wire.History{Finished: []uint64{1}}})
	c.b.hearsOf("claim")
}

func TestACoordinatorUnderAnotherAddressMayAlsoHaveFoundAMemberLate(t *testing.T) {
	c := idleMember(t, noRunID)
	c.b.id = c.a.id
	c.a.connect().cut()
	c.b.connect().tell(frame.TypeProducer, local(1, 0))
	c.b.cut()
	c.b.welcome(wire.Welcome{History: wire.History{Finished: []uint64{1}}})
	is(t, c.Err(), frame.CodeAlreadyFinished)
}

func TestAMemberThatADaemonNeverShowedTheRunHasComeAfterItsEnd(t *testing.T) {
	c := idleMember(t)
	c.reconnect(c.a)
	c.a.phase(0)
	c.b.connect().cut()
	c.b.accept().close(frame.CodeAlreadyFinished)
	is(t, c.Err(), frame.CodeAlreadyFinished)
}

func TestAMemberKeepsItsPartitionsOnceTheGroupsInputHasEnded(t *testing.T) {
	c := newMember(t)
	c.own(0, 1)
	c.b.close(frame.CodeFinished)
	c.a.phase(wire.PhaseEnded)
	c.a.close(frame.CodeFinished)
	c.reads("Inherited 0 ended", "EOF")
}

func TestAMemberThatIsSlowToHearItsLastEventsIsNotGivenUpOn(t *testing.T) {
	c, _ := newOwner(t)
	c.a.close(frame.CodeFinished)
	c.b.close(frame.CodeFinished)
	c.pass(2 * grace)
	c.reads("Lost 0@1", "EOF")
}
