// Package ledger checks what the consumers of one exchange receive against what its
// producers sent, and counts every kind of fault exactly.
//
// Each producer has a book with one bit per record, which consumers lock once per streak
// of records. Each consumer has an Account, which belongs to its goroutine.
package ledger

import (
	"slices"

	"github.com/shuffled-dev/shuffled/loadtest/internal/workload"
	"github.com/shuffled-dev/shuffled/selector"
)

// Faults counts what went wrong. The zero value is a clean ledger.
type Faults struct {
	// Lost records were sent and never arrived intact.
	Lost uint64 `json:"lost"`
	// Duplicated records arrived again, other than marked and at a replacement.
	Duplicated uint64 `json:"duplicated"`
	// Reordered records arrived after a later one from the same producer.
	Reordered uint64 `json:"reordered"`
	// Corrupted records are not what their producer sent.
	Corrupted uint64 `json:"corrupted"`
	// Misrouted records reached a consumer that the partitioner does not give them to.
	Misrouted uint64 `json:"misrouted"`
	// Watermarks counts those that did not rise, never came or were never sent, and the
	// records that one passed.
	Watermarks uint64 `json:"watermark_faults"`
	// Barriers counts those that were repeated, aborted, missing or never sent, and the
	// records on the wrong side of one.
	Barriers uint64 `json:"barrier_faults"`
	// Ownership counts the partitions of a group that got a second owner, or lost their state for no
	// reason, and what reached a member that did not own its partition.
	Ownership uint64 `json:"ownership_faults"`
	// Miscounted counts the keys whose handed-over count came out wrong, and the states that
	// arrived damaged or out of date.
	Miscounted uint64 `json:"miscounted"`
}

// Totals is the outcome of a run.
type Totals struct {
	// Sent counts records once each; Records and Bytes count first arrivals, which a
	// broadcast has one of per consumer.
	Sent    uint64 `json:"sent"`
	Records uint64 `json:"records"`
	Bytes   uint64 `json:"bytes"`
	Faults
	// Redelivered counts the marked repeats that replacements got, which are no fault.
	Redelivered    uint64 `json:"redelivered"`
	WatermarksSeen uint64 `json:"watermarks"`
	BarriersSeen   uint64 `json:"barriers"`
	// A group's partitions get a new owner by a handover, or are orphaned.
	Handovers uint64 `json:"handovers,omitempty"`
	Orphaned  uint64 `json:"orphaned,omitempty"`
}

// Add adds o to t.
func (t *Totals) Add(o Totals) {
	t.Sent += o.Sent
	t.Records += o.Records
	t.Bytes += o.Bytes
	t.Lost += o.Lost
	t.Duplicated += o.Duplicated
	t.Reordered += o.Reordered
	t.Corrupted += o.Corrupted
	t.Misrouted += o.Misrouted
	t.Watermarks += o.Watermarks
	t.Barriers += o.Barriers
	t.Ownership += o.Ownership
	t.Miscounted += o.Miscounted
	t.Handovers += o.Handovers
	t.Orphaned += o.Orphaned
	t.Redelivered += o.Redelivered
	t.WatermarksSeen += o.WatermarksSeen
	t.BarriersSeen += o.BarriersSeen
}

// Config describes an exchange and what its producers do.
type Config struct {
	Routing selector.Config
	// Owners is what [Owners] returns for the routing and the workload.
	Owners []uint16
	// Streams holds each producer's records.
	Streams []workload.Stream
	// WatermarkEvery, if not 0, says that a producer follows each that many records with
	// a watermark: the last one's sequence number.
	WatermarkEvery uint64
	// BarrierEvery, if not 0, says the same of barriers, whose ids count from 1.
	BarrierEvery uint64
	// Sample picks the records whose contents are checked, unless VerifyAll is set, and
	// that OnSample is told of when they first arrive.
	Sample    Sample
	VerifyAll bool
	OnSample  func(tag, seq uint64)
}

// Sample picks one record out of each block of 2^Sample. Its place moves from block to
// block, so that the sample favours no key or consumer.
type Sample uint8

// Has reports whether record seq is picked.
func (s Sample) Has(seq uint64) bool { return (seq^seq>>(s&63))&(1<<(s&63)-1) == 0 }

// Next returns the first record from seq on that is picked.
func (s Sample) Next(seq uint64) uint64 {
	for block := seq >> s; ; block++ {
		if picked := block<<s | block&(1<<s-1); picked >= seq {
			return picked
		}
	}
}

// Partition is the function for the custom partitioner.
func Partition(key []byte, consumers int) int {
	var h uint32
	for _, b := range key {
		h = (h + uint32(b)) * 0x9e3779b1
	}
	return int(uint64(h) * uint64(consumers) >> 32)
}

// Owners returns the one consumer that may get each of w's slots, or nil if the
// partitioner does not look at keys.
func Owners(routing selector.Config, w *workload.Workload) []uint16 {
	if routing.Partitioner != selector.Hash && routing.Partitioner != selector.Custom {
		return nil
	}
	owners, hash := make([]uint16, w.Slots()), selector.New(routing, 0, 0)
	var scratch [8]byte
	for slot := range owners {
		if key := w.Key(uint64(slot), &scratch); routing.Partitioner == selector.Hash {
			owners[slot] = uint16(hash.Select(0, key))
		} else {
			owners[slot] = uint16(Partition(key, routing.Consumers))
		}
	}
	return owners
}

// Ledger holds the accounts of one exchange.
type Ledger struct {
	// Accounts has one for each consumer.
	Accounts []*Account

	config Config
	books  [][]book // by producer: one set, or under broadcast a set for each consumer
}

// New returns an empty ledger.
func New(c Config) *Ledger {
	l := &Ledger{config: c}
	for i := range c.Routing.Consumers {
		if i == 0 || c.Routing.Partitioner == selector.Broadcast {
			l.books = append(l.books, make([]book, len(c.Streams)))
		}
		l.Accounts = append(l.Accounts, newAccount(&l.config, i, l.books[len(l.books)-1]))
	}
	return l
}

// Settle returns the totals, given the number of records that each producer sent. The
// accounts must be out of use.
func (l *Ledger) Settle(sent []uint64) Totals {
	var t Totals
	for _, a := range l.Accounts {
		a.Post()
		t.Add(a.totals)
		t.Lost += a.unread
		first, end := l.config.Routing.Inputs(a.index)
		t.Add(Totals{Faults: a.missingEvents(slices.Min(sent[first:end]), slices.Max(sent[first:end]))})
	}
	for p, n := range sent {
		t.Sent += n
		for _, books := range l.books {
			below, beyond := books[p].count(n)
			t.Lost += n - below
			t.Corrupted += beyond
		}
	}
	return t
}
