package workload

import (
	"context"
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

// Send sends the records from seq up to end, and returns the first that it did not send.
// It hands them over in batches, unless told otherwise or they are built in scratch space.
func (s *Source) Send(ctx context.Context, p *client.Producer, seq, end uint64, oneByOne bool) (uint64, error) {
	for seq < end && s.stream.rows != nil {
		key, value := s.Record(seq)
		if err := p.Send(ctx, key, value); err != nil {
			return seq, err
		}
		seq++
	}
	for seq < end {
		batch := s.fill(seq, int(min(end-seq, batchRecords, s.stream.ring)))
		if !oneByOne {
			n, err := p.SendBatch(ctx, batch)
			if seq += uint64(n); err != nil {
				return seq, err
			}
			continue
		}
		for i := range batch {
			if err := p.Send(ctx, batch[i].Key, batch[i].Value); err != nil {
				return seq, err
			}
			seq++
		}
	}
	return seq, nil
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
