package harness

import (
	"sync/atomic"
	"time"
)

// recordsPerNote spreads the cost of an atomic store under unpaced load.
const recordsPerNote = 1 << 10

// A Tally checks and counts one consumer's records, as Consumer.java does for Flink:
//
//	if t.Check(key, sequence) {
//		t.Note(sequence)
//	}
//
// It has two parts so that Check is inlined. It belongs to the consumer's goroutine.
type Tally struct {
	load      *Load
	keys      Keys
	noteMask  int64
	expected  [Tasks]uint64 // by producer: the lowest sequence number still in order
	count     int64
	reordered int64
	corrupted int64
	latencies []time.Duration
	published atomic.Int64
	_         [64]byte // keeps consumers off each other's cache lines
}

// Check enters a record, and reports whether Note is due.
func (t *Tally) Check(key, sequence uint64) bool {
	if expected := &t.expected[sequence%Tasks]; key != t.keys.Of(sequence) {
		t.corrupted++
	} else if sequence < *expected {
		t.reordered++
	} else {
		*expected = sequence + 1
	}
	t.count++
	return t.count&t.noteMask == 0
}

// Note times the last record under paced load, and publishes the count.
func (t *Tally) Note(sequence uint64) {
	if l := t.load; l.Paced() && l.due(sequence) >= l.Warmup {
		t.latencies = append(t.latencies, time.Since(l.start)-l.due(sequence))
	}
	t.Publish()
}

// Malformed enters a record that has the wrong length.
func (t *Tally) Malformed() {
	t.corrupted++
	t.count++
}

// Publish lets the load see the count. It must follow the consumer's last record.
func (t *Tally) Publish() { t.published.Store(t.count) }
