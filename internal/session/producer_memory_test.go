package session_test

import (
	"slices"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session/produce"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
)

func producerWithMemory(t *testing.T) (*producer, *countedMemory) {
	p, m := readyProducer(t, 1), &countedMemory{t: t}
	p.Memory = m.Get
	return p, m
}

func TestAProducerReturnsBorrowedMemoryAsItsBatchesAreConfirmed(t *testing.T) {
	p, m := producerWithMemory(t)
	p.add(text(60_000), text(60_000))
	for confirmed := range 3 {
		p.d.say(frame.TypeConfirmed, uint64(confirmed), 0)
		check.Equal(t, len(m.lent), 2-confirmed)
	}
}

func TestAProducerReturnsALanesBlockOnceItIsBothVacatedAndConfirmed(t *testing.T) {
	for _, vacateFirst := range []bool{true, false} {
		p, m := producerWithMemory(t)
		var lane, unused produce.Lane
		unused.Home().Vacate()
		p.loan(&lane)
		steps := []func(){p.confirmAll, lane.Home().Vacate}
		if vacateFirst {
			slices.Reverse(steps)
		}
		steps[0]()
		check.Equal(t, len(m.lent) > 0, true)
		steps[1]()
		check.Equal(t, len(m.lent), 0)
		p.d.hearsLast("batch 1:a,a")
	}
}

func TestAProducerReturnsALanesBlockWhenTheLaneComesForAnother(t *testing.T) {
	p, m := producerWithMemory(t)
	var lane produce.Lane
	for range 3 {
		p.loan(&lane)
		p.confirmAll()
		check.Equal(t, len(m.lent), 1)
	}
}
