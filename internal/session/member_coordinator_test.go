package session_test

import (
	"io"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestOtherDaemonsAreToldOnceOnEachConnectionThatTheyDoNotCoordinate(t *testing.T) {
	c := idleMember(t)
	c.reconnect(c.b)
	c.b.hears()
	c.reconnect(c.a)
	c.a.hears("join boss here", "declaration", "phase")
	c.b.hears("join boss")
	c.a.cut()
	c.reconnect(c.a)
	c.b.hears()
	c.b.cut()
	c.reconnect(c.b)
	c.b.hears("join boss")
}

func TestACoordinatorsNameMustNotLeadToTwoDaemonsAtOnce(t *testing.T) {
	c := idleMember(t, names([]string{"a", "alias", "b"}))
	alias := c.daemons[1]
	alias.id = c.a.id
	c.reconnect(c.a)
	c.pass(tick)
	c.reconnect(alias)
	alias.cut()
	check.Equal(t, c.Err(), nil)
	c.b.connect()
	check.Prints(t, c.Err(), "*boss leads to several daemons (a and b)*")
	c.b.hears("close *")
}

func TestAMemberFollowsItsCoordinatorsNameToAnotherDaemon(t *testing.T) {
	for _, first := range []int{0, 1} {
		c := idleMember(t, names([]string{"a", "b"}))
		from, to := c.daemons[first], c.daemons[1-first]
		c.reconnect(from)
		from.cut()
		c.reconnect(to)
		to.hearsOf("join", "join boss here")
		check.Equal(t, c.Err(), nil)
	}
}

func TestAnyLinkWillDoToTheDaemonThatLastAnsweredToTheCoordinatorsName(t *testing.T) {
	for _, first := range []int{0, 1} {
		c := idleMember(t, names([]string{"a1", "a2"}, []string{"b"}))
		earlier, later := c.daemons[first], c.daemons[1-first]
		for _, d := range []*daemon{earlier, later} {
			c.reconnect(d)
			d.cut()
			c.pass(tick)
		}
		c.b.id = earlier.id
		c.reconnect(c.b)
		c.b.hears()
		c.b.cut()
		c.b.id = later.id
		c.reconnect(c.b)
		c.b.hearsOf("join", "join boss here")
	}
}

func TestAMemberTriesToConnectManyTimesWithinItsTimeout(t *testing.T) {
	c := idleMember(t)
	for range 20 {
		c.a.cut()
	}
	check.Equal(t, c.a.Down(c.now, io.EOF), memberTimeout/16)
}

func TestAMemberWithNothingToDoGivesUpOnAnAbsentCoordinator(t *testing.T) {
	putOff := func(d *daemon) { d.accept().putOff(frame.CodeWait) }
	for name, test := range map[string]struct {
		before  func(*consumer)
		givesUp bool
	}{
		"no partition":                  {func(c *consumer) { c.a.cut() }, true},
		"a partition that has ended":    {func(c *consumer) { c.own(0, 1); c.b.input(0, 1, 0, done); c.pass(tick); c.a.cut() }, true},
		"another daemon says to wait":   {func(c *consumer) { c.a.cut(); c.daemons[1].cut(); putOff(c.daemons[1]) }, true},
		"another daemon has finished":   {func(c *consumer) { c.a.cut(); c.daemons[1].close(frame.CodeFinished) }, true},
		"a partition that is running":   {func(c *consumer) { c.own(0, 1); c.a.cut() }, false},
		"the coordinator says to wait":  {func(c *consumer) { c.a.cut(); putOff(c.a) }, false},
		"the coordinator is connected":  {func(*consumer) {}, false},
		"the group's input is all over": {func(c *consumer) { c.a.phase(wire.PhaseEnded); c.a.cut() }, false},
	} {
		t.Run(name, func(t *testing.T) {
			c := newMember(t, names([]string{"a"}, []string{"other"}, []string{"b"}))
			if test.before(c); test.givesUp {
				c.failsAfter(grace, "*gave up on the coordinator, which is the daemon at a (EOF) after 10s")
				is(t, c.Err(), session.ErrUnavailable)
			} else {
				c.outlasts(2 * grace)
			}
		})
	}
}

func TestAnOwnerFinishesWithoutItsCoordinatorOnAnotherDaemonsWord(t *testing.T) {
	c := newMember(t, names([]string{"a"}, []string{"other"}, []string{"b"}))
	c.own(0, 1)
	c.a.cut()
	c.b.close(frame.CodeFinished)
	c.reads("Inherited 0 ended", "empty")
	c.pass(grace + 1)
	c.reads("empty")
	c.daemons[1].close(frame.CodeFinished)
	c.reads("EOF")
}
