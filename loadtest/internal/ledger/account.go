package ledger

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"sync/atomic"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/loadtest/internal/workload"
	"github.com/shuffled-dev/shuffled/selector"
)

// Account checks what one consumer, and then each of its replacements, receives.
type Account struct {
	config  *Config
	index   int
	inputs  []input
	events  events
	totals  Totals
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
	a := &Account{config: c, index: index, inputs: make([]input, len(books))}
	first, end := c.Routing.Inputs(index)
	for p := range a.inputs {
		wired := first <= p && p < end && (index == 0 || c.Routing.Partitioner != selector.Global)
		a.inputs[p] = input{stream: &c.Streams[p], book: &books[p], wired: wired}
	}
	return a
}

// Arrived returns the number of first arrivals so far. Any goroutine may call it.
func (a *Account) Arrived() uint64 { return a.arrived.Load() }

// Replace notes that a new consumer has taken over, which may be given repeats.
func (a *Account) Replace() {
	a.events.present = marks{}
	for p := range a.inputs {
		in := &a.inputs[p]
		in.inherited, in.nextRepeat = in.next, 0
	}
}

// Check enters a batch of records.
func (a *Account) Check(batch []client.Record) {
	for len(batch) > 0 {
		p := batch[0].Producer
		if p < 0 || p >= len(a.inputs) {
			a.totals.Corrupted++
			batch = batch[1:]
			continue
		}
		in := &a.inputs[p]
		in.book.Lock()
		for len(batch) > 0 && batch[0].Producer == p {
			a.examine(in, &batch[0])
			batch = batch[1:]
			batch = batch[a.skim(in, p, batch):]
		}
		in.book.Unlock()
	}
	a.arrived.Store(a.totals.Records)
}

// skim is the fast path. It enters the leading records of which examine would have
// nothing to say, and returns their number.
func (a *Account) skim(in *input, producer int, batch []client.Record) int {
	c, plain := a.config, in.stream.Plain()
	if plain == nil || c.VerifyAll || !in.wired || in.page == nil {
		return 0
	}
	// Up to end, records are on the page, before the next barrier and not in the sample.
	next := max(in.next, a.watermarkFloor(), a.barrierFloor(), in.pageNumber*pageRecords)
	end := min(a.barrierCeiling(), (in.pageNumber+1)*pageRecords, c.Sample.Next(next))
	var owners *[workload.Keys]uint16
	if c.Owners != nil {
		owners = (*[workload.Keys]uint16)(c.Owners)
	}
	page, tag, first, me := in.page, in.stream.Tag, in.stream.First, uint16(a.index)
	n := 0
	for ; n < len(batch); n++ {
		r := &batch[n]
		if r.Producer != producer || len(r.Key) != 8 || len(r.Value) != plain.ValueBytes {
			break
		}
		// A wrong tag leaves high bits set, which puts seq past end.
		seq := bits.RotateLeft64(binary.LittleEndian.Uint64(r.Value)^tag, -workload.TagBits)
		if seq < next || seq >= end || binary.BigEndian.Uint64(r.Key) != plain.Key(first+seq) ||
			owners != nil && owners[uint16(first+seq)] != me || !page.mark(seq) {
			break
		}
		next = seq + 1
	}
	if n > 0 {
		in.next = next
		a.totals.Records += uint64(n)
		a.totals.Bytes += uint64(n * (8 + plain.ValueBytes))
	}
	return n
}

// examine enters any one record.
func (a *Account) examine(in *input, r *client.Record) {
	c, t := a.config, &a.totals
	seq, slot, ok := a.identify(in.stream, r)
	if !ok {
		t.Corrupted++
		return
	}
	if !in.wired || c.Owners != nil && int(c.Owners[slot]) != a.index {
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
	if marked && in.nextRepeat <= seq && seq < in.inherited && in.next == in.inherited {
		a.totals.Redelivered++
		in.nextRepeat = seq + 1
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
