package batching

import (
	"time"

	"github.com/shuffled-dev/shuffled/frame"
)

const (
	holdPerConsumer = 100 * time.Microsecond
	leastHold       = 2 * time.Millisecond // timers are no finer
	fullFrameBytes  = 64 << 10
)

// Hold is a run's wait for fuller Data frames, after Flink's OutputFlusher. When full
// batches keep coming for many consumers, each would get a few records a write, and writing
// would crowd out reading. Part-filled frames are then held until the input pauses, or for
// a time that grows with the number of consumers. A trickle is held only by a buffer timeout.
//
// The zero value holds nothing.
type Hold struct{ since, until time.Time }

// Extend starts or prolongs the hold, if a batch of that size for that many consumers
// calls for one. It reports whether the hold is new.
func (h *Hold) Extend(now time.Time, bodyBytes, consumers int, bufferTimeout time.Duration) (started bool) {
	longest := time.Duration(consumers) * holdPerConsumer
	bulk := bodyBytes > frame.MaxBatchBytes/2 && longest >= leastHold
	if !bulk && bufferTimeout == 0 {
		return false
	}
	if started = h.until.IsZero(); started {
		*h = Hold{since: now, until: now.Add(bufferTimeout)}
	}
	if until := h.since.Add(min(now.Sub(h.since)+longest/8, longest)); bulk && until.After(h.until) {
		h.until = until
	}
	return started
}

// Holds reports whether a backlog of that many bytes must wait.
func (h *Hold) Holds(backlog int) bool { return !h.until.IsZero() && backlog < fullFrameBytes }

// Expire ends the hold and returns 0 if it is due, and otherwise returns the time left.
func (h *Hold) Expire(now time.Time) time.Duration {
	if left := h.until.Sub(now); left > 0 {
		return left
	}
	*h = Hold{}
	return 0
}
