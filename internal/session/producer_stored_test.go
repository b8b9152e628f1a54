package session_test

import (
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session/produce"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// storingProducer is connected, and has no credit, since a stored exchange has none.
func storingProducer(t *testing.T) *producer {
	p := producerWithBuffer(t, 1<<20, shape(1, 1), func(h *wire.Hello) { *h = h.ForStore(wire.StoreHello{}) })
	p.d.connect()
	return p
}

func TestAStoringProducerSendsNoEventButItsEnd(t *testing.T) {
	p := storingProducer(t)
	for _, kind := range []frame.Kind{frame.KindWatermark, frame.KindIdle, frame.KindBarrier} {
		check.Prints(t, p.Event(kind, 1), "invalid: a stored exchange carries no*")
	}
	p.add("a")
	p.event(frame.KindEnd, 0)
	p.d.hears("batch 0:a", "batch 1:End")
	p.d.close(frame.CodeFinished)
	check.Equal(t, p.Succeeded(), true)
}

// The daemon confirms nothing until it has half the buffer.
func TestAStoringProducerFillsItsWholeBufferUnpaced(t *testing.T) {
	p := storingProducer(t)
	for range 16 {
		p.add(text(60_000))
	}
	check.Equal(t, p.Append(0, nil, []byte(text(60_000))), produce.ErrFull)
}

func TestAStoringProducerAsksForAWriteOnceConfirmationsStopAndDoesNotPileUpRequests(t *testing.T) {
	p := storingProducer(t)
	p.add("a")
	p.add("b")
	p.pass(tick)
	busyTick := p.again
	p.Waiters++
	p.d.say(frame.TypeConfirmed, 1, 0)
	p.pass(busyTick - 1)
	p.d.hears("batch 0:a", "batch 1:b")
	p.pass(1)
	p.d.hears("waiting")
	p.d.stalled = true
	p.pass(3 * tick)
	p.d.stalled = false
	p.d.hears("waiting")
}

// Each needless write makes a small region, which is slow to read.
func TestAStoringProducerAsksForNoWriteThatItCanDoWithout(t *testing.T) {
	for name, prepare := range map[string]func(*producer){
		"no call is blocked":    func(p *producer) { p.Waiters = 0 },
		"the End will commit":   func(p *producer) { p.event(frame.KindEnd, 0) },
		"there is more to send": func(p *producer) { p.d.stalled = true; p.add("b") },
	} {
		t.Run(name, func(t *testing.T) {
			p := storingProducer(t)
			p.add("a")
			p.Waiters = 1
			prepare(p)
			p.pass(2 * tick)
			p.d.stalled = false
			p.d.hearsLast("batch *")
		})
	}
}
