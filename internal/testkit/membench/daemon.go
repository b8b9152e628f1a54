package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/shuffled-dev/shuffled/internal/testkit/process"
)

// daemon keeps the highest peak of a process and those that replace it.
type daemon struct {
	*process.Daemon
	binary    string
	lifetime  context.Context // of its processes, which outlast the scenario
	peakBytes int
}

// notePeak reads the kernel's high-water mark, which misses no spike. A child's rusage
// would not do, since it starts from its parent's.
func (d *daemon) notePeak() error {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.Pid()))
	if err != nil {
		return fmt.Errorf("reading the daemon's peak memory, which needs Linux: %w", err)
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return fmt.Errorf("reading the daemon's VmHWM: %w", err)
	}
	d.peakBytes = max(d.peakBytes, kib<<10)
	return nil
}

func (d *daemon) killAndRestart() error {
	if err := d.notePeak(); err != nil {
		return err
	}
	return d.Restart(d.lifetime, d.binary, 0)
}

// status is the part of /status that scenarios look at.
type status struct {
	Connections int `json:"connections"`
	Pool        struct {
		FreeBytes int `json:"free_bytes"`
	} `json:"pool"`
}

// awaitStatus returns the first status that is wanted or, with false, the last within the grace.
func (d *daemon) awaitStatus(ctx context.Context, wanted func(status) bool) (s status, ok bool) {
	ok = process.Until(ctx, grace, func() bool {
		_, body, err := d.Get(ctx, "/status")
		return err == nil && json.Unmarshal(body, &s) == nil && wanted(s)
	})
	return s, ok
}
