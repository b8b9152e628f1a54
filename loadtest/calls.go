package main

import (
	"context"
	"errors"
	"io"

	"github.com/shuffled-dev/shuffled/client"
)

// A sendFunc sends records in order, and returns how many it sent.
type sendFunc func(context.Context, []client.Record) (int, error)

// sendCalls returns a function that sends with the calls that the flags choose.
func (o *options) sendCalls(p *client.Producer) sendFunc {
	oneByOne := func(ctx context.Context, records []client.Record) (int, error) {
		for i := range records {
			if err := p.Send(ctx, records[i].Key, records[i].Value); err != nil {
				return i, err
			}
		}
		return len(records), nil
	}
	switch {
	case o.OneByOne:
		return oneByOne
	case o.Writer:
		w := client.NewWriter(p,
			func(dst []byte, r *client.Record) []byte { return append(dst, r.Key...) },
			func(dst []byte, r *client.Record) ([]byte, error) { return append(dst, r.Value...), nil })
		return func(ctx context.Context, records []client.Record) (int, error) {
			for i := range records {
				if err := w.Write(ctx, &records[i]); err != nil {
					return i, err
				}
			}
			return len(records), nil
		}
	}
	return func(ctx context.Context, records []client.Record) (int, error) {
		if len(records) == 1 {
			return oneByOne(ctx, records)
		}
		return p.SendBatch(ctx, records)
	}
}

// read reads to the end of input, with the calls that the flags choose.
func (c *consumer) read(ctx context.Context, from *client.Consumer) error {
	defer c.account.Post()
	read := c.readBatches
	if o := c.load.o; o.OneByOne {
		read = c.readOneByOne
	} else if o.Writer {
		read = c.readRecords
	}
	if err := read(ctx, from); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (c *consumer) readBatches(ctx context.Context, from *client.Consumer) error {
	for {
		batch, err := from.NextBatch(ctx)
		if err != nil {
			return err
		}
		if c.account.Check(batch); c.attentive() {
			if err := c.attend(ctx, len(batch)); err != nil {
				return err
			}
		}
	}
}

func (c *consumer) readOneByOne(ctx context.Context, from *client.Consumer) error {
	for {
		r, err := from.Next(ctx)
		if err != nil {
			return err
		}
		if c.account.Enter(&r); c.attentive() {
			if err := c.attend(ctx, 1); err != nil {
				return err
			}
		}
	}
}

func (c *consumer) readRecords(ctx context.Context, from *client.Consumer) error {
	for r, err := range from.Records(ctx) {
		if err != nil {
			return err
		}
		if c.account.Enter(&r); c.attentive() {
			if err := c.attend(ctx, 1); err != nil {
				return err
			}
		}
	}
	return nil
}
