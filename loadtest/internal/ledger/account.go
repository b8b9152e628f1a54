package ledger

import (
	"bytes"
	"encoding/binary"
	"math"
	"sync/atomic"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/loadtest/internal/workload"
	"github.com/shuffled-dev/shuffled/selector"
)

// Account checks what one consumer, and then each of its replacements, receives.
type Account struct {
	config  *Config
	index   int
	owners  []uint16 // and the sample: the config's, at hand
	sample  Sample
	inputs  []input
	streak  streak
	events  events
	totals  Totals
	unread  uint64 // after a Restart: the records that have yet to arrive again
	scratch [8]byte
	arrived atomic.Uint64
	_       [64]byte // keeps the next account out of this one's cache lines
}

// input is an account's view of one producer.
type input struct {
	stream     *workload.Stream
	book       *book
	wired      bool   // the partitioner can send this producer's records here
	next       uint64 // one past the highest that has arrived
	inherited  uint64 // next, when the present consumer took over
	nextRepeat uint64 // one past the last that was redelivered to it
	page       *page  // the one last used
	pageNumber uint64
}

func newAccount(c *Config, index int, books []book) *Account {
	a := &Account{config: c, index: index, owners: c.Owners, sample: c.Sample, inputs: make([]input, len(books))}
	first, end := c.Routing.Inputs(index)
	for p := range a.inputs {
		wired := first <= p && p < end && (index == 0 || c.Routing.Partitioner != selector.Global)
		a.inputs[p] = input{stream: &c.Streams[p], book: &books[p], wired: wired}
	}
	return a
}

// Arrived returns the number of first arrivals posted so far. Any goroutine may call it.
func (a *Account) Arrived() uint64 { return a.arrived.Load() }

// Replace notes that a new consumer has taken over, which may be given repeats.
func (a *Account) Replace() {
	a.Post()
	a.events.present = marks{}
	for p := range a.inputs {
		in := &a.inputs[p]
		in.inherited, in.nextRepeat = in.next, 0
	}
}

// Restart is Replace for a stored channel. The new consumer must be given every record that has
// arrived again, unmarked, or it counts as lost.
func (a *Account) Restart() {
	a.Replace()
	a.unread = a.totals.Records
}

// examine enters any one record.
func (a *Account) examine(r *client.Record) {
	if r.Producer < 0 || r.Producer >= len(a.inputs) {
		a.totals.Corrupted++
		return
	}
	in := &a.inputs[r.Producer]
	switch seq, slot, ok := a.identify(in.stream, r); {
	case !ok:
		a.totals.Corrupted++
	case in == a.streak.in && a.admits(seq, slot):
		a.streak.hold(seq, r)
	default:
		a.Post()
		in.book.Lock()
		a.book(in, seq, slot, r)
		in.book.Unlock()
		a.beginStreak(r.Producer)
	}
}

// owns reports whether the partitioner may give that slot's key to this consumer.
func (a *Account) owns(slot uint64) bool { return a.owners == nil || int(a.owners[slot]) == a.index }

// book enters an intact record in its producer's book, which must be locked.
func (a *Account) book(in *input, seq, slot uint64, r *client.Record) {
	c, t := a.config, &a.totals
	if !in.wired || !a.owns(slot) {
		t.Misrouted++
	}
	if number := seq / pageRecords; in.page == nil || number != in.pageNumber {
		in.page, in.pageNumber = in.book.page(number), number
	}
	if !in.page.mark(seq) {
		a.repeat(in, seq, r.Redelivered)
		return
	}
	t.Records++
	t.Bytes += uint64(len(r.Key) + len(r.Value))
	if seq < in.next {
		t.Reordered++
	}
	in.next = max(in.next, seq+1)
	if seq < a.watermarkFloor() {
		t.Watermarks++
	}
	if seq < a.barrierFloor() || seq >= a.barrierCeiling() {
		t.Barriers++
	}
	if c.Sample.Has(seq) {
		c.OnSample(in.stream.Tag, seq)
	}
}

// identify says which of s's records r is, if any.
func (a *Account) identify(s *workload.Stream, r *client.Record) (seq, slot uint64, ok bool) {
	if len(r.Value) < workload.StampBytes {
		return 0, 0, false
	}
	stamp, got := binary.LittleEndian.Uint64(r.Value), r.Value[workload.StampBytes:]
	seq = stamp >> workload.TagBits
	slot = s.Slot(seq)
	body := s.Body(seq, slot)
	ok = stamp == seq<<workload.TagBits|s.Tag && len(got) == len(body) && bytes.Equal(r.Key, s.Key(slot, &a.scratch))
	if ok && (a.config.VerifyAll || a.config.Sample.Has(seq)) {
		ok = bytes.Equal(got, body)
	}
	return seq, slot, ok
}

// repeat enters a record that has arrived before. Only a replacement may be given one:
// marked, once, in order, and if a predecessor got that far.
func (a *Account) repeat(in *input, seq uint64, marked bool) {
	if (marked || a.unread > 0) && in.nextRepeat <= seq && seq < in.inherited && in.next == in.inherited {
		a.totals.Redelivered++
		in.nextRepeat, a.unread = seq+1, a.unread-min(a.unread, 1)
	} else {
		a.totals.Duplicated++
	}
}

// A record that arrives for the first time must be numbered from both floors up to the
// ceiling.
func (a *Account) watermarkFloor() uint64 { return a.events.highest.passed }

func (a *Account) barrierFloor() uint64 { return a.events.highest.barrier * a.config.BarrierEvery }

func (a *Account) barrierCeiling() uint64 {
	if a.config.BarrierEvery == 0 {
		return math.MaxUint64
	}
	return a.barrierFloor() + a.config.BarrierEvery
}
