package route

import (
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/selector"
)

// Sorter is the scratch space for putting a batch's records in order of channel, so that one
// log can take all its fragments.
type Sorter struct {
	router Router
	sorted [frame.MaxBatchRecords]memseg.Piece
}

// SorterBytes bounds the memory of a Sorter.
const SorterBytes = 2*12*frame.MaxBatchRecords + 8*selector.MaxKeyGroups + 16*frame.MaxBatchRecords

// Sort checks and routes the records of b as [Router.Route] does, and calls add for each
// channel that gets any, with their bytes and where they lie in the body. Every piece is for
// log 0. A broadcast goes to channel 0 alone. After an error, add has not been called.
func (s *Sorter) Sort(from *Source, b frame.Batch, add func(channel, bytes int, records []memseg.Piece)) error {
	r := &s.router
	pieces, err := r.plan(from, b)
	if err != nil {
		return err
	}
	// A counting sort. Each share's records become the place of its next piece.
	shares, start := r.shares, 0
	for _, f := range r.fragments {
		own := shares[f.Channel]
		shares[f.Channel], start = share(start)<<32+share(own.bytes()), start+own.records()
	}
	for _, p := range pieces {
		s.sorted[shares[p.Log].records()] = memseg.Piece{Start: p.Start, End: p.End}
		shares[p.Log] += 1 << 32
	}
	start = 0
	for _, f := range r.fragments {
		own := shares[f.Channel]
		add(f.Channel, own.bytes(), s.sorted[start:own.records()])
		shares[f.Channel], start = 0, own.records()
	}
	return nil
}
