package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/cmd/shuffled/internal/output"
)

// blockBytes is how much output is gathered for one write, while records keep coming.
const blockBytes = 128 << 10

// printer writes a consumer's values, one on each line. Each write is of whole lines, and
// is followed by their confirmation. Nothing stays unwritten while it waits.
type printer struct {
	consumer *client.Consumer // with ManualConfirm
	out      io.Writer
	screen   *console

	block       []byte
	writeErr    error // after which nothing is written or confirmed
	redelivered bool  // it has been noted
}

// printAll returns nil at the end of input.
func (p *printer) printAll(ctx context.Context, withHeader bool) error {
	if withHeader {
		header, err := p.consumer.Schema(ctx)
		if err != nil {
			return err
		}
		if header != "" {
			p.block = append([]byte(header), '\n')
		}
	}
	for {
		batch, _ := p.consumer.TryNextBatch() // NextBatch repeats an error that outlasts confirming
		if len(batch) == 0 {
			if err := p.flush(); err != nil {
				return err
			}
			var err error
			if batch, err = p.consumer.NextBatch(ctx); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil && !errors.Is(err, client.ErrConfirmNeeded) {
				return err
			}
		}
		if p.add(batch); len(p.block) >= blockBytes {
			if err := cmp.Or(p.flush(), ctx.Err()); err != nil {
				return err
			}
		}
	}
}

func (p *printer) add(batch []client.Record) {
	block := p.block
	for i := range batch {
		r := &batch[i]
		if r.Redelivered && !p.redelivered {
			p.redelivered = true
			p.screen.note("taking over from an earlier consumer, which may have printed some of these records")
		}
		// The copy joins values, which lie apart in the consumer's buffer, into one write.
		block = append(append(block, r.Value...), '\n')
	}
	p.block = block
}

func (p *printer) flush() error {
	if len(p.block) > 0 && p.writeErr == nil {
		_, p.writeErr = p.out.Write(p.block)
		p.block = p.block[:0]
	}
	if p.writeErr == nil {
		p.consumer.Confirm()
	}
	return p.writeErr
}

// withTornLine adds to the error with which a command exits, perhaps in the middle of a write.
func withTornLine(err error, stdout *output.Lines) error {
	if err != nil && stdout.Abandon() && !errors.Is(err, syscall.EPIPE) {
		return fmt.Errorf("%w; the last line on standard output may be torn: if it has no newline, discard it", err)
	}
	return err
}
