package route

import (
	"encoding/binary"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/selector"
)

// ErrChanged is for a batch that the producer wrote to while it was being routed.
var ErrChanged = frame.Errorf(frame.CodeMalformed, "the outbox has changed where the producer said that it holds batches: leave a batch as it is until it is confirmed")

// inPlaceBytes is the mean size of record from which guarding each one costs less than a copy
// of the whole batch, which stays in the processor's cache.
const inPlaceBytes = 384

// RouteShared is Route for a batch of records in memory that its producer can change meanwhile.
// Changed bytes can spoil a key or a value, but every fragment stays well formed.
//
// When the records have been read, current says whether the memory still holds this batch
// at all. If not, the batch leaves no trace.
func (r *Router) RouteShared(logs []memseg.BufferBuilder, from *Source, b frame.Batch, current func() bool) ([]Fragment, []memseg.Piece, error) {
	if len(b.Body) < inPlaceBytes*b.Count && len(b.Body) <= len(r.private) {
		if b.Body = r.private[:copy(r.private[:], b.Body)]; !current() {
			return nil, nil, ErrChanged
		}
		return r.Route(logs, from, b)
	}
	pieces, err := r.plan(from, b)
	if err != nil {
		return nil, nil, err
	}
	keyWidth := 0
	if from.Routing.Partitioner == selector.Hash {
		keyWidth = from.Routing.KeyType.Width()
	}
	r.beginFragments(logs, from, b)
	if !scatterChecked(logs, b.Body, pieces, keyWidth) || !current() {
		for i, f := range r.fragments {
			logs[f.Channel].Truncate(r.starts[i])
		}
		return nil, nil, ErrChanged
	}
	return r.finish(from, b), pieces, nil
}

// scatterChecked reads each record's lengths once more, and writes them to the log from what it
// has checked. It stops if they no longer add up. A key may have any width if keyWidth is 0.
func scatterChecked(logs []memseg.BufferBuilder, body []byte, pieces []memseg.Piece, keyWidth int) bool {
	var head [8]byte
	for _, p := range pieces {
		record := body[p.Start:p.End]
		n := copy(head[:], record)
		if !addsUp(&head, len(record), keyWidth) {
			return false
		}
		logs[p.Log].Append(head[:n])
		logs[p.Log].Append(record[n:])
	}
	return true
}

// addsUp reports whether head starts a record of that size.
func addsUp(head *[8]byte, size, keyWidth int) bool {
	key, n := binary.Uvarint(head[:4])
	if n <= 0 {
		return false
	}
	value, m := binary.Uvarint(head[n : n+4])
	return m > 0 && n+m+int(key+value) == size && (keyWidth == 0 || int(key) == keyWidth)
}
