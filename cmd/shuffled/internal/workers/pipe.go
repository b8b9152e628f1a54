package workers

import (
	"context"
	"fmt"
	"os"
)

type pipe struct{ r, w *os.File }

func newPipes(n int) ([]pipe, error) {
	var pipes []pipe
	for range n {
		r, w, err := os.Pipe()
		if err != nil {
			closePipes(pipes)
			return nil, err
		}
		pipes = append(pipes, pipe{r, w})
	}
	return pipes, nil
}

func closePipes(pipes []pipe) {
	for _, p := range pipes {
		p.r.Close()
		p.w.Close()
	}
}

// inlet is a worker's standard input. A write that succeeds has only reached the pipe,
// so it takes a read end to learn whether the worker left something there. But holding
// one hides a worker that closes its own until it exits. Where /proc can supply a read
// end later, the inlet has none until the end of input.
type inlet struct {
	w       *os.File
	held    bool // readEnd was filled from the start
	readEnd chan *os.File
}

// newInlet takes over p, once the worker has its copy of the read end.
func newInlet(p pipe) *inlet {
	in := &inlet{w: p.w, readEnd: make(chan *os.File, 1)}
	if probe, err := in.reopen(); err == nil {
		probe.Close()
		p.r.Close()
	} else {
		in.held = true
		in.readEnd <- p.r
	}
	return in
}

func (in *inlet) reopen() (r *os.File, err error) {
	control(in.w, func(fd uintptr) { r, err = os.Open(fmt.Sprint("/proc/self/fd/", fd)) })
	if r == nil && err == nil {
		err = os.ErrClosed
	}
	return r, err
}

// end gives the worker its end of input.
func (in *inlet) end() error {
	if !in.held {
		r, err := in.reopen()
		if err != nil {
			return err
		}
		in.readEnd <- r
	}
	return in.w.Close()
}

// hasUnread is for a worker that has exited. It waits for a byte or the end of input.
func (in *inlet) hasUnread(ctx context.Context) bool {
	select {
	case r := <-in.readEnd:
		defer r.Close()
		n, _ := r.Read(make([]byte, 1))
		return n > 0
	case <-ctx.Done():
		return false
	}
}

// release closes a read end that hasUnread did not take.
func (in *inlet) release() {
	select {
	case r := <-in.readEnd:
		r.Close()
	default:
	}
}

// control calls f with the descriptor, unless the file is closed. Unlike Fd it leaves the
// file non-blocking, so that closing it ends a write.
func control(file *os.File, f func(fd uintptr)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(f)
	}
}
