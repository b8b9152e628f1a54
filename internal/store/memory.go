package store

import (
	"time"

	"github.com/dustin/go-humanize"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/budget"
	"github.com/shuffled-dev/shuffled/internal/store/format"
)

// Upper bounds on the heap memory behind each thing.
const (
	storeBytes   = 768 << 10 // last words and cancellations
	runBytes     = 2 << 10
	attemptBytes = 384
)

// draftBytes is for an attempt that is unfinished.
func draftBytes(d frame.Declaration) int {
	return attemptBytes + 1<<10 + len(d.Schema) + format.ProgressBytes(format.Channels(d))
}

// holding is a claim on the pool: so much in segments, and so much on the heap.
type holding struct {
	*budget.Claim
}

func (s *Store) newHolding() holding { return holding{budget.NewClaim(s.Pool, s.Demand)} }

// grow claims more, for what is named in the refusal. That is worth retrying, since writers
// and readers come and go.
func (h holding) grow(now time.Time, what string, segmentBytes, heapBytes int) *frame.Error {
	shape := h.Shape()
	shape.SlackBytes, shape.LayerBytes = shape.SlackBytes+segmentBytes, shape.LayerBytes+heapBytes
	if short := h.Grow(now, shape); short != nil {
		return frame.Retryf(frame.CodeNoMemory, "%s needs %d bytes (%s) and the daemon has %d free (%s): raise the daemon's --memory, or use fewer clients at once or a smaller --max-record",
			what, short.Needed, size(int64(short.Needed)), short.Free, size(int64(short.Free)))
	}
	return nil
}

func (h holding) shrink(heapBytes int) {
	shape := h.Shape()
	shape.LayerBytes -= heapBytes
	h.Shrink(shape)
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }
