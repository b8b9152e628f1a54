package memseg

import "github.com/shuffled-dev/shuffled/internal/ring"

// BufferBuilder is a byte log over segments, after Flink's class of that name. What
// is appended may span segments, and readers can take any written range while
// filling goes on. Offsets count from the first byte ever appended.
//
// A builder that holds n bytes uses less than n plus two segments.
type BufferBuilder struct {
	tail     []byte // the segment being filled
	fill     int    // bytes written to tail
	segments ring.Queue[segment]
	dropped  int // segments that have left the queue
	readers  int
	pool     *LocalPool
}

// NewBuilder returns an empty log. Each of its segments returns to the pool when
// that many readers have released it.
func (l *LocalPool) NewBuilder(readers int) BufferBuilder {
	return BufferBuilder{pool: l, readers: readers}
}

// Append copies p to the end of the log. This is the daemon's one copy of a record.
func (b *BufferBuilder) Append(p []byte) {
	n := copy(b.tail[b.fill:], p)
	b.fill += n
	if n < len(p) {
		b.spill(p[n:])
	}
}

// Piece is the range [Start, End) of some bytes, and the index of the log that it is for.
type Piece struct{ Start, End, Log uint32 }

// Scatter appends each piece of src to its log, as Append would, but without a call for
// each short one.
func Scatter(logs []BufferBuilder, src []byte, pieces []Piece) {
	const short = 32
	for _, p := range pieces {
		b, start, n := &logs[p.Log], int(p.Start), int(p.End-p.Start)
		if b.fill+max(n, short) > len(b.tail) {
			b.Append(src[start : start+n])
			continue
		}
		if n > short || start+short > len(src) {
			b.fill += copy(b.tail[b.fill:], src[start:start+n])
			continue
		}
		// Two fixed moves. What they copy beyond the piece is overwritten by the next.
		to, from := (*[short]byte)(b.tail[b.fill:b.fill+short]), (*[short]byte)(src[start:start+short])
		*(*[16]byte)(to[:16]), *(*[16]byte)(to[16:]) = [16]byte(from[:16]), [16]byte(from[16:])
		b.fill += n
	}
}

func (b *BufferBuilder) spill(p []byte) {
	for len(p) > 0 {
		b.pool.use(SegmentBytes)
		s := b.pool.pool.take(b.readers)
		b.segments.Push(s)
		b.tail = s.bytes[:]
		b.fill = copy(b.tail, p)
		p = p[b.fill:]
	}
}

// End is the offset after the last byte appended.
func (b *BufferBuilder) End() int {
	return (b.dropped+b.segments.Len())*SegmentBytes - (len(b.tail) - b.fill)
}

// Slice returns the start of the range [from, to), as far as it lies in one
// segment. The view is valid until the range is released.
func (b *BufferBuilder) Slice(from, to int) []byte {
	s := b.segments.At(from/SegmentBytes - b.dropped).bytes[from%SegmentBytes:]
	return s[:min(len(s), to-from)]
}

// Release says that one reader has moved from one offset to another for good.
func (b *BufferBuilder) Release(from, to int) {
	for i := from / SegmentBytes; i < to/SegmentBytes; i++ {
		if i < b.dropped {
			panic("memseg: segment released twice")
		}
		if s := b.segments.At(i - b.dropped); s.refs > 1 {
			s.refs--
		} else {
			b.dropOldest() // the last reader passes segments in order, so s is the oldest
		}
	}
}

func (b *BufferBuilder) dropOldest() {
	b.pool.pool.put(b.segments.Pop())
	b.pool.use(-SegmentBytes)
	b.dropped++
}

// Close returns every segment, read or not.
func (b *BufferBuilder) Close() {
	for b.segments.Len() > 0 {
		b.dropOldest()
	}
	b.tail, b.fill = nil, 0
}
