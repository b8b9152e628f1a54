package main

import (
	"context"
	"encoding/binary"

	"github.com/nats-io/nats.go"

	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

// A producer routes records to consumers and packs them into messages. The client
// library flushes in the background.
type producer struct {
	*shuffle
	conn     *nats.Conn
	filler   []byte
	messages [tasks][]byte
	filled   [tasks]int
	_        [64]byte // keeps producers off each other's cache lines
}

func newProducer(s *shuffle, conn *nats.Conn) *producer {
	p := &producer{shuffle: s, conn: conn, filler: harness.Filler(s.Size)}
	for i := range p.messages {
		p.messages[i] = make([]byte, s.messageRecords*s.Size, s.messageRecords*s.Size+64) // no cache line is shared
	}
	return p
}

// consumerOf hashes a key onto a consumer.
func consumerOf(key uint64) int {
	return int(key * 0x9E3779B97F4A7C15 >> 32 * tasks >> 32)
}

func (p *producer) Send(ctx context.Context, sequence uint64, records int) error {
	if !p.Paced() {
		select {
		case p.inFlight <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	size, keys := p.Size, p.Keys
	for range records {
		key := keys.Of(sequence)
		to := consumerOf(key)
		record := p.messages[to][p.filled[to]:]
		binary.BigEndian.PutUint64(record, key)
		binary.BigEndian.PutUint64(record[harness.KeyBytes:], sequence)
		if size > harness.HeaderBytes {
			copy(record[harness.HeaderBytes:], p.filler)
		}
		sequence += tasks
		p.filled[to] += size
		if len(record) == size {
			if err := p.publish(to); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *producer) Close(context.Context) error {
	for to := range tasks {
		if err := p.publish(to); err != nil {
			return err
		}
	}
	return nil
}

func (p *producer) publish(to int) error {
	message := p.messages[to][:p.filled[to]]
	p.filled[to] = 0
	return p.conn.Publish(subjects[to], message)
}
