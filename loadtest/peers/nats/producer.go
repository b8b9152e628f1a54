package main

import (
	"context"
	"crypto/rand"
	"encoding/binary"

	"github.com/nats-io/nats.go"
)

// A producer routes records to consumers and packs them into messages.
type producer struct {
	*shuffle
	conn     *nats.Conn
	filler   []byte
	sequence uint64
	sent     int64
	messages [tasks][]byte
	filled   [tasks]int
	_        [64]byte // keeps producers off each other's cache lines
}

func newProducer(s *shuffle, index int, conn *nats.Conn) *producer {
	p := &producer{shuffle: s, conn: conn, sequence: uint64(index), filler: make([]byte, s.Size-headerBytes)}
	_, _ = rand.Read(p.filler) // never fails
	for i := range p.messages {
		p.messages[i] = make([]byte, s.messageRecords*s.Size)
	}
	return p
}

// run sends until the load ends. The client library flushes in the background.
func (p *producer) run(ctx context.Context) error {
	if p.Rate > 0 {
		return p.runPaced()
	}
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case p.inFlight <- struct{}{}:
			if err := p.send(p.creditRecords); err != nil {
				return err
			}
		}
	}
	for to := range tasks {
		if err := p.publish(to); err != nil {
			return err
		}
	}
	return nil
}

func (p *producer) runPaced() error {
	ticks, err := newTicker(p.start.Add(p.due(p.sequence)), p.due(tasks))
	if err != nil {
		return err
	}
	defer ticks.Close()
	for p.due(p.sequence) < p.Warmup+p.Duration {
		records, err := ticks.wait()
		if err != nil {
			return err
		}
		if err := p.send(records); err != nil {
			return err
		}
	}
	return nil
}

func (p *producer) send(records int) error {
	size, sequence := p.Size, p.sequence
	for range records {
		key := keyOf(sequence)
		to := consumerOf(key)
		record := p.messages[to][p.filled[to]:]
		binary.LittleEndian.PutUint64(record, key)
		binary.LittleEndian.PutUint64(record[keyBytes:], sequence)
		if size > headerBytes {
			copy(record[headerBytes:], p.filler)
		}
		sequence += tasks
		p.filled[to] += size
		if len(record) == size {
			if err := p.publish(to); err != nil {
				return err
			}
		}
	}
	p.sequence = sequence
	p.sent += int64(records)
	return nil
}

func (p *producer) publish(to int) error {
	message := p.messages[to][:p.filled[to]]
	p.filled[to] = 0
	return p.conn.Publish(subjects[to], message)
}
