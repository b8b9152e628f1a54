package main

import (
	"encoding/binary"

	"github.com/nats-io/nats.go"

	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

// A consumer tallies every record on its subject.
type consumer struct {
	*shuffle
	tally      *harness.Tally
	uncredited int
	_          [64]byte // keeps consumers off each other's cache lines
}

func (c *consumer) subscribe(conn *nats.Conn, subject string) error {
	if _, err := conn.Subscribe(subject, func(m *nats.Msg) { c.visit(m.Data) }); err != nil {
		return err
	}
	return conn.Flush()
}

func (c *consumer) visit(message []byte) {
	t, size, records := c.tally, c.Size, 0
	for ; len(message) >= size; message = message[size:] {
		sequence := binary.BigEndian.Uint64(message[harness.KeyBytes:])
		if t.Check(binary.BigEndian.Uint64(message), sequence) {
			t.Note(sequence)
		}
		records++
	}
	if len(message) > 0 {
		t.Malformed()
	}
	t.Publish() // any message may be the last
	for c.uncredited += records; !c.Paced() && c.uncredited >= c.creditRecords; c.uncredited -= c.creditRecords {
		<-c.inFlight
	}
}
