package produce

import (
	"sync/atomic"
	"unsafe"

	"github.com/shuffled-dev/shuffled/frame"
)

// Lane lets one goroutine add records to a producer without its lock, and encode them in
// place. The zero value is ready. For each record, call KeySpace, ValueSpace and Commit,
// and if that fails, Unsent and then Producer.AppendFrom with the lock.
//
// When a lane has had the producer to itself for a while, AppendFrom opens a batch in a block
// of the lane's own, and lends it the rest of that block. Commit then publishes each record
// with one atomic addition. Whoever else needs the open batch, such as the link or another
// sender, collects what is published and ends the loan, in one atomic step too. So a lone
// record needs no flush, and records keep the order of the calls that added them.
type Lane struct {
	_ [64]byte // lanes of different goroutines share no cache line

	published atomic.Uint64 // loanEnded, the open batch's records << 32, and bytes added
	free      []byte        // where the next record goes: the rest of the loan, or scratch
	onLoan    bool
	refused   bool // the record in free came after the loan had ended
	header    int  // bytes that the last record's lengths took; the next most likely takes as many
	margin    int  // the loan is given up when less is left
	short     shortRule
	scratch   []byte

	// Guarded by the producer's lock.
	home   *LaneHome
	streak int    // of records with no other sender's between them
	after  uint64 // the producer's number of records after the lane's last

	_ [64]byte
}

// LaneHome holds a lane's block. It can outlive the lane.
type LaneHome struct{ block *block }

// Home returns the lane's.
func (l *Lane) Home() *LaneHome {
	if l.home == nil {
		l.home = new(LaneHome)
	}
	return l.home
}

// Vacate frees the block of a lane that is gone, once its batches are confirmed. It needs the producer's lock.
func (h *LaneHome) Vacate() {
	if b := h.block; b != nil {
		b.filling = false
		b.freeIfUnused()
	}
}

const (
	loanEnded = 1 << 63
	// loanStreak keeps senders that take turns from making a batch of each record.
	loanStreak = 32
	// maxLaneBytes is the longest record for which a loan is worth its margin.
	maxLaneBytes = 4 << 10
)

// KeySpace returns an empty slice to append the next record's key to.
func (l *Lane) KeySpace() []byte { return l.free[l.header:l.header] }

// ValueSpace returns the key, and an empty slice to append the value to. The key may have
// been moved, since the caller need not have left it where KeySpace said.
func (l *Lane) ValueSpace(key []byte) (_, space []byte) {
	free := l.free[l.header:]
	if unsafe.SliceData(key) != unsafe.SliceData(free) {
		if len(key) > len(free) {
			return key, nil
		}
		key = free[:copy(free, key)]
	}
	return key, free[len(key):len(key)]
}

// Commit adds the record and returns true, if the lane can do that without the lock.
func (l *Lane) Commit(key, value []byte) bool {
	free, header := l.free, headerBytes(value)
	at := header + len(key)
	end := at + len(value)
	if !l.onLoan || !l.short.fits(key, value) || end >= len(free) {
		return false
	}
	if header != l.header || unsafe.SliceData(value) != &free[at] {
		l.rearrange(header, key, value)
	}
	putHeader(free, len(key), len(value))
	published := l.published.Add(1<<32 + uint64(end))
	if published >= loanEnded {
		l.refused = true
		return false
	}
	if l.free = free[end:]; len(l.free) < l.margin || published >= frame.MaxBatchRecords<<32 {
		l.free, l.onLoan = l.scratch, false
	}
	return true
}

// rearrange puts a record where a header of that size needs it.
func (l *Lane) rearrange(header int, key, value []byte) {
	to := l.free[header:]
	if header > l.header {
		copy(to[len(key):], value)
		copy(to, key)
	} else {
		copy(to, key)
		copy(to[len(key):], value)
	}
	l.header = header
}

// Unsent returns the record that Commit has just refused, out of the way of the lane's block.
func (l *Lane) Unsent(key, value []byte) (_, _ []byte) {
	if record := l.free[l.header:]; l.refused {
		key, value, l.refused = record[:len(key)], record[len(key):][:len(value)], false
	}
	n := len(key) + len(value)
	if len(l.scratch) < n+maxHeaderBytes { // so that the next one like it needs no allocation
		l.scratch = make([]byte, n+n/4+64)
	}
	if l.onLoan {
		copy(l.scratch[copy(l.scratch, key):], value)
		key, value = l.scratch[:len(key)], l.scratch[len(key):n]
	}
	l.free, l.onLoan = l.scratch, false
	return key, value
}

// AppendFrom is Append for a record that the lane could not commit. It needs the lock.
func (p *Producer) AppendFrom(l *Lane, key, value []byte) error {
	if p.collect(); l.after != p.records+uint64(p.count) {
		l.streak = 0
	}
	var lane *Lane
	if l.streak >= loanStreak && len(key)+len(value) <= maxLaneBytes {
		lane = l
	}
	if err := p.appendAny(lane, 0, key, value); err != nil {
		return err
	}
	l.streak, l.after = l.streak+1, p.records+uint64(p.count)
	l.margin = min(len(l.scratch), maxLaneBytes)
	if free := p.tail[len(p.tail):cap(p.tail)]; lane != nil && len(free) >= l.margin && p.count < frame.MaxBatchRecords {
		l.published.Store(uint64(p.count) << 32)
		l.free, l.onLoan, l.header, l.short, p.lent = free, true, headerBytes(value), p.short, true
	}
	return nil
}

// collect ends a lane's loan, and takes in the records that it has published.
func (o *outbox) collect() {
	if o.lent {
		published := o.lane.published.Or(loanEnded)
		o.tail, o.count, o.lent = o.tail[:len(o.tail)+int(uint32(published))], int(published>>32), false
		o.lane.after = o.records + uint64(o.count)
	}
}
