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
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// SegmentBytes is the size of every segment.
const SegmentBytes = 32 << 10

// segment is Flink's MemorySegment, with a count of the readers yet to pass it.
type segment struct {
	bytes *[SegmentBytes]byte
	refs  int
}

// Pool is Flink's NetworkBufferPool: the one budget that all exchanges share. Its
// pages become resident only when used, and resident segments plus charges never
// exceed its size.
type Pool struct {
	arena     []byte
	borrowers atomic.Int64 // local pools that hold borrowed memory or want some

	mu       sync.Mutex
	warm     []*[SegmentBytes]byte // free and resident; the last was used most recently
	cold     []*[SegmentBytes]byte // free and not resident; the last is taken first
	inUse    int                   // segments
	reserved int                   // bytes that local pools require
	lent     int                   // bytes that local pools have borrowed
	charged  int                   // bytes claimed for memory other than segments
	scratch  int                   // bytes of reserved and lent that are mapped as scratch space
}

// NewPool maps a pool of the given size, rounded down to whole segments.
func NewPool(bytes int) (*Pool, error) {
	n := bytes / SegmentBytes
	arena, err := mapMemory(n*SegmentBytes, 0)
	if err != nil {
		return nil, err
	}
	p := &Pool{arena: arena, cold: make([]*[SegmentBytes]byte, n)}
	for i := range n {
		p.cold[n-1-i] = (*[SegmentBytes]byte)(arena[i*SegmentBytes:])
	}
	return p, nil
}

func mapMemory(bytes, flags int) ([]byte, error) {
	b, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE|flags)
	if err != nil {
		return nil, fmt.Errorf("map %d bytes: %w", bytes, err)
	}
	return b, nil
}

// Close unmaps the pool. Nothing may use its segments afterwards.
func (p *Pool) Close() error { return unix.Munmap(p.arena) }

// Stats is a pool's state in bytes.
type Stats struct {
	Total    int
	Reserved int // guaranteed to exchanges
	Lent     int // borrowed by exchanges
	Charged  int // claimed for connections and tables
	InUse    int // segments taken, out of Reserved and Lent
}

// Free is what can still be claimed.
func (s Stats) Free() int { return s.Total - s.Reserved - s.Lent - s.Charged }

// Stats returns the pool's state.
func (p *Pool) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Stats{Total: len(p.arena), Reserved: p.reserved, Lent: p.lent, Charged: p.charged, InUse: p.inUse * SegmentBytes}
}

func (p *Pool) free() int { return len(p.arena) - p.reserved - p.lent - p.charged }

// lendable is half the pool. Lent memory cannot be taken back, so the other half is
// kept for admitting exchanges.
func (p *Pool) lendable() int { return len(p.arena) / 2 }

// evict gives free segments' pages back to the system until what is resident fits
// beside the memory that lives elsewhere.
func (p *Pool) evict() {
	for len(p.warm) > 0 && (p.inUse+len(p.warm))*SegmentBytes+p.charged+p.scratch > len(p.arena) {
		b := pop(&p.warm)
		_ = unix.Madvise(b[:], unix.MADV_DONTNEED) // fails only for a range that is not mapped
		p.cold = append(p.cold, b)
	}
}

func (p *Pool) take() *[SegmentBytes]byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inUse++
	if len(p.warm) > 0 {
		return pop(&p.warm)
	}
	return pop(&p.cold)
}

func (p *Pool) put(b *[SegmentBytes]byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inUse--
	p.warm = append(p.warm, b)
}

func pop[T any](s *[]T) T {
	last := (*s)[len(*s)-1]
	*s = (*s)[:len(*s)-1]
	return last
}
