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
	place    func(number, oldest int) *[SegmentBytes]byte // or nil for the pool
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

// Truncate takes back what was appended after an offset. No reader may have got beyond it.
func (b *BufferBuilder) Truncate(end int) {
	for (b.dropped+b.segments.Len()-1)*SegmentBytes >= end {
		b.pool.pool.put(b.segments.PopNewest())
		b.pool.use(-SegmentBytes)
	}
	b.tail, b.fill = nil, 0
	if last := b.segments.Len() - 1; last >= 0 {
		b.tail, b.fill = b.segments.At(last).bytes[:], end-(b.dropped+last)*SegmentBytes
	}
}

func (b *BufferBuilder) spill(p []byte) {
	for len(p) > 0 {
		b.pool.use(SegmentBytes)
		s := b.take(b.dropped + b.segments.Len())
		b.segments.Push(s)
		b.tail = s.bytes[:]
		b.fill = copy(b.tail, p)
		p = p[b.fill:]
	}
}

// take returns memory for the segment with that number, counted from the log's first.
func (b *BufferBuilder) take(number int) segment {
	if b.place != nil {
		if bytes := b.place(number, b.dropped); bytes != nil {
			return segment{bytes: bytes, number: elsewhere, refs: b.readers}
		}
		b.Move(nil)
	}
	return b.pool.pool.take(b.readers)
}

// Move copies the log into memory that is not the pool's, and goes on there. Place is given a
// segment's number and that of the oldest in use, and returns where it goes. When place is nil
// or returns nil, the log moves back to the pool, where its claim keeps room for it. Earlier
// results of Slice are no longer valid.
func (b *BufferBuilder) Move(place func(number, oldest int) *[SegmentBytes]byte) {
	b.place = place
	for i := range b.segments.Len() {
		to, s := b.take(b.dropped+i), b.segments.At(i)
		written := SegmentBytes
		if i == b.segments.Len()-1 {
			written = b.fill // the rest is left over from the segment's last user, and not for this log's readers
		}
		copy(to.bytes[:], s.bytes[:written])
		to.refs = s.refs
		b.pool.pool.put(*s)
		*s, b.tail = to, to.bytes[:]
	}
}

// Size is the bytes of the segments that the log holds.
func (b *BufferBuilder) Size() int { return b.segments.Len() * SegmentBytes }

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
