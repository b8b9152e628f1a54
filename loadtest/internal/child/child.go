// Package child runs a daemon, a relay or a proxy in a process of its own, by executing
// the running binary again. The parent writes a Config to the child's standard input, and
// then asks for its Usage as often as it likes. The child exits when that pipe closes,
// so it never outlives its parent.
package child

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/shuffled-dev/shuffled/loadtest/internal/trap"
)

// argument is the one argument that makes the binary a child.
const argument = "--be-child"

// Config says what a child runs.
type Config struct {
	Listen string
	// ForProducers, if set, is a second address of the daemon.
	ForProducers string
	// Relay runs the relay instead of the daemon.
	Relay bool
	// ProxyTo, if set, runs a proxy to that address instead, which adds a round trip of Delay.
	ProxyTo string
	Delay   time.Duration
	// CPUProfile, if set, is the file for a profile, which is complete after Stop.
	CPUProfile string

	MemoryBytes, Loops int
	BufferTimeout      time.Duration
	// Certificate turns TLS on. It holds a certificate and its key, as PEM.
	Certificate []byte
	DataDir     string
	// Traps lets [Process.CheckTrap] stop the daemon at a step of its work there.
	Traps bool
}

// Usage is what a process has used since it started.
type Usage struct {
	CPU          time.Duration
	PeakRSSBytes int64
	// PeakOpenFiles is counted only for a daemon with a DataDir.
	PeakOpenFiles int
}

// question is what the parent asks after the Config.
type question struct{ Orders trap.Orders }

// reply is the child's answer to its Config, and to each later question.
type reply struct {
	Addr  string
	Usage Usage
	Trap  trap.State
	Error string
}

// Process is a running child, for one goroutine at a time. It must be stopped or killed.
type Process struct {
	// Addr is where it listens.
	Addr string
	// Exited is closed when the process has ended, for whatever reason.
	Exited chan struct{}

	cmd     *exec.Cmd
	err     error // set before Exited is closed
	stdin   io.WriteCloser
	stdout  *os.File
	replies *json.Decoder
}

// Start returns a child that is listening. The binary must call [Main] first thing.
func Start(c Config) (*Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	stdout, childStdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &Process{Exited: make(chan struct{}), cmd: exec.Command(self, argument), stdout: stdout, replies: json.NewDecoder(stdout)}
	p.cmd.Stdout, p.cmd.Stderr = childStdout, os.Stderr
	if p.stdin, err = p.cmd.StdinPipe(); err == nil {
		err = p.cmd.Start()
	}
	childStdout.Close()
	if err != nil {
		stdout.Close()
		return nil, err
	}
	go func() {
		p.err = p.cmd.Wait()
		close(p.Exited)
	}()
	r, err := p.ask(c)
	if err != nil {
		p.Kill()
		return nil, err
	}
	p.Addr = r.Addr
	return p, nil
}

// patience is how long a child has to answer, or to stop.
const patience = 20 * time.Second

func (p *Process) ask(q any) (r reply, err error) {
	err = errors.Join(p.stdout.SetReadDeadline(time.Now().Add(patience)), json.NewEncoder(p.stdin).Encode(q))
	if err == nil {
		err = p.replies.Decode(&r)
	}
	if err != nil {
		return r, fmt.Errorf("process %d does not answer: %w", p.cmd.Process.Pid, err)
	}
	if r.Error != "" {
		return r, errors.New(r.Error)
	}
	return r, nil
}

// Usage asks the child what it has used.
func (p *Process) Usage() (Usage, error) {
	r, err := p.ask(question{})
	return r.Usage, err
}

// CheckTrap calls [trap.Trap.Check] in the child.
func (p *Process) CheckTrap(next trap.Orders) (trap.State, error) {
	r, err := p.ask(question{next})
	return r.Trap, err
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended already
	<-p.Exited
	p.stdout.Close()
}

// Stop lets the child shut down, and returns an error unless it does so cleanly.
func (p *Process) Stop() error {
	defer p.Kill()
	p.stdin.Close()
	select {
	case <-p.Exited:
		return p.err
	case <-time.After(patience):
		return fmt.Errorf("process %d did not stop within %v", p.cmd.Process.Pid, patience)
	}
}
