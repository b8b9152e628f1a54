package main

import (
	"context"
	"fmt"
	"log"
	"runtime"
	"time"

	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

// overrunLimit is how much longer than its load a measurement may take.
const overrunLimit = 90 * time.Second

// A workload is what every contender runs in one round.
type workload struct {
	Size int `json:"size"`
	// Rate is in records/s from all producers together; 0 is unpaced.
	Rate int `json:"rate"`
}

func (w workload) paced() bool { return w.Rate > 0 }

func (w workload) String() string {
	if w.paced() {
		return fmt.Sprintf("%d B at %d records/s", w.Size, w.Rate)
	}
	return fmt.Sprintf("%d B", w.Size)
}

// A bench runs the comparison, with its binaries and scratch files in dir.
type bench struct {
	*options
	dir string
}

// compare runs every round. On an error, the report has the finished ones.
func (b *bench) compare(ctx context.Context) (report, error) {
	rep := report{
		Platform:       runtime.GOOS + "/" + runtime.GOARCH,
		CPUs:           runtime.NumCPU(),
		PrivateNetwork: b.PrivateNetwork,
		Runs:           b.Runs,
		DurationSec:    b.Duration.Seconds(),
	}
	for _, w := range b.workloads() {
		entries, err := b.takeTurns(ctx, w, b.field(w))
		if err != nil {
			return rep, err
		}
		rep.Rounds = append(rep.Rounds, newRound(w, entries))
	}
	return rep, nil
}

// takeTurns measures the contenders round-robin, so that a slow spell of the
// machine falls on all of them.
func (b *bench) takeTurns(ctx context.Context, w workload, field []contender) ([]entry, error) {
	entries := make([]entry, len(field))
	children := make([]child, len(field))
	for i, c := range field {
		entries[i].Contender = c.name
		children[i] = child{argv: b.onNetwork(append(c.program.command(b, w), c.flags...)...), resident: c.resident}
		defer children[i].close()
	}
	log.Printf("%v: starting", w)
	for run := 1; run <= b.Runs; run++ {
		for i, c := range field {
			turn := fmt.Sprintf("%v, run %d of %d, %s", w, run, b.Runs, c.name)
			result, stolen, err := leastDisturbed(readProcessorTime, func() (harness.Result, error) { return b.measure(ctx, &children[i]) })
			if err != nil {
				return nil, fmt.Errorf("%s: %w", turn, err)
			}
			for _, m := range w.metrics() {
				turn += fmt.Sprintf(": %s %s", figure(m.of(result)/m.scale), m.unit)
			}
			if stolen > maxStolen {
				turn += fmt.Sprintf(" (the host took %.0f%% of the processors)", 100*stolen)
			}
			log.Print(turn)
			entries[i].Runs = append(entries[i].Runs, result)
		}
	}
	return entries, nil
}

func (b *bench) measure(ctx context.Context, c *child) (harness.Result, error) {
	limit := b.JITWarmup + b.Warmup + b.Duration + overrunLimit
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no result within %v", limit))
	defer cancel()
	return c.measure(ctx)
}
