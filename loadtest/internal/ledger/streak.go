package ledger

import (
	"encoding/binary"
	"math/bits"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/loadtest/internal/workload"
)

// A streak lies within one aligned span of this many record numbers, which bounds how far
// Arrived can be behind. It divides pageRecords.
const spanRecords = 1 << 13

// A streak is successive records of one producer that have passed every check but one:
// whether another consumer got them too. That takes the lock of the producer's book, so
// Post does it for all at once.
type streak struct {
	in       *input // nil if there is no streak
	producer int
	// plain is nil unless a record can be checked by its key, stamp and length. The others
	// are its stream's.
	plain      *workload.Plain
	tag, first uint64
	// A record may join if it is numbered from next up to end: in order, in the
	// span, and on the right side of every event.
	next, end      uint64
	from           uint64 // next, when it began
	records, bytes uint64
	held           [spanRecords / 64]uint64 // a bit for each
}

// Check enters a batch of records, and posts them.
func (a *Account) Check(batch []client.Record) {
	for len(batch) > 0 {
		a.examine(&batch[0])
		batch = batch[1:]
		batch = batch[a.skim(batch):]
	}
	a.Post()
}

// Enter checks one record, and keeps no view of it. It may not count as arrived until
// the next Post.
func (a *Account) Enter(r *client.Record) {
	s := &a.streak
	if plain := s.plain; plain != nil && r.Producer == s.producer && len(r.Key) == 8 && len(r.Value) == plain.ValueBytes {
		seq := numberOf(r, s.tag)
		if slot := (s.first + seq) % workload.Keys; binary.BigEndian.Uint64(r.Key) == plain.Key(slot) && a.admits(seq, slot) {
			s.hold(seq, r)
			return
		}
	}
	a.examine(r)
}

// skim is Enter for the leading records that join the streak, with its state in
// registers. It returns their number.
func (a *Account) skim(batch []client.Record) int {
	s := &a.streak
	if s.plain == nil {
		return 0
	}
	plain := s.plain
	next, end := s.next, min(s.end, a.sample.Next(s.next))
	n := 0
	for ; n < len(batch); n++ {
		r := &batch[n]
		if r.Producer != s.producer || len(r.Key) != 8 || len(r.Value) != plain.ValueBytes {
			break
		}
		seq := numberOf(r, s.tag)
		if slot := (s.first + seq) % workload.Keys; seq < next || seq >= end || binary.BigEndian.Uint64(r.Key) != plain.Key(slot) || !a.owns(slot) {
			break
		}
		s.mark(seq)
		next = seq + 1
	}
	s.records, s.next, s.bytes = s.records+uint64(n), next, s.bytes+uint64(n*(8+plain.ValueBytes))
	return n
}

// numberOf reads a record's stamp. A wrong tag leaves high bits set, which puts the number
// past the end of any streak.
func numberOf(r *client.Record, tag uint64) uint64 {
	return bits.RotateLeft64(binary.LittleEndian.Uint64(r.Value)^tag, -workload.TagBits)
}

// admits reports whether an intact record of the streak's producer may join it.
func (a *Account) admits(seq, slot uint64) bool {
	s := &a.streak
	return seq >= s.next && seq < s.end && !a.sample.Has(seq) && a.owns(slot)
}

func (s *streak) mark(seq uint64) { s.held[seq%spanRecords/64] |= 1 << (seq % 64) }

func (s *streak) hold(seq uint64, r *client.Record) {
	s.mark(seq)
	s.records++
	s.next = seq + 1
	s.bytes += uint64(len(r.Key) + len(r.Value))
}

// beginStreak follows a record of that producer which has just been entered in its book.
func (a *Account) beginStreak(producer int) {
	if in, s := &a.inputs[producer], &a.streak; in.wired {
		s.in, s.producer, s.tag, s.first = in, producer, in.stream.Tag, in.stream.First
		if !a.config.VerifyAll {
			s.plain = in.stream.Plain()
		}
		s.next = max(in.next, a.watermarkFloor(), a.barrierFloor(), in.pageNumber*pageRecords)
		s.from, s.end = s.next, min(a.barrierCeiling(), (in.pageNumber+1)*pageRecords, (s.next/spanRecords+1)*spanRecords)
	}
}

// Post ends the streak, so that every record entered so far counts.
func (a *Account) Post() {
	s, t := &a.streak, &a.totals
	if in := s.in; s.records > 0 {
		t.Records += s.records
		t.Bytes += s.bytes
		in.book.Lock()
		for first := s.from &^ 63; first < s.next; first += 64 {
			if held := &s.held[first%spanRecords/64]; *held != 0 {
				for again := in.page.markAll(first, *held); again != 0; again &= again - 1 {
					a.takeBack(in.stream, first+uint64(bits.TrailingZeros64(again)))
				}
				*held = 0
			}
		}
		in.book.Unlock()
		in.next = s.next
	}
	s.in, s.plain, s.records, s.bytes = nil, nil, 0, 0
	if t.Records != a.arrived.Load() {
		a.arrived.Store(t.Records)
	}
}

// takeBack turns a record of a streak into a duplicate.
func (a *Account) takeBack(s *workload.Stream, seq uint64) {
	slot := s.Slot(seq)
	a.totals.Duplicated++
	a.totals.Records--
	a.totals.Bytes -= uint64(len(s.Key(slot, &a.scratch)) + workload.StampBytes + len(s.Body(seq, slot)))
}
