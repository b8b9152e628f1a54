// Package memseg offers the daemon's memory to other programs: fixed segments outside the Go
// heap, one budget that covers them and everything else, and builders that fill them.
//
// Memory is claimed before it is used. An owner claims its minimum when it is created and may
// borrow more, so taking a segment never fails and never waits.
//
// A [Pool] is safe for concurrent use. A [LocalPool] and its builders belong to one goroutine.
package memseg

// Each type here is defined as the daemon's own, which gives it the same layout and none of the
// methods. So only those that are forwarded are promised.

import (
	"unsafe"

	"github.com/shuffled-dev/shuffled/internal/memseg"
)

// SegmentBytes is the size of every segment.
const SegmentBytes = memseg.SegmentBytes

// Pool is Flink's NetworkBufferPool: one budget that all owners share. Its pages become resident
// only when used, and resident segments plus charges never exceed its size.
type Pool memseg.Pool

// NewPool maps a pool of the given size, rounded down to whole segments.
func NewPool(bytes int) (*Pool, error) {
	p, err := memseg.NewPool(bytes)
	return (*Pool)(p), err
}

// Close unmaps the pool. Nothing may use its segments afterwards.
func (p *Pool) Close() error { return (*memseg.Pool)(p).Close() }

// NewLocal returns a local pool that claims nothing yet.
func (p *Pool) NewLocal() *LocalPool { return (*LocalPool)((*memseg.Pool)(p).NewLocal()) }

// Stats is a pool's state in bytes.
type Stats struct {
	Total    int
	Reserved int // guaranteed to owners
	Lent     int // borrowed by owners
	Charged  int // claimed for memory that owners keep elsewhere
	InUse    int // segments taken, out of Reserved and Lent
}

// Free is what can still be claimed.
func (s Stats) Free() int { return s.Total - s.Reserved - s.Lent - s.Charged }

// Stats returns the pool's state.
func (p *Pool) Stats() Stats {
	s := (*memseg.Pool)(p).Stats()
	return Stats{s.Total, s.Reserved, s.Lent, s.Charged, s.InUse}
}

// LocalPool is Flink's LocalBufferPool: one owner's claim on the Pool. The required part is its
// own until it closes. Beyond that it borrows, up to its limit.
type LocalPool memseg.LocalPool

// Require sets the bytes guaranteed for segments, and the bytes charged for memory that the owner
// keeps elsewhere. If the pool cannot cover the increase, nothing changes and Require returns
// false with the increase and what was free.
func (l *LocalPool) Require(required, charged int) (needed, free int, ok bool) {
	return (*memseg.LocalPool)(l).Require(required, charged)
}

// SetMaxBorrow caps what l may borrow. It starts at 0.
func (l *LocalPool) SetMaxBorrow(bytes int) { (*memseg.LocalPool)(l).SetMaxBorrow(bytes) }

// Limit is the most that l should hold borrowed now: its own maximum, or an equal share of the
// lendable memory if that is less.
func (l *LocalPool) Limit() int { return (*memseg.LocalPool)(l).Limit() }

// Borrow claims up to n more bytes and returns how many it got. Asking makes other borrowers'
// limits fall, so that they repay as their buffers drain.
func (l *LocalPool) Borrow(n int) int { return (*memseg.LocalPool)(l).Borrow(n) }

// Repay gives back n borrowed bytes.
func (l *LocalPool) Repay(n int) { (*memseg.LocalPool)(l).Repay(n) }

// Size returns the bytes that l has claimed for segments, and how many it uses.
func (l *LocalPool) Size() (claimed, inUse int) { return (*memseg.LocalPool)(l).Size() }

// Scratch maps n contiguous bytes out of l's claim, until FreeScratch.
func (l *LocalPool) Scratch(n int) ([]byte, error) { return (*memseg.LocalPool)(l).Scratch(n) }

// FreeScratch unmaps what Scratch returned.
func (l *LocalPool) FreeScratch(b []byte) { (*memseg.LocalPool)(l).FreeScratch(b) }

// Close gives up the whole claim. Builders must be closed first.
func (l *LocalPool) Close() { (*memseg.LocalPool)(l).Close() }

// NewBuilder returns an empty log. Each of its segments returns to the pool when that many
// readers have released it.
func (l *LocalPool) NewBuilder(readers int) BufferBuilder {
	return BufferBuilder((*memseg.LocalPool)(l).NewBuilder(readers))
}

// BufferBuilder is a byte log over segments, after Flink's class of that name. What is appended
// may span segments, and readers can take any written range while filling goes on. Offsets count
// from the first byte ever appended.
//
// A builder that holds n bytes uses less than n plus two segments.
type BufferBuilder memseg.BufferBuilder

// Append copies p to the end of the log.
func (b *BufferBuilder) Append(p []byte) { (*memseg.BufferBuilder)(b).Append(p) }

// End is the offset after the last byte appended.
func (b *BufferBuilder) End() int { return (*memseg.BufferBuilder)(b).End() }

// Slice returns the start of the range [from, to), as far as it lies in one segment. The view is
// valid until the range is released.
func (b *BufferBuilder) Slice(from, to int) []byte { return (*memseg.BufferBuilder)(b).Slice(from, to) }

// Release says that one reader has moved from one offset to another for good.
func (b *BufferBuilder) Release(from, to int) { (*memseg.BufferBuilder)(b).Release(from, to) }

// Close returns every segment, read or not.
func (b *BufferBuilder) Close() { (*memseg.BufferBuilder)(b).Close() }

// Piece is the range [Start, End) of some bytes, and the index of the log that it is for.
type Piece memseg.Piece

// Scatter appends each piece of src to its log, as Append would, but without a call for each
// short one.
func Scatter(logs []BufferBuilder, src []byte, pieces []Piece) {
	memseg.Scatter(
		unsafe.Slice((*memseg.BufferBuilder)(unsafe.SliceData(logs)), len(logs)), src,
		unsafe.Slice((*memseg.Piece)(unsafe.SliceData(pieces)), len(pieces)),
	)
}
