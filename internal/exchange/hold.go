package exchange

import (
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
)

// The flush policy, Flink's OutputFlusher. Records normally leave at the end of the round
// of reads that brought them. That is wasteful when full batches keep coming for many
// consumers: each would get a few records a write, and writing would crowd out reading.
// Then part-filled frames are held until the input pauses, or for a time that grows with
// the number of consumers. A trickle is never held, unless by the buffer timeout.
const (
	holdPerConsumer = 100 * time.Microsecond
	leastHold       = 2 * time.Millisecond // timers are no finer
	fullFrameBytes  = 64 << 10             // never held
)

// hold is an exchange's present wait for fuller frames. It is zero if there is none.
type hold struct{ since, until time.Time }

// holdFrames starts or extends the hold, if a batch of that size calls for one.
func (p *producer) holdFrames(now time.Time, bodyBytes int) {
	x, longest := p.x, time.Duration(len(p.rows))*holdPerConsumer
	bulk := bodyBytes > frame.MaxBatchBytes/2 && longest >= leastHold
	if !bulk && x.hub.BufferTimeout == 0 {
		return
	}
	if x.hold.until.IsZero() {
		x.hold = hold{since: now, until: now.Add(x.hub.BufferTimeout)}
		x.hub.holding = append(x.hub.holding, x)
	}
	if until := x.hold.since.Add(min(now.Sub(x.hold.since)+longest/8, longest)); bulk && until.After(x.hold.until) {
		x.hold.until = until
	}
}

func (c *consumer) held() bool { return !c.x.hold.until.IsZero() && c.view.Backlog() < fullFrameBytes }

// releaseHolds ends the holds that are due, and returns the time to the next, or 0.
func (h *Hub) releaseHolds(now time.Time) (next time.Duration) {
	h.holding = slices.DeleteFunc(h.holding, func(x *exchange) bool {
		if left := x.hold.until.Sub(now); left > 0 {
			if next == 0 || left < next {
				next = left
			}
			return false
		}
		x.hold = hold{}
		for _, c := range x.consumers {
			c.link.touch()
		}
		return true
	})
	return next
}
