package main

import (
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// A consumer checks and counts every record on its subject. It adds to
// received last, so a reader who has seen the final count may read the rest.
type consumer struct {
	*shuffle
	index      int
	expected   [tasks]uint64 // by producer: the lowest sequence number still in order
	uncredited int
	reordered  int64
	corrupted  int64
	latencies  []time.Duration
	received   atomic.Int64
	_          [64]byte // keeps consumers off each other's cache lines
}

func (c *consumer) subscribe(conn *nats.Conn) error {
	c.latencies = make([]time.Duration, 0, int(float64(c.Rate)*c.Duration.Seconds()))
	if _, err := conn.Subscribe(subjects[c.index], func(m *nats.Msg) { c.visit(m.Data) }); err != nil {
		return err
	}
	return conn.Flush()
}

func (c *consumer) visit(message []byte) {
	size, paced, records := c.Size, c.Rate > 0, 0
	for ; len(message) >= size; message = message[size:] {
		key := binary.LittleEndian.Uint64(message)
		sequence := binary.LittleEndian.Uint64(message[keyBytes:])
		if paced && c.due(sequence) >= c.Warmup {
			c.latencies = append(c.latencies, time.Since(c.start)-c.due(sequence))
		}
		switch expected := &c.expected[sequence%tasks]; {
		case key != keyOf(sequence):
			c.corrupted++
		case sequence < *expected:
			c.reordered++
		default:
			*expected = sequence + 1
		}
		records++
	}
	c.received.Add(int64(records))
	for c.uncredited += records; !paced && c.uncredited >= c.creditRecords; c.uncredited -= c.creditRecords {
		<-c.inFlight
	}
}
