package ledger

import (
	"encoding/binary"
	"math/bits"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/loadtest/internal/workload"
)

// streakRecords bounds a streak, and so how far Arrived can be behind.
const streakRecords = 256

// A streak is successive records of one producer that have passed every check but one:
// whether another consumer got them too. That takes the lock of the producer's book, so
// Post does it for all at once.
type streak struct {
	in       *input // nil if there is no streak
	producer int
	// A record may join if it is numbered from next up to end: in order, on the input's
	// page, and on the right side of every event.
	next, end uint64
	bytes     uint64
	n         int
	held      [streakRecords]uint16 // places on the page
}

// Check enters a batch of records, and posts them.
func (a *Account) Check(batch []client.Record) {
	for i := range batch {
		a.Enter(&batch[i])
	}
	a.Post()
}

// Enter checks one record, and keeps no view of it. It may not count as arrived until
// the next Post.
func (a *Account) Enter(r *client.Record) {
	s, plain := &a.streak, a.plain
	if in := s.in; in != nil && plain != nil && r.Producer == s.producer && len(r.Key) == 8 && len(r.Value) == plain.ValueBytes {
		// A wrong tag leaves high bits set, which puts seq past the end.
		seq := bits.RotateLeft64(binary.LittleEndian.Uint64(r.Value)^in.stream.Tag, -workload.TagBits)
		if slot := (in.stream.First + seq) % workload.Keys; binary.BigEndian.Uint64(r.Key) == plain.Key(slot) && a.admits(seq, slot) {
			s.hold(seq, r)
			return
		}
	}
	a.examine(r)
}

// admits reports whether an intact record of the streak's producer may join it.
func (a *Account) admits(seq, slot uint64) bool {
	s := &a.streak
	return seq >= s.next && seq < s.end && s.n < streakRecords && !a.sample.Has(seq) && a.owns(slot)
}

func (s *streak) hold(seq uint64, r *client.Record) {
	s.held[s.n] = uint16(seq % pageRecords)
	s.n++
	s.next = seq + 1
	s.bytes += uint64(len(r.Key) + len(r.Value))
}

// beginStreak follows a record of that producer which has just been entered in its book.
func (a *Account) beginStreak(producer int) {
	if in, s := &a.inputs[producer], &a.streak; in.wired {
		s.in, s.producer = in, producer
		s.next = max(in.next, a.watermarkFloor(), a.barrierFloor(), in.pageNumber*pageRecords)
		s.end = min(a.barrierCeiling(), (in.pageNumber+1)*pageRecords)
	}
}

// Post ends the streak, so that every record entered so far counts.
func (a *Account) Post() {
	s, t := &a.streak, &a.totals
	if in := s.in; s.n > 0 {
		t.Records += uint64(s.n)
		t.Bytes += s.bytes
		page := in.page
		in.book.Lock()
		for _, place := range s.held[:s.n] {
			if !page.mark(uint64(place)) {
				a.takeBack(in.stream, in.pageNumber*pageRecords+uint64(place))
			}
		}
		in.book.Unlock()
		in.next = s.next
	}
	s.in, s.n, s.bytes = nil, 0, 0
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
