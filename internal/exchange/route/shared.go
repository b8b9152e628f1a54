package route

import (
	"encoding/binary"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/memseg"
	"github.com/shuffled-dev/shuffled/selector"
)

// ErrChanged is for a batch that the producer wrote to while it was being routed.
var ErrChanged = frame.Errorf(frame.CodeMalformed, "the outbox has changed where the producer said that it holds batches: leave a batch as it is until it is confirmed")

// RouteShared is Route for a batch of records in memory that its producer can change meanwhile.
//
// Each record's lengths are read once more, checked, and written to the log from what was
// checked. So changed bytes can spoil a key or a value, but every fragment stays well formed.
// When the records have been copied, current says whether the memory still holds this batch
// at all. If not, they are taken out again.
func (r *Router) RouteShared(logs []memseg.BufferBuilder, from *Source, b frame.Batch, current func() bool) ([]Fragment, []memseg.Piece, error) {
	pieces, err := r.plan(from, b)
	if err != nil {
		return nil, nil, err
	}
	heads, whole := r.heads[:len(pieces)], true
	keyWidth := uint64(0)
	if from.Routing.Partitioner == selector.Hash {
		keyWidth = uint64(from.Routing.KeyType.Width())
	}
	for i := 0; i < len(pieces) && whole; i++ {
		if i += readShortHeads(b.Body, pieces[i:], heads[i:], keyWidth); i < len(pieces) {
			heads[i], whole = readAnyHead(b.Body[pieces[i].Start:pieces[i].End], keyWidth)
		}
	}
	r.beginFragments(logs, from, b)
	if whole {
		memseg.ScatterHeads(logs, b.Body, pieces, heads)
	}
	if !whole || !current() {
		for i, f := range r.fragments {
			logs[f.Channel].Truncate(r.starts[i])
		}
		return nil, nil, ErrChanged
	}
	return r.finish(from, b), pieces, nil
}

// readShortHeads reads the first 8 bytes of leading short records, for as long as their lengths
// add up. A key may have any width if keyWidth is 0.
func readShortHeads(body []byte, pieces []memseg.Piece, heads []uint64, keyWidth uint64) (n int) {
	for ; n < len(pieces); n++ {
		p := pieces[n]
		if int(p.Start)+8 > len(body) {
			break
		}
		head := binary.LittleEndian.Uint64(body[p.Start : p.Start+8])
		key, rest, last := head&0xff, head>>8&0xff+2, uint64(0)
		if head&0x8000 != 0 {
			last = head >> 16 & 0xff
			rest += last<<7 - 0x80 + 1
		}
		if key|last >= 0x80 || key+rest != uint64(p.End-p.Start) || keyWidth != 0 && key != keyWidth {
			break
		}
		heads[n] = head
	}
	return n
}

// readAnyHead is the same for one record of any size.
func readAnyHead(record []byte, keyWidth uint64) (head uint64, whole bool) {
	var b [8]byte
	copy(b[:], record)
	key, n := binary.Uvarint(b[:4])
	if n <= 0 {
		return 0, false
	}
	value, m := binary.Uvarint(b[n : n+4])
	return binary.LittleEndian.Uint64(b[:]), m > 0 && uint64(n+m)+key+value == uint64(len(record)) && (keyWidth == 0 || key == keyWidth)
}
