package workers

import (
	"bufio"
	"cmp"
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
	// copyBytes goes to an Output in each write. Large, aligned writes let the system cache a file in large pages.
	copyBytes = 256 << 10
)

// worker is one attempt at one share of the input.
type worker struct {
	*pool
	index, retry int
	ctx          context.Context // ends with this attempt
	cancel       func(error)

	pid       int
	stdin     *inlet
	unguard   func()        // works once, since a later attempt has the same index
	output    Output        // nil if its lines are passed on as they come
	exited    chan struct{} // closed after any failing status has been reported
	finished  chan struct{} // closed when it has exited and its output has ended
	gone      atomic.Bool   // its group was empty by then, so the id may be another's now
	signalled atomic.Bool   // it is being ended
}

func (w *worker) String() string { return fmt.Sprintf("worker %d (%s)", w.index, w.Command[0]) }

// start returns a running worker, which must be finished, or nil if ctx has ended by then.
func (p *pool) start(ctx context.Context, index, retry int) *worker {
	if ctx.Err() != nil {
		return nil
	}
	w := &worker{pool: p, index: index, retry: retry, exited: make(chan struct{}), finished: make(chan struct{})}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	var err error
	if p.Output != nil {
		w.output, err = p.Output(index)
	}
	if err == nil {
		err = w.launch()
	}
	if err != nil {
		p.failAll(fmt.Errorf("cannot start %s: %w", w, err))
		w.close()
		return nil
	}
	return w
}

// finish returns nil once the worker has succeeded and its output is published. Otherwise
// it ends the worker, and returns why.
func (w *worker) finish() error {
	defer w.close()
	w.supervise(w.ctx)
	if err := context.Cause(w.ctx); err != nil || w.output == nil {
		return err
	}
	return w.outputError(w.output.Publish(w.ctx))
}

func (w *worker) close() {
	if w.cancel(nil); w.output != nil {
		w.output.Close()
	}
}

// fail ends this attempt if another may follow, and otherwise all workers. The first cause counts.
func (w *worker) fail(err error) {
	if _, own := errors.AsType[*Failure](err); own && w.retry < w.Retries || w.ctx.Err() != nil {
		w.cancel(err)
	} else {
		w.failAll(err)
	}
}

func (w *worker) launch() error {
	pipes, err := newPipes(3)
	if err != nil {
		return err
	}
	stdin, stdout, stderr := pipes[0], pipes[1], pipes[2]
	if enlarge(stdin.w, w.Jobs); w.output != nil {
		enlarge(stdout.r, w.Jobs)
	}
	w.Guard.hold(w.index, stdin.w)
	cmd := exec.Command(w.Command[0], w.Command[1:]...)
	cmd.Env = append(os.Environ(), "SHUFFLED_INDEX="+strconv.Itoa(w.index))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin.r, stdout.w, stderr.w
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that its children can be ended with it
	if err := cmd.Start(); err != nil {
		w.Guard.release(w.index)
		closePipes(pipes)
		return err
	}
	w.Guard.setGroup(w.index, cmd.Process.Pid)
	w.unguard = sync.OnceFunc(func() { w.Guard.setGroup(w.index, 0) })
	stdout.w.Close()
	stderr.w.Close()
	w.pid, w.stdin = cmd.Process.Pid, newInlet(stdin)

	var relays sync.WaitGroup
	relays.Go(func() { w.drain(stdout.r, w.takeStdout) })
	relays.Go(func() { w.drain(stderr.r, func(from io.Reader) error { return relayLines(w.stderr, from, nil) }) })
	go func() {
		if err := w.checkExit(cmd.Wait()); err != nil {
			w.fail(err)
		}
		close(w.exited)
		relays.Wait()
		if syscall.Kill(-w.pid, 0) != nil {
			w.gone.Store(true)
			w.unguard()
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
		return &Failure{fmt.Sprint(w, " failed: ", err), fmt.Sprint("if that is no failure, as when grep finds nothing, pass --ok-exit 0,", exit.ExitCode())}
	}
	return &Failure{What: fmt.Sprint(w, " failed: ", err)}
}

func (w *worker) drain(from *os.File, take func(io.Reader) error) {
	defer from.Close()
	if err := take(from); err != nil {
		w.fail(w.outputError(err))
	}
}

func (w *worker) takeStdout(from io.Reader) error {
	if w.output == nil {
		return relayLines(w.stdout, from, w.signalled.Load)
	}
	// The worker could be given the file itself, but might then overlook a full disk.
	to := bufio.NewWriterSize(w.output, copyBytes)
	_, err := to.ReadFrom(from)
	return cmp.Or(err, to.Flush())
}

func (w *worker) outputError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot pass on the output of %s: %w", w, err)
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
	w.unguard()
	w.Guard.release(w.index)
	w.stdin.w.Close() // only now, or it could take part of its input for all of it
	tasks.Wait()
	w.stdin.release()
}

func (w *worker) feed(ctx context.Context) {
	err := w.Feed(ctx, w.index, w.stdin.w)
	if err == nil {
		w.Guard.release(w.index)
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
	return &Failure{fmt.Sprint(w, " stopped reading before the end of its input"), "to drop the rest on purpose, follow it with cat >/dev/null in a shell"}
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
