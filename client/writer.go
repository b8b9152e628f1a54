package client

import (
	"context"
	"runtime"

	"github.com/shuffled-dev/shuffled/internal/session/produce"
)

// Writer sends values of one type through a producer, after Flink's RecordWriterOutput.
// It encodes them straight into the producer's buffer, which makes it the fastest way to
// send a record at a time. It belongs to one goroutine at a time. A producer may have
// several, and their records and its own calls keep the order in which they were made.
type Writer[T any] struct {
	producer  *Producer
	selectKey func(dst []byte, v T) []byte
	serialize func(dst []byte, v T) ([]byte, error)
	lane      lane
}

// lane lets the compiler inline two methods into Write. It does that for generic code only
// with functions of packages that the caller imports.
type lane struct{ produce.Lane }

func (l *lane) keySpace() []byte                        { return l.KeySpace() }
func (l *lane) valueSpace(key []byte) (_, space []byte) { return l.ValueSpace(key) }

// NewWriter returns a writer with a key selector, which may be nil, and a serializer.
// Each must append to dst and return the result, as binary.BigEndian.AppendUint64 does,
// and must not keep dst.
func NewWriter[T any](p *Producer, selectKey func(dst []byte, v T) []byte, serialize func(dst []byte, v T) ([]byte, error)) *Writer[T] {
	w := &Writer[T]{producer: p, selectKey: selectKey, serialize: serialize}
	if p.outbox != nil { // the garbage collector does not free what a dropped writer has of that
		runtime.AddCleanup(w, p.vacate, w.lane.Home())
	}
	return w
}

func (p *Producer) vacate(home *produce.LaneHome) {
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	home.Vacate()
}

// Write sends v as [Producer.Send] does, or returns the serializer's error.
func (w *Writer[T]) Write(ctx context.Context, v T) error {
	key := w.lane.keySpace()
	if w.selectKey != nil {
		key = w.selectKey(key, v)
	}
	key, value := w.lane.valueSpace(key)
	value, err := w.serialize(value, v)
	if err != nil || w.lane.Commit(key, value) {
		return err
	}
	return w.producer.sendFrom(ctx, &w.lane.Lane, key, value)
}

// sendFrom is Send for a record that a lane could not commit by itself.
func (p *Producer) sendFrom(ctx context.Context, lane *produce.Lane, key, value []byte) error {
	if key, value = lane.Unsent(key, value); p.partition != nil {
		return p.Send(ctx, key, value)
	}
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	p.hasLane = true
	err := p.core.AppendFrom(lane, key, value)
	for p.retry(ctx, &err) {
		err = p.core.AppendFrom(lane, key, value)
	}
	return err
}
