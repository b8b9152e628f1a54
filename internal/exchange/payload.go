package exchange

import "github.com/shuffled-dev/shuffled/internal/subpartition"

// span is whole fragments at the start of a view's backlog.
type span struct {
	view  *subpartition.View
	bytes int
}

// payload is what is left to write of a Data frame. A member's has a span from each of several
// channels, so that one frame and one write serve many.
type payload []span

// maxSpans keeps a write well under the system's limit of 1024 slices.
const maxSpans = 256

func (p payload) bytes() (n int) {
	for _, s := range p {
		n += s.bytes
	}
	return n
}

// next appends views of the first n bytes to dst.
func (p payload) next(dst [][]byte, n int) [][]byte {
	for _, s := range p {
		part := min(n, s.bytes)
		dst, n = s.view.Next(dst, part), n-part
	}
	return dst
}

// sent takes n bytes off the payload, and off the backlogs.
func (p *payload) sent(n int) {
	for n > 0 {
		s := &(*p)[0]
		part := min(n, s.bytes)
		s.view.Sent(part)
		if s.bytes, n = s.bytes-part, n-part; s.bytes == 0 {
			*p = (*p)[1:]
		}
	}
}
