package subpartition

import "github.com/shuffled-dev/shuffled/internal/memseg"

// View is one consumer's place in a log, after Flink's ResultSubpartitionView. Bytes
// before its head are confirmed, those between head and cursor are sent, and the
// rest is its backlog.
type View struct {
	log          *memseg.BufferBuilder
	head, cursor int
}

// Cursor returns the view's log, and the offset there of the first byte not yet sent.
func (v *View) Cursor() (log *memseg.BufferBuilder, offset int) { return v.log, v.cursor }

// Backlog is the number of bytes not yet sent.
func (v *View) Backlog() int { return v.log.End() - v.cursor }

// Unconfirmed is the number of bytes not yet confirmed, the backlog included.
func (v *View) Unconfirmed() int { return v.log.End() - v.head }

// Peek copies len(dst) unconfirmed bytes, starting offset bytes after the head.
func (v *View) Peek(dst []byte, offset int) {
	for from := v.head + offset; len(dst) > 0; {
		n := copy(dst, v.log.Slice(from, from+len(dst)))
		dst, from = dst[n:], from+n
	}
}

// Next appends views of the first n bytes of the backlog to dst, one per segment.
// They are valid until those bytes are confirmed.
func (v *View) Next(dst [][]byte, n int) [][]byte {
	for from, to := v.cursor, v.cursor+n; from < to; {
		s := v.log.Slice(from, to)
		dst, from = append(dst, s), from+len(s)
	}
	return dst
}

// Sent takes n bytes off the backlog.
func (v *View) Sent(n int) { v.cursor += n }

// Confirm moves the head n bytes on and frees the segments that it leaves. It may
// pass the cursor: a consumer can confirm what it got from an earlier connection.
func (v *View) Confirm(n int) {
	v.log.Release(v.head, v.head+n)
	v.head += n
	v.cursor = max(v.cursor, v.head)
}

// Rewind makes everything unconfirmed backlog again, for a new connection.
func (v *View) Rewind() { v.cursor = v.head }

// Restart lets a log that is all confirmed use its memory again; see [memseg.BufferBuilder.Restart].
func (v *View) Restart() {
	v.head = v.log.Restart()
	v.cursor = v.head
}
