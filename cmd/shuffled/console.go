package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const (
	// quietStart is how long a wait or a run lasts before it is worth mentioning.
	quietStart = 1500 * time.Millisecond
	refresh    = 250 * time.Millisecond
	maxNoteGap = time.Minute
)

// console is standard error: notes and, on a terminal, a progress bar below them. It is
// safe for concurrent use.
type console struct {
	file *os.File

	mu    sync.Mutex
	bar   *progressbar.ProgressBar // nil unless it is on the screen
	ended bool
}

func newConsole(file *os.File) *console { return &console{file: file} }

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// note writes one line. Names and reasons come from other processes, so control
// characters in them are not left to act on the terminal.
func (c *console) note(format string, args ...any) {
	text := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf(format, args...))
	fmt.Fprintln(c.above(c.file, c.file), "shuffled:", text)
}

// noteError gives each of several joined errors its own line. Any other line feed may come
// from another process, and does not start one.
func (c *console) noteError(err error) {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok || errors.Join(joined.Unwrap()...).Error() != err.Error() {
		c.note("%v", err)
		return
	}
	for _, err := range joined.Unwrap() {
		c.noteError(err)
	}
}

// above returns w, which writes to f, made to keep clear of the progress bar.
func (c *console) above(f *os.File, w io.Writer) io.Writer {
	if !isTerminal(f) {
		return w
	}
	return barClearer{c, w}
}

type barClearer struct {
	*console
	to io.Writer
}

func (b barClearer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.clear()
	return b.to.Write(p)
}

func (c *console) clear() {
	if c.bar != nil {
		_ = c.bar.Clear()
		c.bar = nil
	}
}

// showProgress draws a bar on a terminal until endProgress. A total of -1 is unknown.
func (c *console) showProgress(progress func() (readBytes, totalBytes int64)) {
	if !isTerminal(c.file) {
		return
	}
	go func() {
		_, total := progress()
		bar := progressbar.NewOptions64(total, progressbar.OptionSetWriter(c.file), progressbar.OptionSetDescription("read"),
			progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
			progressbar.OptionShowTotalBytes(total > 0), progressbar.OptionSetWidth(20), progressbar.OptionSetSpinnerChangeInterval(0))
		bar.StartWithoutRender()
		for time.Sleep(quietStart); c.draw(bar, progress); {
			time.Sleep(refresh)
		}
	}()
}

// draw reports whether there is more progress to show.
func (c *console) draw(bar *progressbar.ProgressBar, progress func() (int64, int64)) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	read, total := progress()
	if c.ended || total >= 0 && read >= total {
		c.clear()
		return false
	}
	c.bar = bar
	return bar.Set64(read) == nil
}

func (c *console) endProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clear()
	c.ended = true
}

// reportWaits says whom a client has been waiting for, until ctx ends. It repeats
// nothing, and leaves ever longer gaps between notes.
func (c *console) reportWaits(ctx context.Context, waitingFor func() string) {
	ticker := time.NewTicker(refresh)
	defer ticker.Stop()
	said, gap, due := "", quietStart, time.Now().Add(quietStart)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		switch who, now := waitingFor(), time.Now(); {
		case who == "":
			said, due = "", now.Add(gap)
		case who != said && now.After(due):
			c.note("waiting for %s", who)
			gap = min(2*gap, maxNoteGap)
			said, due = who, now.Add(gap)
		}
	}
}
