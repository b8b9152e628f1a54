// Loadtest drives a shuffled daemon through the public client, checks every record
// against a ledger, and reports throughput and latency. docs/loadtest.md describes it.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/shuffled-dev/shuffled/internal/input"
	"github.com/shuffled-dev/shuffled/loadtest/internal/child"
	"github.com/shuffled-dev/shuffled/loadtest/internal/report"
	"github.com/shuffled-dev/shuffled/loadtest/internal/workload"
)

var errNoResult = errors.New("the run has left no result: it was killed, or is still going")

func main() {
	child.Main()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := command(ctx, os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "loadtest:", err)
		os.Exit(1)
	}
}

// command does all that args ask for. It returns nil only for a clean run.
func command(ctx context.Context, args []string, stdout io.Writer) error {
	started := time.Now()
	o, err := parse(args)
	if o == nil {
		return err
	}
	// An earlier run's page must not pass for this one's, however this one ends.
	fail := func(why error) error { return writeReport(o, &report.Result{Started: started, Error: why.Error()}) }
	var w *workload.Workload
	if err == nil {
		w, err = newWorkload(o)
	}
	if err != nil {
		return errors.Join(err, fail(err))
	}
	if old, err := os.Stat(o.Report); err == nil && old.Mode().IsRegular() {
		if err := fail(errNoResult); err != nil {
			return err
		}
	}
	result, err := measure(ctx, o, w)
	if result == nil {
		return errors.Join(err, fail(err))
	}
	result.Started = started
	if err != nil {
		result.Error = err.Error()
	} else if !result.Clean() {
		err = fmt.Errorf("the ledger is %s", result.Verdict())
	}
	err = errors.Join(err, writeReport(o, result))
	if o.JSON {
		return errors.Join(err, json.NewEncoder(stdout).Encode(result))
	}
	return errors.Join(err, result.WriteSummary(stdout))
}

func writeReport(o *options, result *report.Result) error {
	if o.Report == "" {
		return nil
	}
	return result.WritePage(o.Report, o.settings())
}

func newWorkload(o *options) (*workload.Workload, error) {
	if o.Replay != "" {
		return workload.Replay(input.Config{
			Key: o.Key, KeyType: o.KeyType, DefaultKey: o.DefaultKey, Delimiter: o.Delimiter,
			NoHeader: o.NoHeader, NoQuotes: o.NoQuotes, Quotes: o.Quotes,
			MaxRecordBytes: int(o.MaxRecord), SkipLines: o.SkipLines, Raw: o.Raw,
		}, o.Replay)
	}
	return workload.New(workload.Config{Sizes: o.Size, KeyType: o.KeyType, Zipf: o.Zipf, Varied: o.VerifyAll || o.Compression != "none", Seed: o.Seed})
}

// measure returns a result, perhaps with an error, if the load got as far as starting.
func measure(ctx context.Context, o *options, w *workload.Workload) (*report.Result, error) {
	if o.Relay {
		return runRelay(ctx, o, w)
	}
	if o.Store {
		return runStored(ctx, o, w)
	}
	result, err := runShuffle(ctx, o, w)
	if err != nil || !o.VsRelay {
		return result, err
	}
	plain := *o
	plain.Relay, plain.Addr, plain.Daemons, plain.TLS, plain.CPUProfile = true, nil, 1, false, ""
	relay, err := runRelay(ctx, &plain, w)
	if err != nil {
		return result, fmt.Errorf("relay: %w", err)
	}
	// A broadcast's copies are not the producers' volume.
	result.RelayRecordsPerSec, result.RelayRatio = relay.RecordsPerSec, float64(result.Sent)/result.ElapsedSec/relay.RecordsPerSec
	return result, nil
}
