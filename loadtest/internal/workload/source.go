package workload

import (
	"encoding/binary"
	"slices"

	"github.com/shuffled-dev/shuffled/client"
)

// Source builds the records of one stream, without allocating.
type Source struct {
	_      [64]byte // key is written for every record, so it shares no cache line
	stream Stream
	key    [8]byte
	values []byte // a plain workload's ring of values, stamped in place; otherwise scratch
	keys   [batchRecords][8]byte
	batch  [batchRecords]client.Record
	_      [64]byte
}

const batchRecords = 128

// NewSource returns a source of s.
func NewSource(s Stream) *Source {
	if s.rows == nil {
		return &Source{stream: s, values: slices.Clone(s.text)}
	}
	return &Source{stream: s, values: make([]byte, s.MaxBytes+64)}
}

// Record returns record seq, as views that are valid until the next call.
func (s *Source) Record(seq uint64) (key, value []byte) {
	st := &s.stream
	slot := st.Slot(seq)
	body := st.Body(seq, slot)
	if st.rows == nil {
		value = s.values[st.valueAt(seq):][:st.plain.ValueBytes]
	} else {
		value = append(s.values[:StampBytes], body...)
	}
	binary.LittleEndian.PutUint64(value, seq<<TagBits|st.Tag)
	return st.Key(slot, &s.key), value
}

// Batch returns record seq and as many of those up to end as it can build at once, which
// is no more unless the workload is plain. They are valid until the next call.
func (s *Source) Batch(seq, end uint64) []client.Record {
	if s.stream.rows == nil {
		return s.fill(seq, int(min(end-seq, batchRecords, s.stream.ring)))
	}
	s.batch[0].Key, s.batch[0].Value = s.Record(seq)
	return s.batch[:1]
}

// fill is Record for n records of a plain workload, with everything inlined.
func (s *Source) fill(seq uint64, n int) []client.Record {
	st, values := &s.stream, s.values
	plain, batch, keys := st.plain, s.batch[:n], s.keys[:n]
	for i := range batch {
		value := values[st.valueAt(seq):][:plain.ValueBytes]
		binary.LittleEndian.PutUint64(value, seq<<TagBits|st.Tag)
		binary.BigEndian.PutUint64(keys[i][:], plain.Key(st.First+seq))
		batch[i].Key, batch[i].Value = keys[i][:], value
		seq++
	}
	return batch
}
