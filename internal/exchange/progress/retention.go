// Package progress keeps the daemon's books on how far consumers have got. Three things
// follow from a consumer's confirmation, and each has its own owner:
//
//   - [Retention] says when a batch has left the logs, and so what memory is free again.
//   - Credit for that memory is the credit package's business.
//   - [Receipts] says what the producer must be told.
//
// [Ends] adds up when a channel has had all its input.
package progress

import (
	"time"

	"github.com/shuffled-dev/shuffled/internal/ring"
)

// Batch is a batch that still has a fragment in some log.
type Batch struct {
	Fragments int32         // that are still there
	Bytes     int32         // of credit that it holds
	At        time.Duration // when it arrived, from the start of the run
	Barrier   uint64        // the producer's last barrier before it
}

// Retention tracks one producer's batches, from their arrival until they leave the logs.
type Retention struct {
	released uint64
	batches  ring.Queue[Batch]
}

// NewRetention is for a producer whose next batch has that number.
func NewRetention(next uint64) Retention { return Retention{released: next} }

// Released is the number of batches that have left the logs.
func (r *Retention) Released() uint64 { return r.released }

// Received is the number of batches that have arrived.
func (r *Retention) Received() uint64 { return r.released + uint64(r.batches.Len()) }

// Empty reports whether nothing is retained.
func (r *Retention) Empty() bool { return r.batches.Len() == 0 }

// At returns a retained batch.
func (r *Retention) At(seq uint64) *Batch { return r.batches.At(int(seq - r.released)) }

// Add retains the next batch.
func (r *Retention) Add(b Batch) { r.batches.Push(b) }

// Pass notes that one fragment of a batch has left its log. Batches are released in order,
// and Pass returns the credit of those that now are.
func (r *Retention) Pass(seq uint64) (bytes int) {
	r.At(seq).Fragments--
	for !r.Empty() && r.batches.At(0).Fragments == 0 {
		bytes += int(r.batches.Pop().Bytes)
		r.released++
	}
	return bytes
}

// Rewind forgets every retained batch, as if it had not arrived, and returns their credit.
func (r *Retention) Rewind() (bytes int) {
	for !r.Empty() {
		bytes += int(r.batches.Pop().Bytes)
	}
	return bytes
}
