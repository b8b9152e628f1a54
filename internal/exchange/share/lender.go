// Package share decides which logs lie in memory that their consumers map, and keeps what a
// consumer may be looking at from being overwritten.
//
// Shared memory only adds speed. It is a loan on top of what a run has claimed, so a log can
// always move back to the pool, and its records then go through the socket.
package share

import (
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/internal/exchange/budget"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/transport"
)

// reviewGap is how long a ring may stay far larger than its log needs.
const reviewGap = 2 * time.Second

// Lender keeps the rings of one hub.
type Lender struct {
	loans   *budget.SharedLoans
	byLog   map[*memseg.BufferBuilder]*ring
	rings   []*ring // the same, in a repeatable order
	retired []*ring // that some consumer may still have mapped
	lastID  uint64
}

// NewLender returns a lender that has no rings.
func NewLender(loans *budget.SharedLoans) *Lender {
	return &Lender{loans: loans, byLog: map[*memseg.BufferBuilder]*ring{}}
}

// open moves a log into a new ring.
func (l *Lender) open(now time.Time, log *memseg.BufferBuilder, size int, conn transport.Sharer) (*ring, error) {
	if l.collect(); !l.loans.Borrow(size) { // short links can retire rings faster than ticks come
		return nil, ErrNoMemory
	}
	memory, err := conn.NewRing(size)
	if err != nil {
		l.loans.Repay(size)
		return nil, err
	}
	l.lastID++
	r := &ring{id: l.lastID, memory: memory, size: size, log: log, reviewedAt: now}
	l.byLog[log], l.rings = r, append(l.rings, r)
	log.Move(r.segment)
	return r, nil
}

// retire moves a ring's log back to the pool. Nothing is written to the ring again, so its
// readers' views stay as they are. It stays charged until the last of them has let go.
func (l *Lender) retire(r *ring) {
	if !r.outgrown {
		r.log.Move(nil)
	}
	for _, h := range r.holds {
		h.reader.forget(r)
	}
	delete(l.byLog, r.log)
	l.rings, l.retired = slices.DeleteFunc(l.rings, func(o *ring) bool { return o == r }), append(l.retired, r)
	r.log, r.holds = nil, nil
	r.memory.Retire()
}

// collect repays the retired rings that nobody holds.
func (l *Lender) collect() {
	l.retired = slices.DeleteFunc(l.retired, func(r *ring) bool {
		if r.memory.InUse() {
			return false
		}
		l.loans.Repay(r.size)
		return true
	})
}

// Tick retires the rings that are too small or too large, or all if their memory is wanted.
func (l *Lender) Tick(now time.Time, wanted bool) {
	for _, r := range slices.Backward(l.rings) {
		due := now.Sub(r.reviewedAt) >= reviewGap
		if wanted || r.outgrown || due && 4*r.peak < r.size {
			l.retire(r)
		} else if due {
			r.peak, r.reviewedAt = 0, now
		}
	}
	l.collect()
}

// Close forgets the retired rings. Every reader must be closed first.
func (l *Lender) Close() {
	for _, r := range l.retired {
		l.loans.Repay(r.size)
	}
	l.retired = nil
}
