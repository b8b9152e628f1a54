package route

import (
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
)

// FuzzHeads is for lengths that change between the first pass and the second. They must be
// taken exactly if a consumer would find a record of the same size.
func FuzzHeads(f *testing.F) {
	for _, sizes := range [][2]int{{0, 0}, {8, 8}, {7, 9}, {8, 127}, {8, 128}, {127, 300}, {128, 1}, {8, 16383}, {8, 16384}} {
		record := frame.AppendRecord(nil, make([]byte, sizes[0]), make([]byte, sizes[1]))
		for _, size := range []int{len(record) - 1, len(record), len(record) + 1} {
			f.Add(record[:min(8, len(record))], uint16(size), true)
			f.Add(record[:min(8, len(record))], uint16(size), false)
		}
	}
	f.Add([]byte{0x80, 0x80, 0x80, 0x80, 0, 0}, uint16(6), false)
	f.Add([]byte{0, 0x80, 0x80, 0x80, 0x80, 0}, uint16(6), false)
	f.Add([]byte{5, 0x80, 0x80, 0x80, 0x80, 0}, uint16(6), false)
	f.Fuzz(func(t *testing.T, start []byte, size uint16, fixed bool) {
		body, width := make([]byte, int(size)+8), 0
		if copy(body, start); fixed {
			width = 8
		}
		key, value, end := frame.ParseRecord(body[:size])
		if got := addsUp((*[8]byte)(body), int(size), width); got != (end > 0 && end == int(size) && (!fixed || value-key == 8)) {
			t.Errorf("%x in %d bytes: got %v", start, size, got)
		}
	})
}
