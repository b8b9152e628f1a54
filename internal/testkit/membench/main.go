// Membench presses a real daemon's memory in several ways, one fresh daemon for each. It
// reports whether the work survived, and the daemon's peak resident memory against --memory.
// It exits 0 only if all work survived within the budget. It needs Linux.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/shuffled-dev/shuffled/internal/testkit/process"
)

// scenarioPatience bounds one scenario. Only a hang uses it up.
const scenarioPatience = time.Minute

type options struct {
	Binary string   `default:"bin/shuffled" help:"The shuffled program to measure."`
	Only   []string `enum:"${scenarios}" placeholder:"NAME" help:"Run only these of: ${scenarios}."`
}

func main() {
	var o options
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	parser := kong.Parse(&o, kong.Name("membench"), kong.Vars{"scenarios": strings.Join(names, ",")},
		kong.Description("Press a daemon's memory, and compare its peak with --memory."))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	parser.FatalIfErrorf(measureAll(ctx, o, os.Stdout))
}

func measureAll(ctx context.Context, o options, out io.Writer) error {
	const row = "%-12s %9s %9s  %s\n"
	fmt.Fprintf(out, row, "scenario", "--memory", "peak RSS", "outcome")
	var failed []string
	for _, s := range scenarios {
		if len(o.Only) > 0 && !slices.Contains(o.Only, s.name) {
			continue
		}
		peakBytes, problems, err := measure(ctx, o.Binary, s)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		outcome := "ok: " + s.promise
		if len(problems) > 0 {
			outcome, failed = "FAILED: "+strings.Join(problems, "; "), append(failed, s.name)
		}
		fmt.Fprintf(out, row, s.name, mebibytes(s.memoryBytes), mebibytes(peakBytes), outcome)
	}
	if len(failed) > 0 {
		return fmt.Errorf("failed: %s", strings.Join(failed, ", "))
	}
	return nil
}

// measure runs one scenario. An error is the benchmark's own, and no verdict on the daemon.
func measure(ctx context.Context, binary string, s scenario) (peakBytes int, problems []string, err error) {
	started, err := process.StartDaemon(ctx, binary, "--memory", fmt.Sprint(s.memoryBytes>>20, "MiB"), "--loops", "1")
	if err != nil {
		return 0, nil, err
	}
	defer started.Close()
	d := &daemon{Daemon: started, binary: binary, lifetime: ctx}
	if err := d.notePeak(); err != nil {
		return 0, nil, err
	}
	limited, cancel := context.WithTimeout(ctx, scenarioPatience)
	defer cancel()
	if err := s.run(limited, d); err != nil {
		problems = append(problems, err.Error())
	}
	if d.Exited() {
		problems = append(problems, fmt.Sprint("the daemon exited: ", d.Process))
	} else if err := d.notePeak(); err != nil {
		return 0, nil, err
	}
	if d.peakBytes > s.memoryBytes {
		problems = append(problems, fmt.Sprintf("the peak is %.1f times the budget", float64(d.peakBytes)/float64(s.memoryBytes)))
	}
	return d.peakBytes, problems, ctx.Err()
}

func mebibytes(bytes int) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }
