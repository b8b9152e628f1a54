package main

import (
	"context"
	"encoding/binary"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

// An event is what the application has, as Event.java is for Flink.
type event struct {
	key, sequence uint64
	filler        []byte
}

func selectKey(dst []byte, e *event) []byte { return binary.BigEndian.AppendUint64(dst, e.key) }

func serialize(dst []byte, e *event) ([]byte, error) {
	return append(binary.BigEndian.AppendUint64(dst, e.sequence), e.filler...), nil
}

// A writer calls Writer.Write for each record.
type writer struct {
	*client.Producer
	writer *client.Writer[*event]
	keys   harness.Keys
	event  event
	_      [64]byte // keeps producers off each other's cache lines
}

func newWriter(p *client.Producer, l *harness.Load) harness.Producer {
	return &writer{Producer: p, writer: client.NewWriter(p, selectKey, serialize), keys: l.Keys, event: event{filler: harness.Filler(l.Size)}}
}

func (w *writer) Send(ctx context.Context, sequence uint64, records int) error {
	for range records {
		w.event.key, w.event.sequence = w.keys.Of(sequence), sequence
		if err := w.writer.Write(ctx, &w.event); err != nil {
			return err
		}
		sequence += harness.Tasks
	}
	return nil
}

// newRecords returns records that lack only their key and sequence number.
func newRecords(n, size int) []client.Record {
	records, space := make([]client.Record, n), make([]byte, n*size+64) // no cache line is shared
	for i := range records {
		record := space[i*size:][:size]
		copy(record[harness.HeaderBytes:], harness.Filler(size))
		records[i] = client.Record{Key: record[:harness.KeyBytes], Value: record[harness.KeyBytes:]}
	}
	return records
}

func stamp(r *client.Record, keys harness.Keys, sequence uint64) {
	binary.BigEndian.PutUint64(r.Key, keys.Of(sequence))
	binary.BigEndian.PutUint64(r.Value, sequence)
}

// A sender calls Producer.Send for each record.
type sender struct {
	*client.Producer
	keys   harness.Keys
	record client.Record
}

func newSender(p *client.Producer, l *harness.Load) harness.Producer {
	return &sender{p, l.Keys, newRecords(1, l.Size)[0]}
}

func (s *sender) Send(ctx context.Context, sequence uint64, records int) error {
	for range records {
		stamp(&s.record, s.keys, sequence)
		if err := s.Producer.Send(ctx, s.record.Key, s.record.Value); err != nil {
			return err
		}
		sequence += harness.Tasks
	}
	return nil
}

// A batch has this many records, or this many bytes if that is less.
const batchRecords, batchBytes = 256, 32 << 10

// A batcher calls Producer.SendBatch.
type batcher struct {
	*client.Producer
	keys  harness.Keys
	batch []client.Record
}

func newBatcher(p *client.Producer, l *harness.Load) harness.Producer {
	return &batcher{p, l.Keys, newRecords(max(1, min(batchRecords, batchBytes/l.Size)), l.Size)}
}

func (b *batcher) Send(ctx context.Context, sequence uint64, records int) error {
	for keys := b.keys; records > 0; records -= len(b.batch) {
		batch := b.batch[:min(records, len(b.batch))]
		for i := range batch {
			stamp(&batch[i], keys, sequence)
			sequence += harness.Tasks
		}
		if _, err := b.SendBatch(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}
