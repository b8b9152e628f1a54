package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// accountFor checks that a log has each of the lines numbered from 0 to n-1, in order, or
// a count in their place, and that it ends with the last. It returns how many were dropped.
func accountFor(t *testing.T, log io.Reader, n int) (dropped int) {
	t.Helper()
	var next, last int
	for lines := bufio.NewScanner(log); lines.Scan(); {
		var entry struct{ Number, Lines int }
		mustDo(t, json.Unmarshal(lines.Bytes(), &entry))
		if entry.Lines == 0 && entry.Number != next {
			t.Fatalf("got line %d, want %d", entry.Number, next)
		}
		next, last, dropped = next+max(1, entry.Lines), entry.Number, dropped+entry.Lines
	}
	if next != n || last != n-1 {
		t.Fatalf("%d of %d lines are accounted for, and the last is %d", next, n, last)
	}
	return dropped
}

func logNumbered(q *logQueue, n, padding int) {
	for i := range n {
		fmt.Fprintf(q, "{\"number\":%d%*s}\n", i, padding, "")
	}
}

func TestAStalledLogKeepsItsLatestLinesAndCountsTheRest(t *testing.T) {
	const lines, padding = 5000, 1000
	r, w := io.Pipe()
	q := newLogQueue(w)
	logNumbered(q, lines, padding)
	go func() {
		q.close(testPatience)
		w.Close()
	}()
	if kept := lines - accountFor(t, r, lines); kept > logQueueBytes/padding+1 {
		t.Errorf("%d lines of %d bytes were kept", kept, padding)
	}
}

func TestALogThatFitsLosesNothing(t *testing.T) {
	var log transcript
	q := newLogQueue(&log)
	logNumbered(q, 1000, 10)
	q.close(testPatience)
	if dropped := accountFor(t, strings.NewReader(log.String()), 1000); dropped != 0 {
		t.Errorf("%d lines were dropped", dropped)
	}
}

// fullDisk fails its first writes.
type fullDisk struct {
	failures int
	strings.Builder
}

func (d *fullDisk) Write(p []byte) (int, error) {
	if d.failures--; d.failures >= 0 {
		return 0, syscall.ENOSPC
	}
	return d.Builder.Write(p)
}

func TestLogLinesThatCouldNotBeWrittenAreCounted(t *testing.T) {
	disk := &fullDisk{failures: 5} // three lines, and the two counts between them
	q := newLogQueue(disk)
	logNumbered(q, 10, 0)
	q.close(testPatience)
	if dropped := accountFor(t, strings.NewReader(disk.String()), 10); dropped != 3 {
		t.Errorf("%d lines were dropped", dropped)
	}
}

func TestADaemonWhoseLogNobodyReadsWorksAndExits(t *testing.T) {
	t.Parallel()
	r, w, err := os.Pipe()
	mustDo(t, err)
	defer r.Close()
	defer w.Close()
	mustDo(t, w.SetWriteDeadline(time.Now().Add(time.Second)))
	if _, err := w.Write(make([]byte, 4<<20)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the pipe did not fill: %v", err)
	}
	dir, err := os.MkdirTemp("", "log") // a socket's path must be short
	mustDo(t, err)
	defer os.RemoveAll(dir)
	addr := "unix:" + filepath.Join(dir, "s")

	d := launch(t, "serve --log-level debug", withArgs("--listen", addr), func(c *exec.Cmd) { c.Stderr = w })
	send := launch(t, "send -e x -c 1", withArgs("-a", addr), withText("a\nb\n"))
	launch(t, "recv -e x -i 0", withArgs("-a", addr)).exits(0).printed("a\nb\n")
	send.exits(0)
	d.signal(syscall.SIGTERM).exits(0)
}

func TestTheDaemonsLastLinesGetOut(t *testing.T) {
	t.Parallel()
	launchDaemon(t, "").signal(syscall.SIGTERM).exits(0, "draining", "stopped")
	launch(t, "serve --memory 1MiB").exits(exitFailure, "at least 32 MiB")
}
