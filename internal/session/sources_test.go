package session_test

import (
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestAnUnlistedDaemonIsReadUntilItsConnectionEnds(t *testing.T) {
	c := readyConsumer(t, 1, 2)
	c.b.cut()
	added := c.list([]string{"c", "c"})
	check.Prints(t, []any{len(added), c.a.Retired(), c.b.Retired()}, "[1 false true]")
	c.a.producer(1, 0).send("a")
	c.reads("a")
	c.a.cut()
	check.Equal(t, c.a.Retired(), true)
	check.Equal(t, len(c.list([]string{"a", "b", "c"})), 2)
}

func TestADaemonThatHasHadItsLastWordIsNotDialledAgain(t *testing.T) {
	c := readyConsumer(t, 1, 2)
	c.b.producer(1, 0)
	c.a.close(frame.CodeFinished)
	check.Equal(t, len(c.list([]string{"a", "b"})), 0)
}

func TestTwoAddressesOfOneDaemonShareOneConnection(t *testing.T) {
	c := idleConsumer(t, 1, 0)
	sources := c.SetAddrs([][]string{{"a"}, {"b"}})
	a, b := c.drive(&sources[0].Link), c.drive(&sources[1].Link)
	a.connect().cut()
	b.connect()
	check.Prints(t, []any{sources[1].Name, sources[0].Shadowed()}, "[1 false]")
	b.cut()
	b.id = a.id
	b.connect()
	check.Prints(t, []bool{sources[0].Shadowed(), sources[1].Shadowed()}, "[true false]")
	b.cut()
	check.Equal(t, sources[0].Shadowed(), false)
}

func TestAConsumerSaysWhomItIsWaitingFor(t *testing.T) {
	c := idleConsumer(t, 1, 0)
	c.Unresolved = "(no such host)"
	check.Equal(t, c.WaitingFor(), "a daemon (no such host)")

	c = idleConsumer(t, 3, 5)
	check.Equal(t, c.WaitingFor(), "the daemon at a and the daemon at b and the daemon at c and the daemon at d")
	c.a.connect()
	check.Equal(t, c.WaitingFor(), "a producer to declare the exchange")
	c.a.tell(frame.TypeDeclaration, c.shape)
	c.b.connect().producer(1, 1)
	for _, d := range c.daemons[:2] {
		d.tell(wire.TypeNotice, wire.Notice("says "+d.Addr))
	}
	check.Equal(t, c.WaitingFor(), "producers 0, 2 (says a)")
	c.a.producer(2, 0, done)
	c.a.producer(3, 2, done)
	check.Equal(t, c.WaitingFor(), "")
	c.b.cut()
	c.daemons[2].accept().putOff(frame.CodeWait)
	check.Prints(t, c.WaitingFor(), "the daemon at b (EOF) and the daemon at c (not admitted yet: its reason)")
	c.daemons[2].connect()
	c.a.cut()
	check.Equal(t, c.WaitingFor(), "the daemon at b (EOF)")
}

func waitWith(h wire.History) wire.Close {
	return wire.Close{Reason: frame.Retryf(frame.CodeWait, "wait"), History: h}
}

func TestAConsumerWithoutARunIDPassesOnWhatItKnows(t *testing.T) {
	for id, want := range map[string]string{"": "[[{1 7}] {20 [1 2] [3]}]", "r": "[[] {0 [] []}]"} {
		c := idleConsumer(t, 2, 3, func(h *wire.Hello) { h.Run = id })
		c.a.welcome(wire.Welcome{History: wire.History{EndedAt: 20, Finished: []uint64{1}}}).producer(7, 1)
		c.b.accept().tell(frame.TypeClose, waitWith(wire.History{EndedAt: 10, Finished: []uint64{2}, Failed: []uint64{3}}))
		for range 2 { // before a declaration, and after
			d := c.daemons[2].accept()
			check.Prints(t, []any{d.hello.Met, d.hello.History}, want)
			d.cut()
			c.a.tell(frame.TypeDeclaration, c.shape)
			c.a.producer(6, 5)
		}
	}
}

func TestTheEvidenceInAHelloIsBounded(t *testing.T) {
	c := idleConsumer(t, 2000, 2)
	for _, d := range c.daemons {
		d.welcome(wire.Welcome{History: wire.History{Failed: make([]uint64, 600)}})
	}
	for i := range 1100 {
		c.a.producer(uint64(i+1), i)
	}
	c.b.cut()
	h := c.b.accept().hello
	check.Prints(t, []int{len(h.Met), len(h.History.Failed)}, "[1024 1024]")
}

func TestAConsumerSaysWhetherAnotherDaemonHasYetToAnswer(t *testing.T) {
	for name, tt := range map[string]struct {
		story      func(*consumer)
		unanswered bool
	}{
		"not tried":    {func(*consumer) {}, true},
		"cut":          {func(c *consumer) { c.b.connect().cut() }, true},
		"not resolved": {func(c *consumer) { c.list([]string{"a"}, nil) }, true},
		"connected":    {func(c *consumer) { c.b.connect() }, false},
		"waiting":      {func(c *consumer) { c.b.accept().putOff(frame.CodeWait) }, false},
		"finished":     {func(c *consumer) { c.reconnect(c.b); c.b.close(frame.CodeFinished) }, false},
		"under another address": {func(c *consumer) {
			alias := c.list([]string{"a", "b", "c"})[0]
			alias.id = c.b.id
			c.b.connect().cut()
			alias.connect()
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			c := idleConsumer(t, 1, 2)
			tt.story(c)
			check.Equal(t, c.a.accept().hello.Unanswered, tt.unanswered)
		})
	}
}

func TestAConsumerLetIntoARunThatIsOverFails(t *testing.T) {
	finished, failed := wire.History{Finished: []uint64{1}}, wire.History{Failed: []uint64{1}}
	for _, tt := range []struct {
		history wire.History
		reads   []string
		want    string
	}{
		{failed, nil, "daemon at b: producer lost: * joined a run * that has failed*"},
		{failed, []string{"a"}, "*that has failed*"},
		{failed, []string{"a", "empty"}, "<nil>"},
		{finished, nil, "daemon at b: already finished: * finished without it*"},
		{finished, []string{"a"}, "<nil>"},
	} {
		c := idleConsumer(t, 1, 2)
		c.reconnect(c.a)
		p := c.a.producer(1, 0)
		p.send("a")
		p.end()
		c.reads(tt.reads...)
		c.b.welcome(wire.Welcome{History: tt.history})
		check.Prints(t, c.Err(), tt.want)
	}

	c := idleConsumer(t, 1, 2)
	c.b.accept().tell(frame.TypeClose, waitWith(finished))
	c.reconnect(c.a)
	c.a.producer(1, 0, done)
	c.reads("*finished without it*")
}

func TestADaemonThatIsUnlistedAndGoneIsForgotten(t *testing.T) {
	c := idleConsumer(t, 1, 2)
	c.b.welcome(wire.Welcome{History: wire.History{EndedAt: 5}}).cut()
	c.list([]string{"a"})
	c.pass(tick)
	check.Equal(t, c.a.accept().hello.History.EndedAt, 0)
}
