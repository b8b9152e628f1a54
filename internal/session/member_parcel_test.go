package session_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/checkpoint"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// chunksOf returns those of a parcel of partition 0.
func chunksOf(epoch uint64, state []byte) (all []wire.Chunk) {
	b := checkpoint.Parcel{Since: epoch, State: state, Token: token("r", 0).Encode()}.Encode()
	for some := range slices.Chunk(b, wire.ChunkBytes) {
		all = append(all, wire.Chunk{Epoch: epoch, Total: len(b), Offset: len(all) * wire.ChunkBytes, Bytes: some})
	}
	return all
}

func TestStateGoesBackToTheApplicationUnlessItLivesOn(t *testing.T) {
	for name, test := range map[string]struct {
		then  func(*consumer)
		reads []string
		kept  bool
	}{
		"another member has it":     {func(c *consumer) { c.order(wire.OrderForget, 0, 1, 0) }, nil, false},
		"it is dropped":             {func(c *consumer) { c.order(wire.OrderDrop, 0, 1, 0) }, []string{"NotTaken 0@1 s"}, false},
		"another epoch is dropped":  {func(c *consumer) { c.order(wire.OrderDrop, 0, 2, 0) }, nil, true},
		"it is resumed":             {func(c *consumer) { c.order(wire.OrderResume, 0, 3, 1) }, []string{"Assigned 0@3 handover s"}, false},
		"another epoch is resumed":  {func(c *consumer) { c.order(wire.OrderResume, 0, 3, 2) }, []string{"NotTaken 0@1 s", "Assigned 0@3 orphaned"}, false},
		"its partition is adopted":  {func(c *consumer) { c.order(wire.OrderAdopt, 0, 3, 1) }, []string{"NotTaken 0@1 s", "Assigned 0@3 orphaned"}, false},
		"it comes back":             {func(c *consumer) { c.store(c.fetch()...) }, nil, true},
		"a later parcel comes":      {func(c *consumer) { c.store(chunksOf(2, []byte("t"))...) }, []string{"NotTaken 0@1 s"}, false},
		"the group's input is over": {func(c *consumer) { c.a.phase(wire.PhaseEnded) }, []string{"NotTaken 0@1 s"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := newOwner(t)
			c.revoke("s")
			c.forget()
			if test.then(c); !test.kept {
				c.wasNotified(true)
			}
			c.reads(append(test.reads, "empty")...)
			c.forget()
			c.order(wire.OrderFetch, 0, 1, 0)
			check.Equal(t, slices.Contains(c.a.heard, "chunk"), test.kept)
		})
	}
}

func TestAParcelWithoutStateIsDroppedInSilence(t *testing.T) {
	c, _ := newOwner(t)
	c.revoke("")
	c.order(wire.OrderDrop, 0, 1, 0)
	c.reads("empty")
}

func TestAFetchBeyondTheParcelIsIgnored(t *testing.T) {
	c, _ := newOwner(t)
	c.revoke("s")
	total := uint64(c.fetch()[0].Total)
	c.forget()
	c.order(wire.OrderFetch, 0, 1, total)
	c.order(wire.OrderFetch, 0, 1, total+1)
	c.a.hears()
}

func TestEachChunkIsAnsweredAndTheWholeParcelReported(t *testing.T) {
	c, chunks := newMember(t), chunksOf(1, make([]byte, wire.ChunkBytes))
	c.store(chunks...)
	c.a.hears("stored 32768", fmt.Sprint("stored ", len(chunks[1].Bytes)), "holding 0@1 parcel")
}

func TestAChunkThatDoesNotFollowTheLastIsDropped(t *testing.T) {
	state := make([]byte, 2*wire.ChunkBytes)
	p, later, longer := chunksOf(1, state), chunksOf(2, state), chunksOf(1, append(state, 0))
	for name, send := range map[string]func(*consumer){
		"no start":         func(c *consumer) { c.store(p[1], p[2]) },
		"out of order":     func(c *consumer) { c.store(p[0], p[2], p[1]) },
		"another epoch":    func(c *consumer) { c.store(p[0], later[1], p[2]) },
		"another size":     func(c *consumer) { c.store(p[0], longer[1], p[2]) },
		"after a drop":     func(c *consumer) { c.store(p[0]); c.order(wire.OrderDrop, 0, 1, 0); c.store(p[1], p[2]) },
		"on the next link": func(c *consumer) { c.store(p[0]); c.a.cut(); c.reconnect(c.a); c.store(p[1], p[2]) },
	} {
		t.Run(name, func(t *testing.T) {
			c := newMember(t)
			send(c)
			c.a.hearsOf("holding 0@1 parcel")
			c.store(p...)
			c.a.hearsOf("holding", "holding 0@1 parcel")
		})
	}
}

func TestStateOverTheLimitFailsTheMemberAndStaysWithItsSender(t *testing.T) {
	c := newMember(t)
	c.store(chunksOf(1, make([]byte, maxState+1))[0])
	is(t, c.Err(), frame.CodeTooLarge)
	c.a.hears("stored *", "close *")
}

func TestAParcelThatOverstatesItsStateIsNotKept(t *testing.T) {
	c, head := newMember(t), chunksOf(1, make([]byte, maxState+1))[0].Bytes[:100]
	c.store(wire.Chunk{Epoch: 1, Total: len(head), Bytes: head})
	c.a.hears("stored 100", "close *")
}
