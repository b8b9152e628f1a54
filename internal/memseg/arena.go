package memseg

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// paging is what an arena needs to know of the system's virtual memory.
type paging struct {
	pageBytes int
	// release discards the contents of every page that b touches. b starts on a page.
	release func(b []byte)
}

var systemPaging = paging{pageBytes: os.Getpagesize(), release: func(b []byte) {
	_ = unix.Madvise(b, unix.MADV_DONTNEED) // fails only for a range that is unmapped or locked
}}

// arena is the pool's mapping. It knows which segments are free, and which are resident.
//
// The system takes memory back by the page, and a page may hold several segments (64 KiB
// on some arm64 systems). So the arena is divided into blocks of one segment or one page,
// whichever is larger, and releases a block only when all its segments are free.
type arena struct {
	paging
	bytes      []byte
	blockBytes int
	resident   int // bytes of the blocks that are not cold

	taken   []int32 // by block: how many of its segments are in use
	warm    []int32 // free blocks that are resident; the last was used most recently
	cold    []int32 // free blocks that are not resident; the last is taken first
	spare   []int32 // free segments of blocks that are partly in use
	spareAt []int32 // by segment: its place in spare, while it is there
}

func newArena(segments int, system paging) (arena, error) {
	bytes, err := mapMemory(segments*SegmentBytes, 0)
	if err != nil {
		return arena{}, err
	}
	refuseHugePages(bytes)
	a := arena{paging: system, bytes: bytes, blockBytes: max(SegmentBytes, system.pageBytes), spareAt: make([]int32, segments)}
	blocks := roundUp(len(bytes), a.blockBytes) / a.blockBytes
	a.taken, a.cold = make([]int32, blocks), make([]int32, blocks)
	for i := range blocks {
		a.cold[blocks-1-i] = int32(i)
	}
	return a, nil
}

func mapMemory(bytes, flags int) ([]byte, error) {
	b, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE|flags)
	if err != nil {
		return nil, fmt.Errorf("map %d bytes: %w", bytes, err)
	}
	return b, nil
}

func (a *arena) blockOf(segment int32) int32 { return segment / int32(a.blockBytes/SegmentBytes) }

// segmentsOf returns a block's segments as the range [first, end). The last block may be short.
func (a *arena) segmentsOf(block int32) (first, end int32) {
	n := int32(a.blockBytes / SegmentBytes)
	return block * n, min((block+1)*n, int32(len(a.spareAt)))
}

// take returns a free segment's number. It fills blocks that are partly in use first, so
// that as many as possible are wholly free.
func (a *arena) take() int32 {
	if len(a.spare) > 0 {
		segment := pop(&a.spare)
		a.taken[a.blockOf(segment)]++
		return segment
	}
	from := &a.warm
	if len(a.warm) == 0 {
		from = &a.cold
		a.resident += a.blockBytes
	}
	block := pop(from)
	a.taken[block] = 1
	first, end := a.segmentsOf(block)
	for other := first + 1; other < end; other++ {
		a.addSpare(other)
	}
	return first
}

func (a *arena) put(segment int32) {
	block := a.blockOf(segment)
	if a.taken[block]--; a.taken[block] > 0 {
		a.addSpare(segment)
		return
	}
	for other, end := a.segmentsOf(block); other < end; other++ {
		if other != segment {
			a.removeSpare(other)
		}
	}
	a.warm = append(a.warm, block)
}

func (a *arena) addSpare(segment int32) {
	a.spareAt[segment] = int32(len(a.spare))
	a.spare = append(a.spare, segment)
}

func (a *arena) removeSpare(segment int32) {
	if last := pop(&a.spare); last != segment {
		at := a.spareAt[segment]
		a.spare[at], a.spareAt[last] = last, at
	}
}

// shrink gives free blocks back to the system until at most limit bytes are resident, or
// no free block is left.
func (a *arena) shrink(limit int) {
	for len(a.warm) > 0 && a.resident > limit {
		block := pop(&a.warm)
		first, end := a.segmentsOf(block)
		a.release(a.bytes[int(first)*SegmentBytes : int(end)*SegmentBytes])
		a.resident -= a.blockBytes
		a.cold = append(a.cold, block)
	}
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

func pop[T any](s *[]T) T {
	last := (*s)[len(*s)-1]
	*s = (*s)[:len(*s)-1]
	return last
}
