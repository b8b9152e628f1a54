package main

import (
	"bytes"
	"io"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/shuffled-dev/shuffled/internal/ring"
)

const (
	// logQueueBytes bounds the lines that wait for standard error.
	logQueueBytes = 512 << 10
	// logPatience is how long an exiting daemon waits for them to be taken.
	logPatience = 3 * time.Second
)

// logQueue is a writer that never waits, so that a log which nobody reads cannot stop an
// event loop. When it is full it drops its oldest lines, since the latest say why a daemon
// exited, and writes their count in their place. It is safe for concurrent use.
//
// Zerolog's diode is not used because it bounds the number of lines but not their size, and
// its Close waits for a stalled reader without limit.
type logQueue struct {
	out  io.Writer
	done chan struct{} // closed when all is written, after close

	mu      sync.Mutex
	changed sync.Cond
	lines   ring.Queue[[]byte]
	bytes   int
	dropped int // lines dropped just before the first of lines
	closed  bool
}

func newLogQueue(out io.Writer) *logQueue {
	q := &logQueue{out: out, done: make(chan struct{})}
	q.changed.L = &q.mu
	go q.drain()
	return q
}

// Write queues a copy of one line.
func (q *logQueue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lines.Push(bytes.Clone(line))
	for q.bytes += len(line); q.bytes > logQueueBytes; q.dropped++ {
		q.bytes -= len(q.lines.Pop())
	}
	q.changed.Signal()
	return len(line), nil
}

// next waits for a line, or for a count of dropped ones to report. Both are empty at the end.
func (q *logQueue) next() (line []byte, dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.lines.Len() == 0 && q.dropped == 0 && !q.closed {
		q.changed.Wait()
	}
	if q.lines.Len() > 0 {
		line = q.lines.Pop()
		q.bytes -= len(line)
	}
	dropped, q.dropped = q.dropped, 0
	return line, dropped
}

func (q *logQueue) drain() {
	defer close(q.done)
	unreported := 0 // includes lines whose write failed, as on a full disk
	for {
		line, dropped := q.next()
		if unreported += dropped; unreported > 0 && q.write(droppedNotice(unreported)) {
			unreported = 0
		}
		switch {
		case line == nil && dropped == 0:
			return
		case line != nil && !q.write(line):
			unreported++
		}
	}
}

func (q *logQueue) write(line []byte) bool {
	_, err := q.out.Write(line)
	return err == nil
}

func droppedNotice(lines int) []byte {
	var notice bytes.Buffer
	log := zerolog.New(&notice)
	log.Warn().Int("lines", lines).Timestamp().Msg("dropped log lines that standard error did not take")
	return notice.Bytes()
}

// close waits until every line is written, but no longer than patience.
func (q *logQueue) close(patience time.Duration) {
	q.mu.Lock()
	q.closed = true
	q.changed.Signal()
	q.mu.Unlock()
	select {
	case <-q.done:
	case <-time.After(patience):
	}
}
