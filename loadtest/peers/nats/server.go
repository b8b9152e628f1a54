package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

type server struct {
	cmd *exec.Cmd
	url string
}

// startServer runs nats-server on a port of the kernel's choice, and returns
// once it listens.
func startServer(ctx context.Context, path string) (*server, error) {
	cmd := exec.CommandContext(ctx, path, "--addr", "127.0.0.1", "--port", "-1")
	cmd.Env = append(os.Environ(), "GOGC=400")
	cmd.SysProcAttr = harness.ChildAttr()
	log, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(log)
	var last string
	for lines.Scan() {
		last = lines.Text()
		if _, addr, ok := strings.Cut(last, "Listening for client connections on "); ok {
			go forwardWarnings(lines)
			return &server{cmd: cmd, url: "nats://" + addr}, nil
		}
	}
	return nil, fmt.Errorf("nats-server ended before it listened (%w): %s", cmd.Wait(), last)
}

func forwardWarnings(lines *bufio.Scanner) {
	for lines.Scan() {
		if !strings.Contains(lines.Text(), "[INF]") {
			fmt.Fprintln(os.Stderr, lines.Text())
		}
	}
}

// stop kills the server and returns what it used in its whole life.
func (s *server) stop() (cpuSec float64, peakRSSBytes int64) {
	// These report only that the server was killed or had already ended.
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait()
	state := s.cmd.ProcessState
	return (state.UserTime() + state.SystemTime()).Seconds(),
		state.SysUsage().(*syscall.Rusage).Maxrss * harness.MaxrssUnitBytes
}
