package main

import (
	"context"

	"github.com/shuffled-dev/shuffled/client"
)

// A batch is full at so many records, or bytes of keys. The link then finds whole frames to send.
const (
	batchRecords  = 2048
	batchKeyBytes = 64 << 10
)

// batch gathers records, since a call of the producer for each would cost as much as parsing it.
type batch struct {
	records [batchRecords]client.Record
	count   int
	keys    []byte
	err     error // after which nothing is sent
}

// add keeps a view of value, and a copy of key, which the reader may build in one place each time.
func (b *batch) add(key, value []byte) {
	start := len(b.keys)
	b.keys = append(b.keys, key...)
	r := &b.records[b.count]
	r.Key, r.Value = b.keys[start:], value
	b.count++
}

func (b *batch) full() bool { return b.count == len(b.records) || len(b.keys) >= batchKeyBytes }

func (b *batch) send(ctx context.Context, p *client.Producer) error {
	if b.err == nil && b.count > 0 {
		_, b.err = p.SendBatch(ctx, b.records[:b.count])
	}
	b.count, b.keys = 0, b.keys[:0]
	return b.err
}
