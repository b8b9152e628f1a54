package main

import (
	"context"
	"encoding/binary"
	"errors"
	"io"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

// A consumer tallies every record to the end of its input. Each way to read spells the
// check out, since a function for it would not be inlined as it is for the peers.
type consumer struct {
	*client.Consumer
	tally      *harness.Tally
	valueBytes int
}

func (c consumer) readRecords(ctx context.Context) error {
	t, valueBytes := c.tally, c.valueBytes
	for r, err := range c.Records(ctx) {
		if err != nil {
			return err
		}
		if len(r.Key) != harness.KeyBytes || len(r.Value) != valueBytes {
			t.Malformed()
		} else if sequence := binary.BigEndian.Uint64(r.Value); t.Check(binary.BigEndian.Uint64(r.Key), sequence) {
			t.Note(sequence)
		}
	}
	return nil
}

func (c consumer) readOneByOne(ctx context.Context) error {
	t, valueBytes := c.tally, c.valueBytes
	for {
		r, err := c.Next(ctx)
		if err != nil {
			return unlessEOF(err)
		}
		if len(r.Key) != harness.KeyBytes || len(r.Value) != valueBytes {
			t.Malformed()
		} else if sequence := binary.BigEndian.Uint64(r.Value); t.Check(binary.BigEndian.Uint64(r.Key), sequence) {
			t.Note(sequence)
		}
	}
}

func (c consumer) readBatches(ctx context.Context) error {
	t, valueBytes := c.tally, c.valueBytes
	for {
		batch, err := c.NextBatch(ctx)
		if err != nil {
			return unlessEOF(err)
		}
		for i := range batch {
			if r := &batch[i]; len(r.Key) != harness.KeyBytes || len(r.Value) != valueBytes {
				t.Malformed()
			} else if sequence := binary.BigEndian.Uint64(r.Value); t.Check(binary.BigEndian.Uint64(r.Key), sequence) {
				t.Note(sequence)
			}
		}
	}
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
