package workload

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/shuffled-dev/shuffled/internal/input"
)

// maxReplayBytes bounds the memory that a replayed file takes.
const maxReplayBytes = 1 << 30

// Replay returns a workload that cycles through a file's records, which it holds in
// memory. Each value gains a stamp.
func Replay(c input.Config, path string) (*Workload, error) {
	r, err := input.Open(c, []string{path})
	if err != nil {
		return nil, err
	}
	defer r.Close()
	w := &Workload{MinBytes: math.MaxInt}
	for {
		key, body, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		w.rows = append(w.rows, row{uint32(len(w.keys)), uint32(len(key)), uint32(len(w.text)), uint32(len(body))})
		w.keys, w.text = append(w.keys, key...), append(w.text, body...)
		size := len(key) + StampBytes + len(body)
		w.MinBytes, w.MaxBytes = min(w.MinBytes, size), max(w.MaxBytes, size)
		if len(w.keys)+len(w.text)+16*len(w.rows) > maxReplayBytes {
			return nil, fmt.Errorf("--replay holds %s in memory, and passed its limit of %s at record %d: replay the first part of the file", path, humanize.IBytes(maxReplayBytes), len(w.rows))
		}
	}
	if len(w.rows) == 0 {
		return nil, fmt.Errorf("--replay found no record in %s", path)
	}
	w.MeanBytes = StampBytes + float64(len(w.keys)+len(w.text))/float64(len(w.rows))
	return w, nil
}
