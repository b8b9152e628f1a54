// Package process starts real daemons and clients for the checks that treat shuffled as
// a black box, and keeps what they print.
//
// A process is killed when its context ends. A [Process] is safe for concurrent use.
package process

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a program that has been started.
type Process struct {
	// Stdin is its standard input. Writes fail once it has exited.
	Stdin          io.WriteCloser
	Stdout, Stderr Transcript

	cmd    *exec.Cmd
	exited chan struct{}
}

// Transcript is all that a process has written to one stream so far.
type Transcript struct {
	mu    sync.Mutex
	text  strings.Builder
	begun chan struct{}
}

// Begun is closed by the first byte.
func (t *Transcript) Begun() <-chan struct{} { return t.begun }

func (t *Transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text.Len() == 0 && len(p) > 0 {
		close(t.begun)
	}
	return t.text.Write(p)
}

func (t *Transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// Lines returns the whole lines, without a last one that is unfinished.
func (t *Transcript) Lines() []string {
	lines := strings.Split(t.String(), "\n")
	return lines[:len(lines)-1]
}

// Start runs a program. It does not see the SHUFFLED_ settings of this one's environment.
func Start(ctx context.Context, program string, args ...string) (*Process, error) {
	p := &Process{cmd: exec.CommandContext(ctx, program, args...), exited: make(chan struct{})}
	p.cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "SHUFFLED_") })
	p.Stdout.begun, p.Stderr.begun = make(chan struct{}), make(chan struct{})
	p.cmd.Stdout, p.cmd.Stderr = &p.Stdout, &p.Stderr
	p.cmd.WaitDelay = 10 * time.Second // for children that keep its streams open
	var err error
	if p.Stdin, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // ExitCode reads the status
		close(p.exited)
	}()
	return p, nil
}

// Done is closed when the process has exited and its transcripts are complete.
func (p *Process) Done() <-chan struct{} { return p.exited }

// Exited reports whether Done is closed.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// ExitCode waits for the exit. It returns -1 if a signal killed the process.
func (p *Process) ExitCode() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Signal does nothing if the process has exited.
func (p *Process) Signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

// Kill sends SIGKILL and waits for the exit.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Pid is the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// String gives the command line, the state and the end of standard error, for a failure's report.
func (p *Process) String() string {
	const maxLines = 25
	state := "still running"
	if p.Exited() {
		state = p.cmd.ProcessState.String()
	}
	lines := p.Stderr.Lines()
	heading := fmt.Sprintf("%s: %s", strings.Join(p.cmd.Args, " "), state)
	return strings.Join(append([]string{heading}, lines[max(0, len(lines)-maxLines):]...), "\n    | ")
}

// Until polls done, and reports whether it became true within patience and before ctx ended.
func Until(ctx context.Context, patience time.Duration, done func() bool) bool {
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) || !Sleep(ctx, pause) {
			return false
		}
	}
	return true
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
