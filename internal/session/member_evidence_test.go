package session_test

import (
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestAMembersHelloNamesWhoHoldsEachProducerIndex(t *testing.T) {
	c := newMember(t, noRunID, producers(3))
	for _, p := range []frame.Producer{local(3, 2), local(2, 1), local(1, 0), local(5, 1, replacing), local(2, 1), local(3, 2)} {
		c.b.tell(frame.TypeProducer, p)
	}
	c.a.cut()
	c.reconnect(c.a)
	check.Prints(t, c.a.hello.Met, "[{0 1} {1 5} {2 3}]")
}

func TestAMemberLeavesARunThatAnotherDaemonSawFail(t *testing.T) {
	named := func(c *consumer) { c.b.tell(frame.TypeProducer, local(1, 0)) }
	read := func(c *consumer) { c.own(0, 1); c.b.input(0, 1, 0) }
	history := func(c *consumer) { c.a.cut(); c.a.welcome(wire.Welcome{History: wire.History{Failed: []uint64{1}}}) }
	for name, steps := range map[string][2]func(*consumer){
		"a producer is named first": {named, history},
		"a producer is read first":  {read, history},
		"the history comes first":   {history, named},
	} {
		t.Run(name, func(t *testing.T) {
			c := newMember(t, noRunID)
			steps[0](c)
			check.Equal(t, c.Err(), nil)
			steps[1](c)
			is(t, c.Err(), frame.CodeProducerLost)
		})
	}
}
