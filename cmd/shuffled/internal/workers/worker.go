// Package workers runs copies of a command, feeds each on its standard input, and merges
// their output in whole lines. They succeed together, or all are ended.
package workers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// termPatience is how long a worker has between SIGTERM and SIGKILL.
	termPatience = 2 * time.Second
	// lastWordPatience is how long a failure waits for what would explain it: an exit
	// status after a broken pipe, or output after a kill.
	lastWordPatience = 500 * time.Millisecond
)

// Config describes a set of workers.
type Config struct {
	// Command is the program and its arguments.
	Command []string
	// Count is the number of copies. Each finds its index in SHUFFLED_INDEX.
	Count int
	// OKExits are the exit statuses, besides 0, that are a success.
	OKExits []int
	// Feed writes all of one worker's input. It must return when ctx ends or a write fails.
	Feed func(ctx context.Context, index int, stdin io.Writer) error
	// Stdout and Stderr get the workers' lines, each from one goroutine at a time.
	Stdout, Stderr io.Writer
	// Joined says that they are one file, so that they must take turns with each other too.
	Joined bool
}

// Run returns nil once every worker has read all its input, exited with a success and
// closed its output. At the first failure, or when ctx ends, it ends the workers and their
// process groups and returns the cause. No worker sees an end of input that is not one,
// even if this process is killed.
func Run(ctx context.Context, c Config) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	stdout, stderr := outlet{c.Stdout, new(sync.Mutex)}, outlet{c.Stderr, new(sync.Mutex)}
	if c.Joined {
		stderr.turn = stdout.turn
	}
	inputs, err := newPipes(c.Count)
	if err != nil {
		return fmt.Errorf("cannot make the workers' pipes: %w", err)
	}
	defer closePipes(inputs)
	guard, err := startGuard(inputs)
	if err != nil {
		return fmt.Errorf("cannot start the process that guards the workers: %w", err)
	}
	defer guard.close()
	var running sync.WaitGroup
	for index := 0; index < c.Count && ctx.Err() == nil; index++ {
		w := &worker{Config: &c, index: index, guard: guard, fail: fail, exited: make(chan struct{}), finished: make(chan struct{})}
		if err := w.start(inputs[index], stdout, stderr); err != nil {
			fail(fmt.Errorf("cannot start %s: %w", w, err))
			break
		}
		running.Go(func() { w.supervise(ctx) })
	}
	running.Wait()
	return context.Cause(ctx)
}

type worker struct {
	*Config
	index int
	guard *guard
	fail  func(error) // ends all workers; the first cause counts

	pid       int
	stdin     *inlet
	exited    chan struct{} // closed after any failing status has been reported
	finished  chan struct{} // closed when it has exited and its output is passed on
	gone      atomic.Bool   // its group was empty by then, so the id may be another's now
	signalled atomic.Bool   // it is being ended
}

func (w *worker) String() string { return fmt.Sprintf("worker %d (%s)", w.index, w.Command[0]) }

func (w *worker) start(stdin pipe, toStdout, toStderr outlet) error {
	pipes, err := newPipes(2)
	if err != nil {
		return err
	}
	stdout, stderr := pipes[0], pipes[1]
	enlarge(stdin.w, w.Count)
	cmd := exec.Command(w.Command[0], w.Command[1:]...)
	cmd.Env = append(os.Environ(), "SHUFFLED_INDEX="+strconv.Itoa(w.index))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin.r, stdout.w, stderr.w
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that its children can be ended with it
	if err := cmd.Start(); err != nil {
		closePipes(pipes)
		return err
	}
	w.guard.setGroup(w.index, cmd.Process.Pid)
	stdout.w.Close()
	stderr.w.Close()
	w.pid, w.stdin = cmd.Process.Pid, newInlet(stdin)

	var relays sync.WaitGroup
	relays.Go(func() { w.passOn(stdout.r, toStdout, w.signalled.Load) })
	relays.Go(func() { w.passOn(stderr.r, toStderr, nil) })
	go func() {
		if err := w.checkExit(cmd.Wait()); err != nil {
			w.fail(err)
		}
		close(w.exited)
		relays.Wait()
		if syscall.Kill(-w.pid, 0) != nil {
			w.gone.Store(true)
			w.guard.setGroup(w.index, 0)
		}
		close(w.finished)
	}()
	return nil
}

func (w *worker) checkExit(err error) error {
	exit, _ := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil || exit != nil && slices.Contains(w.OKExits, exit.ExitCode()):
		return nil
	case exit != nil && exit.Exited():
		return fmt.Errorf("%s failed: %w; if that is no failure, as when grep finds nothing, pass --ok-exit 0,%d", w, err, exit.ExitCode())
	}
	return fmt.Errorf("%s failed: %w", w, err)
}

func (w *worker) passOn(from *os.File, to outlet, wasCut func() bool) {
	defer from.Close()
	if err := relayLines(to, from, wasCut); err != nil {
		w.fail(fmt.Errorf("cannot pass on the output of %s: %w", w, err))
	}
}

// supervise returns when the worker has succeeded, or has been ended.
func (w *worker) supervise(ctx context.Context) {
	var tasks sync.WaitGroup
	tasks.Go(func() { w.feed(ctx) })
	checked := make(chan struct{})
	tasks.Go(func() {
		defer close(checked)
		select {
		case <-w.finished:
			if w.stdin.hasUnread(ctx) {
				w.fail(w.stoppedReading())
			}
		case <-ctx.Done():
		}
	})
	select {
	case <-checked:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		w.terminate()
	}
	w.guard.setGroup(w.index, 0)
	w.guard.release(w.index)
	w.stdin.w.Close() // only now, or it could take part of its input for all of it
	tasks.Wait()
	w.stdin.release()
}

func (w *worker) feed(ctx context.Context) {
	err := w.Feed(ctx, w.index, w.stdin.w)
	if err == nil {
		w.guard.release(w.index)
		err = w.stdin.end()
	}
	if errors.Is(err, syscall.EPIPE) {
		waitAtMost(lastWordPatience, w.exited)
		err = w.stoppedReading()
	}
	if err != nil {
		w.fail(err)
	}
}

func (w *worker) stoppedReading() error {
	return fmt.Errorf("%s stopped reading before the end of its input; to drop the rest on purpose, follow it with cat >/dev/null in a shell", w)
}

// terminate ends the worker's process group.
func (w *worker) terminate() {
	w.signalled.Store(true)
	w.signal(syscall.SIGTERM, termPatience)
	w.signal(syscall.SIGKILL, lastWordPatience)
}

func (w *worker) signal(s syscall.Signal, patience time.Duration) {
	if !w.gone.Load() {
		_ = syscall.Kill(-w.pid, s) // it may have just gone
	}
	waitAtMost(patience, w.finished)
}

func waitAtMost(patience time.Duration, done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(patience):
	}
}
