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
	file    *os.File
	started time.Time

	mu     sync.Mutex
	latest *progressbar.ProgressBar // the only one that may be drawn
	bar    *progressbar.ProgressBar // nil unless it is on the screen
	ended  bool
}

func newConsole(file *os.File) *console { return &console{file: file, started: time.Now()} }

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// note writes one line.
func (c *console) note(format string, args ...any) {
	fmt.Fprint(c.above(c.file, c.file), noteLine(format, args...))
}

// noteLine formats a note. Names and reasons come from other processes, so control
// characters in them are not left to act on the terminal.
func noteLine(format string, args ...any) string {
	return "shuffled: " + strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf(format, args...)) + "\n"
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
	c.showBar("read", progress, progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true))
}

// showPartitions says how many are done: with a bar on a terminal, and otherwise in notes until stop.
func (c *console) showPartitions(ctx context.Context, done func() int64, count int) (stop func()) {
	c.showBar("partitions", func() (int64, int64) { return done(), int64(count) })
	ctx, stop = context.WithCancel(ctx)
	if !isTerminal(c.file) {
		go c.report(ctx, func() string { return fmt.Sprintf("%d of %d partitions are done", done(), count) })
	}
	return stop
}

// showBar takes the place of any earlier bar.
func (c *console) showBar(title string, progress func() (done, total int64), options ...progressbar.Option) {
	if !isTerminal(c.file) {
		return
	}
	_, total := progress()
	bar := progressbar.NewOptions64(total, append(options, progressbar.OptionSetWriter(c.file), progressbar.OptionSetDescription(title),
		progressbar.OptionShowCount(), progressbar.OptionShowTotalBytes(total > 0), progressbar.OptionSetWidth(20),
		progressbar.OptionSetSpinnerChangeInterval(0))...)
	bar.StartWithoutRender()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clear()
	c.latest = bar
	go func() {
		for time.Sleep(quietStart - time.Since(c.started)); c.draw(bar, progress); {
			time.Sleep(refresh)
		}
	}()
}

// draw reports whether there is more progress to show.
func (c *console) draw(bar *progressbar.ProgressBar, progress func() (int64, int64)) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if bar != c.latest {
		return false
	}
	done, total := progress()
	if c.ended || total >= 0 && done >= total {
		c.clear()
		return false
	}
	c.bar = bar
	return bar.Set64(done) == nil
}

func (c *console) endProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clear()
	c.ended = true
}

// reportWaits says whom a client has been waiting for, until ctx ends.
func (c *console) reportWaits(ctx context.Context, waitingFor func() string) {
	c.report(ctx, func() string {
		if who := waitingFor(); who != "" {
			return "waiting for " + who
		}
		return ""
	})
}

// report notes a state that lasts, unless it is empty, until ctx ends. It repeats nothing,
// and leaves ever longer gaps between notes.
func (c *console) report(ctx context.Context, state func() string) {
	ticker := time.NewTicker(refresh)
	defer ticker.Stop()
	said, gap, due := "", quietStart, time.Now().Add(quietStart)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		switch text, now := state(), time.Now(); {
		case text == "":
			said, due = "", now.Add(gap)
		case text != said && now.After(due):
			c.note("%s", text)
			gap = min(2*gap, maxNoteGap)
			said, due = text, now.Add(gap)
		}
	}
}
