// Package workers runs copies of a command, feeds each on its standard input, and merges
// their output in whole lines, or holds it back until they succeed. One that fails may be
// run again. When one has failed for good, all are ended.
package workers

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
)

// Config describes a set of workers.
type Config struct {
	// Command is the program and its arguments.
	Command []string
	// Count is the number of copies. Each finds its index in SHUFFLED_INDEX.
	Count int
	// Jobs is how many run at once, from 1 to Count. They start in order.
	Jobs int
	// Retries is how often each may be run again after a [Failure].
	Retries int
	// OKExits are the exit statuses, besides 0, that are a success.
	OKExits []int
	// Guard must outlast Run.
	Guard *Guard

	// Feed writes all of one worker's input, for each attempt. It must return when ctx ends
	// or a write fails.
	Feed func(ctx context.Context, index int, stdin io.Writer) error
	// Stdout and Stderr get the workers' lines, each from one goroutine at a time.
	Stdout, Stderr io.Writer
	// Joined says that they are one file, so that they must take turns with each other too.
	Joined bool
	// Hold keeps an attempt's lines from Stdout until it has succeeded, and then passes them
	// on together.
	Hold bool
	// Output, if set, takes each attempt's standard output in place of Stdout.
	Output func(index int) (Output, error)

	// Retrying returns the line for Stderr that announces a retry. They count from 1.
	Retrying func(f *Failure, retry int) string
	// OnSuccess may be called from several goroutines at once.
	OnSuccess func()
}

// Output takes the standard output of one attempt, byte for byte.
type Output interface {
	io.Writer
	// Publish is called if the attempt succeeds. It must return when ctx ends.
	Publish(ctx context.Context) error
	// Close drops whatever was not published. It may be called during a Write.
	Close()
}

// Failure is a worker's own, which another attempt may not repeat.
type Failure struct {
	What   string
	Advice string // for when it is the last; may be empty
}

func (f *Failure) Error() string {
	if f.Advice == "" {
		return f.What
	}
	return f.What + "; " + f.Advice
}

// Run returns nil once every worker has read all its input, exited with a success and
// closed its output. At the first failure that is not retried, or when ctx ends, it ends the
// workers and their process groups and returns the cause. No worker sees an end of input
// that is not one, even if this process is killed.
func Run(ctx context.Context, c Config) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	p := &pool{Config: c, failAll: fail, stdout: outlet{c.Stdout, new(sync.Mutex)}, stderr: outlet{c.Stderr, new(sync.Mutex)}}
	if c.Joined {
		p.stderr.turn = p.stdout.turn
	}
	if c.Hold && c.Output == nil {
		p.Output = (&holder{to: p.stdout}).newOutput
	}
	var running sync.WaitGroup
	slots := make(chan struct{}, c.Jobs)
	for index := 0; index < c.Count && ctx.Err() == nil; index++ {
		slots <- struct{}{} // when ctx ends, all come free
		w := p.start(ctx, index, 0)
		running.Go(func() {
			p.seeThrough(ctx, w)
			<-slots
		})
	}
	running.Wait()
	return context.Cause(ctx)
}

// pool is what the workers of one Run share.
type pool struct {
	Config
	stdout, stderr outlet
	failAll        func(error) // the first cause counts
}

// seeThrough returns when w or a later attempt has succeeded, or ctx has ended.
func (p *pool) seeThrough(ctx context.Context, w *worker) {
	for w != nil {
		err := w.finish()
		if err == nil {
			p.OnSuccess()
			return
		}
		failure, ok := errors.AsType[*Failure](err)
		if !ok || ctx.Err() != nil {
			p.failAll(err)
			return
		}
		// A note that cannot be written is no reason to give up.
		_ = p.stderr.passOn(ctx, strings.NewReader(p.Retrying(failure, w.retry+1)))
		w = p.start(ctx, w.index, w.retry+1)
	}
}
