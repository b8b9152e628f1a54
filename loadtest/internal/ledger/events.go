package ledger

import "github.com/shuffled-dev/shuffled/client"

// marks says how far events have got.
type marks struct {
	passed  uint64 // one past the last watermark
	barrier uint64
}

// events has the marks of the present consumer, and the highest over its predecessors
// too. A replacement may start behind them.
type events struct{ present, highest marks }

// Event enters an event, in its place among the records.
func (a *Account) Event(e client.Event) {
	a.Post()
	present, highest, t := &a.events.present, &a.events.highest, &a.totals
	switch e.Kind {
	case client.EventWatermark:
		t.WatermarksSeen++
		passed, every := uint64(e.Watermark)+1, a.config.WatermarkEvery
		if e.Watermark < 0 || every == 0 || passed%every != 0 || passed <= present.passed {
			t.Watermarks++
			return
		}
		present.passed, highest.passed = passed, max(highest.passed, passed)
	case client.EventBarrier:
		t.BarriersSeen++
		if e.Barrier <= present.barrier {
			t.Barriers++
			return
		}
		if e.Barrier > highest.barrier {
			t.Barriers += e.Barrier - highest.barrier - 1
		}
		present.barrier, highest.barrier = e.Barrier, max(highest.barrier, e.Barrier)
	case client.EventBarrierAborted:
		t.Barriers++
	}
}

// missingEvents checks where events ended, given the least and the most records that the
// consumer's producers sent. One that has closed holds back neither kind.
func (a *Account) missingEvents(least, most uint64) (f Faults) {
	got := a.events.highest
	if every := a.config.WatermarkEvery; every > 0 && (got.passed < least-least%every || got.passed > most) {
		f.Watermarks++
	}
	var want uint64
	if every := a.config.BarrierEvery; every > 0 {
		want = most / every
	}
	f.Barriers = max(want, got.barrier) - min(want, got.barrier)
	return f
}
