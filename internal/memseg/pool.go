// Package memseg is the daemon's memory: fixed segments outside the Go heap, one
// budget that covers them and everything else, and builders that fill them.
//
// Memory is claimed before it is used. An exchange claims its minimum when it is
// created and may borrow more, so taking a segment never fails and never waits.
//
// A [Pool] is safe for concurrent use. A [LocalPool] and its builders belong to one
// goroutine.
package memseg

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// SegmentBytes is the size of every segment.
const SegmentBytes = 32 << 10

// elsewhere is the number of a segment that is not in the arena.
const elsewhere = -1

// segment is Flink's MemorySegment, with a count of the readers yet to pass it.
type segment struct {
	bytes  *[SegmentBytes]byte
	number int32 // its place in the arena, or elsewhere
	refs   int
}

// Pool is Flink's NetworkBufferPool: the one budget that all exchanges share. Its
// pages become resident only when used, and resident segments plus charges never
// exceed its size. Where a page is larger than a segment, the free part of a page in use
// stays resident besides, and is the first to be used again.
type Pool struct {
	borrowers atomic.Int64 // local pools that hold borrowed memory or want some

	mu       sync.Mutex
	arena    arena
	inUse    int // segments
	reserved int // bytes that local pools require
	lent     int // bytes that local pools have borrowed
	charged  int // bytes claimed for memory other than segments
	scratch  int // bytes mapped as scratch space, in whole pages
	shared   int // bytes of lent that are mapped with other processes
}

// NewPool maps a pool of the given size, rounded down to whole segments.
func NewPool(bytes int) (*Pool, error) { return newPagedPool(bytes, systemPaging) }

func newPagedPool(bytes int, system paging) (*Pool, error) {
	a, err := newArena(bytes/SegmentBytes, system)
	if err != nil {
		return nil, err
	}
	return &Pool{arena: a}, nil
}

// Close unmaps the pool. Nothing may use its segments afterwards.
func (p *Pool) Close() error { return unix.Munmap(p.arena.bytes) }

// Stats is a pool's state in bytes.
type Stats struct {
	Total    int
	Reserved int // guaranteed to exchanges
	Lent     int // borrowed by exchanges
	Charged  int // claimed for connections and tables
	InUse    int // segments taken, out of Reserved and Lent
	Shared   int // mapped together with clients, out of Lent
}

// Free is what can still be claimed.
func (s Stats) Free() int { return s.Total - s.Reserved - s.Lent - s.Charged }

// Stats returns the pool's state.
func (p *Pool) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Stats{Total: len(p.arena.bytes), Reserved: p.reserved, Lent: p.lent, Charged: p.charged, InUse: p.inUse * SegmentBytes, Shared: p.shared}
}

func (p *Pool) free() int { return len(p.arena.bytes) - p.reserved - p.lent - p.charged }

// lendable is half the pool. Taking a loan back disturbs its borrower, so the other
// half is kept for admitting exchanges.
func (p *Pool) lendable() int { return len(p.arena.bytes) / 2 }

// Share lends n bytes for memory that the caller maps together with another process, or
// returns false. Such loans get at most half of what is lendable. A negative n repays.
func (p *Pool) Share(n int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n > min(p.lendable()/2-p.shared, p.lendable()-p.lent, p.free()) {
		return false
	}
	p.lent += n
	p.shared += n
	p.evict()
	return true
}

// evict gives free segments' pages back to the system until what is resident fits
// beside the memory that lives elsewhere.
func (p *Pool) evict() { p.arena.shrink(len(p.arena.bytes) - p.charged - p.scratch - p.shared) }

func (p *Pool) take(readers int) segment {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inUse++
	number := p.arena.take()
	return segment{bytes: (*[SegmentBytes]byte)(p.arena.bytes[int(number)*SegmentBytes:]), number: number, refs: readers}
}

func (p *Pool) put(s segment) {
	if s.number == elsewhere {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inUse--
	p.arena.put(s.number)
	p.evict() // s may have been all that kept a large page resident
}
