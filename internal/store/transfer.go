package store

import (
	"github.com/shuffled-dev/shuffled/internal/ring"
	"github.com/shuffled-dev/shuffled/internal/store/disk"
	"github.com/shuffled-dev/shuffled/internal/store/format"
)

const (
	// A channel's blocks lie a region apart, where the system cannot guess them. So a transfer
	// tells the disk of so many spans ahead, or so many bytes.
	aheadSpans = 32
	aheadBytes = 8 << 20
	// A span that crosses a multiple of fetchBytes fetches up to the next. That is for the next few
	// channels, whose readers mostly follow soon, and a disk reads that much as fast as less.
	fetchBytes = 256 << 10
	// It fetches leadBytes beyond that, so that the span which crosses the next multiple, and those
	// being read beside it, do not wait for the disk.
	leadBytes = fetchBytes / 2
)

// transfer is the sending of a range of channels of one attempt.
type transfer struct {
	attempt *attempt
	file    disk.File
	cursor  *format.Cursor
	skip    uint64 // blocks that the reader has had
	blocks  uint64 // that the cursor has passed

	ahead      ring.Queue[format.Span]
	aheadBytes int64
}

// next returns the next blocks to send, which at the end are none.
func (t *transfer) next() (format.Span, error) {
	for !t.cursor.Done() && t.ahead.Len() < aheadSpans && t.aheadBytes < aheadBytes {
		if err := t.lookAhead(); err != nil {
			return format.Span{}, err
		}
	}
	if t.ahead.Len() == 0 {
		return format.Span{}, nil
	}
	span := t.ahead.Pop()
	t.aheadBytes -= span.Bytes
	return span, nil
}

func (t *transfer) lookAhead() error {
	span, err := t.cursor.Next()
	had := t.skip - min(t.skip, t.blocks)
	if t.blocks += span.Blocks; err != nil || span.Blocks <= had {
		return err
	}
	if span, err = span.Skip(t.file, had); err != nil {
		return err
	}
	t.ahead.Push(span)
	t.aheadBytes += span.Bytes
	end := span.Offset + min(span.Bytes, aheadBytes)
	if end/fetchBytes > span.Offset/fetchBytes {
		end = (end/fetchBytes+1)*fetchBytes + leadBytes
	}
	t.file.Prefetch(span.Offset, end-span.Offset)
	return nil
}
