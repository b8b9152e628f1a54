package workers

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"sync"
)

// holder keeps each attempt's output in a temporary file until it succeeds.
type holder struct {
	to      outlet
	passing sync.Mutex // keeps one attempt's lines together
}

type heldOutput struct {
	*holder
	file *os.File
}

func (h *holder) newOutput(int) (Output, error) {
	file, err := namelessFile()
	if err != nil {
		return nil, holdError(err)
	}
	return heldOutput{h, file}, nil
}

func holdError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("output has to wait in a temporary file until its worker succeeds: %w; point TMPDIR at a directory with room", err)
}

func (o heldOutput) Write(p []byte) (int, error) {
	n, err := o.file.Write(p)
	return n, holdError(err)
}

func (o heldOutput) Publish(ctx context.Context) error {
	o.passing.Lock()
	defer o.passing.Unlock()
	return o.to.passOn(ctx, io.NewSectionReader(o.file, 0, math.MaxInt64))
}

func (o heldOutput) Close() { o.file.Close() }

// namelessFile returns a temporary file that goes when it is closed.
func namelessFile() (*os.File, error) {
	file, err := os.CreateTemp("", "shuffled-output-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
