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
	_      [64]byte
}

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
func (s *Source) Send(ctx context.Context, p *client.Producer, seq, end uint64) (uint64, error) {
	st := &s.stream
	if st.rows != nil {
		for ; seq < end; seq++ {
			key, value := s.Record(seq)
			if err := p.Send(ctx, key, value); err != nil {
				return seq, err
			}
		}
		return seq, nil
	}
	// This is Record, with everything inlined.
	for w := st.Workload; seq < end; seq++ {
		at := st.valueAt(seq)
		value := s.values[at : at+w.plain.ValueBytes]
		binary.LittleEndian.PutUint64(value, seq<<TagBits|st.Tag)
		binary.BigEndian.PutUint64(s.key[:], w.plain.Key(st.First+seq))
		if err := p.Send(ctx, s.key[:], value); err != nil {
			return seq, err
		}
	}
	return seq, nil
}
