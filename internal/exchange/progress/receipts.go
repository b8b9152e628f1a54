package progress

import (
	"math"

	"github.com/shuffled-dev/shuffled/frame"
)

// Cursor is how far one channel's consumer has confirmed one producer.
type Cursor struct {
	frame.Position
	Inherited uint64 // batches before this may have gone to an earlier consumer
}

// Receipts holds one producer's cursors, one for each channel that is wired to it, and
// works out what they add up to.
type Receipts struct {
	first   int
	cursors []Cursor

	// Barrier is the last one that the producer has sent.
	Barrier  uint64
	resolved uint64

	finished, acknowledged   frame.Set // channels that have confirmed its End; those that it knows have
	nFinished, nAcknowledged int
}

// NewReceipts starts the cursors of the channels from first up to end at a position.
func NewReceipts(at frame.Position, first, end int) Receipts {
	r := Receipts{first: first, cursors: make([]Cursor, end-first), Barrier: at.Barrier, resolved: at.Resolved}
	for i := range r.cursors {
		r.cursors[i].Position = at
	}
	return r
}

// Cursor returns nil for a channel that is not wired to the producer.
func (r *Receipts) Cursor(channel int) *Cursor {
	if i := channel - r.first; i >= 0 && i < len(r.cursors) {
		return &r.cursors[i]
	}
	return nil
}

// Confirm moves a channel's cursor on. It reports whether that resolved a barrier there,
// and whether it took the channel past the End.
func (r *Receipts) Confirm(channel int, position frame.Position) (resolved, finished bool) {
	c := r.Cursor(channel)
	resolved = position.Resolved > c.Resolved
	c.Merge(position)
	if finished = c.Ended && r.finished.Put(channel, true); finished {
		r.nFinished++
	}
	return resolved, finished
}

// Resolved is the last barrier that every channel has resolved.
func (r *Receipts) Resolved() uint64 {
	if r.resolved < r.Barrier {
		least := uint64(math.MaxUint64)
		for i := range r.cursors {
			least = min(least, r.cursors[i].Resolved)
		}
		r.resolved = max(r.resolved, least)
	}
	return r.resolved
}

// AtBarrier reports whether the producer must wait for a barrier to be resolved.
func (r *Receipts) AtBarrier() bool { return r.Resolved() < r.Barrier }

// Finished is the set of channels that have confirmed the End.
func (r *Receipts) Finished() frame.Set { return r.finished }

// AllFinished reports whether that is all of them.
func (r *Receipts) AllFinished() bool { return r.nFinished == len(r.cursors) }

// Acknowledge notes that the producer knows a channel to have finished, and reports
// whether that is true and new.
func (r *Receipts) Acknowledge(channel int) bool {
	c := r.Cursor(channel)
	if !c.Ended || !r.acknowledged.Put(channel, true) {
		return false
	}
	c.Done = true
	r.nAcknowledged++
	return true
}

// AllAcknowledged reports whether the producer knows that every channel has finished.
func (r *Receipts) AllAcknowledged() bool { return r.nAcknowledged == len(r.cursors) }
