package client

import "context"

// Writer sends values of one type through a producer, after Flink's
// RecordWriterOutput. It reuses its buffers, so it is not safe for concurrent use.
type Writer[T any] struct {
	producer   *Producer
	selectKey  func(dst []byte, v T) []byte
	serialize  func(dst []byte, v T) ([]byte, error)
	key, value []byte
}

// NewWriter returns a writer with a key selector, which may be nil, and a serializer.
// Each must append to dst and return the result, as binary.BigEndian.AppendUint64 does.
func NewWriter[T any](p *Producer, selectKey func(dst []byte, v T) []byte, serialize func(dst []byte, v T) ([]byte, error)) *Writer[T] {
	return &Writer[T]{producer: p, selectKey: selectKey, serialize: serialize}
}

// Write sends v as [Producer.Send] does, or returns the serializer's error.
func (w *Writer[T]) Write(ctx context.Context, v T) (err error) {
	if w.selectKey != nil {
		w.key = w.selectKey(w.key[:0], v)
	}
	if w.value, err = w.serialize(w.value[:0], v); err != nil {
		return err
	}
	return w.producer.Send(ctx, w.key, w.value)
}
