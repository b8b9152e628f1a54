package memseg

// Warm reads the memory that the next n bytes will be appended to, and returns a sum that the caller
// must keep, or the reads would be optimized away. The processor overlaps reads that miss its cache,
// where Scatter would wait for each in turn.
func (b *BufferBuilder) Warm(n int) (sum byte) {
	const lineBytes = 64
	ahead := b.tail[b.fill:min(len(b.tail), b.fill+n+lineBytes)]
	for i := 0; i < len(ahead); i += lineBytes {
		sum += ahead[i]
	}
	return sum
}

// Restart has a log whose one reader has released all of it go on from the start of its last
// segment, and returns the new End. Many logs that each hold little then stay in the processor's
// cache, instead of each working through a whole segment. A log that has been moved stays as it is.
func (b *BufferBuilder) Restart() int {
	if b.readers == 1 && b.place == nil && b.segments.Len() == 1 {
		b.fill = 0
	}
	return b.End()
}
