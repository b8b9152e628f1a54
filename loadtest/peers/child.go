package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

// groupCommand returns a command that runs in its own process group, all of
// which is killed when ctx ends.
func groupCommand(ctx context.Context, argv []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.Stderr = harness.Environ(), os.Stderr
	cmd.SysProcAttr = harness.ChildAttr()
	cmd.SysProcAttr.Setpgid = true
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// A child runs one contender on one workload. Between measurements it uses no
// CPU: its process has exited or, if resident, is suspended.
type child struct {
	argv     []string
	resident bool

	cmd      *exec.Cmd // nil when there is no process
	requests io.Writer
	output   io.Reader
	results  *json.Decoder // of output
}

// measure takes one measurement, and fails if any record went astray. If ctx
// ends first, it kills the process. The caller must close c in the end.
func (c *child) measure(ctx context.Context) (harness.Result, error) {
	var result harness.Result
	if c.cmd == nil {
		if err := c.start(); err != nil {
			return result, err
		}
	}
	kill := c.cmd.Cancel
	defer context.AfterFunc(ctx, func() { _ = kill() })()

	err := errors.Join(c.resume(), c.read(&result))
	if err == nil {
		err = c.rest()
	}
	if ctx.Err() != nil {
		return result, context.Cause(ctx)
	}
	return result, err
}

func (c *child) start() error {
	cmd := groupCommand(context.Background(), c.argv)
	requests, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	results, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	c.cmd, c.requests, c.output, c.results = cmd, requests, results, json.NewDecoder(results)
	return nil
}

// resume asks a resident process for its next measurement.
func (c *child) resume() error {
	if !c.resident {
		return nil
	}
	_, err := io.WriteString(c.requests, "\n")
	return errors.Join(err, c.cmd.Process.Signal(syscall.SIGCONT))
}

func (c *child) read(result *harness.Result) error {
	if err := c.results.Decode(result); err != nil {
		return fmt.Errorf("no result: %w", err)
	}
	return result.Check()
}

// rest suspends a resident process and waits for any other to exit.
func (c *child) rest() error {
	if c.resident {
		return c.cmd.Process.Signal(syscall.SIGSTOP)
	}
	err := c.cmd.Wait()
	c.cmd = nil
	return err
}

// close kills the process and its own children, if it is still there.
func (c *child) close() {
	if c.cmd != nil {
		// These report only that the process was killed or had already ended.
		_ = c.cmd.Cancel()
		_ = c.cmd.Wait()
		c.cmd = nil
	}
}
