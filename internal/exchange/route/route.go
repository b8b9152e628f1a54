// Package route splits a producer's batches into fragments, one for each channel that gets
// any of a batch, and appends them to the channels' logs. It is Flink's RecordWriter.
//
// The result depends only on the batch and its [Source], so a batch that is replayed
// through another daemon splits into the same fragments.
package route

import (
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/selector"
)

// Source is what routing needs to know of a producer.
type Source struct {
	Routing        selector.Config
	Selector       selector.Selector
	MaxRecordBytes int
	Incarnation    uint64
	First, End     int // it is wired to the channels from First up to but not including End
}

// NewSource describes the producer with that identity.
func NewSource(d frame.Declaration, id frame.Position) Source {
	s := Source{Routing: rules.Routing(d), MaxRecordBytes: d.MaxRecordBytes, Incarnation: id.Incarnation}
	s.Selector = selector.New(s.Routing, id.Index, id.Incarnation)
	s.First, s.End = s.Routing.Outputs(id.Index)
	return s
}

// Fragment is one channel's share of a batch. That of an event has no records.
type Fragment struct {
	Channel, Records int
	Bytes            int // of its body
}

// Router is the scratch space for routing one batch at a time.
type Router struct {
	pieces    [frame.MaxBatchRecords]memseg.Piece
	shares    []share // by channel; zero between batches
	fragments []Fragment
	starts    []int // of each fragment, in its log
	warmed    byte
	private   [256 << 10]byte // a copy from shared memory
}

// Route appends b to the logs. It returns the fragments, and where each record lies in the
// body, both valid until the next call.
//
// It takes two passes. The first checks every record and picks its channel, so that a bad
// batch leaves no trace. The second can then copy records straight into the logs.
func (r *Router) Route(logs []memseg.BufferBuilder, from *Source, b frame.Batch) ([]Fragment, []memseg.Piece, error) {
	if b.Kind != frame.KindRecords {
		return r.routeEvent(logs, from, b), nil, nil
	}
	pieces, err := r.plan(from, b)
	if err != nil {
		return nil, nil, err
	}
	if r.beginFragments(logs, from, b); from.Routing.Partitioner == selector.Broadcast {
		logs[0].Append(b.Body)
	} else {
		memseg.Scatter(logs, b.Body, pieces)
	}
	return r.finish(from, b), pieces, nil
}

// plan works out the pieces, and a fragment for each log that gets any.
func (r *Router) plan(from *Source, b frame.Batch) ([]memseg.Piece, error) {
	if r.fragments = r.fragments[:0]; len(r.shares) < from.Routing.Consumers {
		r.shares = make([]share, from.Routing.Consumers)
	}
	return r.split(from, b)
}

// coldLogs is how many logs are too many for the processor to see where each is going.
const coldLogs = 16

// beginFragments appends the headers of the fragments that were planned.
func (r *Router) beginFragments(logs []memseg.BufferBuilder, from *Source, b frame.Batch) {
	var header [frame.RunHeaderBytes]byte
	if r.starts = r.starts[:0]; len(r.fragments) >= coldLogs {
		for _, f := range r.fragments {
			r.warmed += logs[f.Channel].Warm(frame.RunHeaderBytes + r.shares[f.Channel].bytes())
		}
	}
	for i := range r.fragments {
		f := &r.fragments[i]
		s := r.shares[f.Channel]
		f.Records, f.Bytes, r.shares[f.Channel], r.starts = s.records(), s.bytes(), 0, append(r.starts, logs[f.Channel].End())
		frame.Run{Count: s.records(), Length: s.bytes(), Incarnation: from.Incarnation, Seq: b.Seq}.Put(header[:])
		logs[f.Channel].Append(header[:])
	}
}

// finish returns the fragments by channel. A broadcast's one log serves every channel.
func (r *Router) finish(from *Source, b frame.Batch) []Fragment {
	if from.Routing.Partitioner == selector.Broadcast {
		r.toAll(from, b)
	}
	return r.fragments
}

func (r *Router) toAll(from *Source, b frame.Batch) {
	r.fragments = r.fragments[:0]
	for channel := from.First; channel < from.End; channel++ {
		r.fragments = append(r.fragments, Fragment{channel, b.Count, len(b.Body)})
	}
}

// routeEvent gives an event to every wired channel, with one copy per log.
func (r *Router) routeEvent(logs []memseg.BufferBuilder, from *Source, b frame.Batch) []Fragment {
	if r.toAll(from, b); len(logs) > 1 {
		logs = logs[from.First:from.End]
	}
	var header [frame.RunHeaderBytes]byte
	frame.Run{Kind: b.Kind, Count: b.Count, Length: len(b.Body), Incarnation: from.Incarnation, Seq: b.Seq}.Put(header[:])
	for i := range logs {
		logs[i].Append(header[:])
		logs[i].Append(b.Body)
	}
	return r.fragments
}
