package workers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

// relayBytes is the most of one stream that is held in memory.
const relayBytes = 64 << 10

// outlet is a writer that several relays share.
type outlet struct {
	to   io.Writer
	turn *sync.Mutex
}

// passOn relays all of from. When ctx ends, it leaves behind a write that may block for good.
func (o outlet) passOn(ctx context.Context, from io.Reader) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	passed := make(chan error, 1)
	go func() { passed <- relayLines(o, from, nil) }()
	select {
	case err := <-passed:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// relay passes one stream on in whole lines.
//
// The start of a longer line than fits in memory waits in a file. Keeping the turn until
// the line ends could deadlock: its worker may need input that is stuck behind that of a
// worker waiting to write.
type relay struct {
	outlet
	spill   *os.File // nil until needed; has no name
	spilled int64
}

// relayLines copies from to its end, writing only whole lines in each turn. It adds
// a newline to a last line that has none, or drops that line if wasCut says that it may be
// half of one.
func relayLines(to outlet, from io.Reader, wasCut func() bool) error {
	r := &relay{outlet: to}
	defer func() { r.spill.Close() }()
	buffer, held := make([]byte, relayBytes), 0
	for {
		n, readErr := from.Read(buffer[held:])
		var err error
		if i := bytes.LastIndexByte(buffer[held:held+n], '\n'); i >= 0 {
			end := held + i + 1
			err = r.write(buffer[:end])
			held = copy(buffer, buffer[end:held+n])
		} else if held += n; held == len(buffer) {
			err, held = r.setAside(buffer), 0
		}
		switch {
		case err != nil:
			return err
		case readErr == nil:
		case !errors.Is(readErr, io.EOF):
			return readErr
		case (held > 0 || r.spilled > 0) && (wasCut == nil || !wasCut()):
			return r.write(append(buffer[:held], '\n'))
		default:
			return nil
		}
	}
}

// write passes on what was set aside, and then lines.
func (r *relay) write(lines []byte) error {
	r.turn.Lock()
	defer r.turn.Unlock()
	if r.spilled > 0 {
		if _, err := io.Copy(r.to, io.NewSectionReader(r.spill, 0, r.spilled)); err != nil {
			return err
		}
		r.spilled = 0
	}
	_, err := r.to.Write(lines)
	return err
}

func (r *relay) setAside(part []byte) (err error) {
	if r.spill == nil {
		r.spill, err = namelessFile()
	}
	if err == nil {
		_, err = r.spill.WriteAt(part, r.spilled)
	}
	if err != nil {
		return fmt.Errorf("a line of over %d bytes has to wait in a temporary file: %w; point TMPDIR at a directory with room", relayBytes, err)
	}
	r.spilled += int64(len(part))
	return nil
}
