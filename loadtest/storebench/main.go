// Storebench holds stored exchanges against a plain file and against the shuffle in memory, in
// turn, and then runs one that is larger than the machine's memory. It prints the figures of
// docs/performance.md, and exits 0 only if each is within its limit. It needs Linux.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/shuffled-dev/shuffled/loadtest/internal/report"
)

const memoryBytes = 128 << 20

type options struct {
	Binary     string  `default:"bin/loadtest" help:"The load tool."`
	Dir        string  `default:"." type:"existingdir" help:"A directory on the disk to measure. Nothing is left in it."`
	Runs       int     `default:"3" help:"Runs of each kind at the small size."`
	SmallGB    float64 `default:"4" name:"small-gb" help:"The size at which the rates are compared."`
	LargeGB    float64 `default:"30" name:"large-gb" help:"The size of the one large run, or 0 for none."`
	Partitions int     `default:"1000" help:"The exchange's consumers."`
	Size       int     `default:"100" help:"Bytes in a record."`
}

func main() {
	var o options
	parser := kong.Parse(&o, kong.Name("storebench"), kong.Description("Compare stored exchanges with a plain file and with the shuffle in memory."))
	if o.Runs < 1 || o.Size < 1 || o.SmallGB*1e9 < float64(o.Size) || o.LargeGB < 0 {
		parser.Fatalf("--runs, --size and --small-gb must be above 0, and --large-gb not below it")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	f, err := o.measure(ctx, os.Stderr)
	parser.FatalIfErrorf(err)
	parser.FatalIfErrorf(f.write(os.Stdout))
}

func (o options) measure(ctx context.Context, progress io.Writer) (f figures, err error) {
	for run := range o.Runs {
		fmt.Fprintf(progress, "run %d of %d at %v GB\n", run+1, o.Runs, o.SmallGB)
		write, read, err := plainFile(ctx, o.Dir, int64(o.SmallGB*1e9))
		if err != nil {
			return f, err
		}
		f.file.add(write, read)
		r, err := o.load(ctx, o.SmallGB) // with the default memory, which is what 1,000 consumers at once need
		if err != nil {
			return f, err
		}
		f.memory.add(r.BytesPerSec, r.BytesPerSec)
		if err := o.store(ctx, o.SmallGB, &f.small, &f); err != nil {
			return f, err
		}
	}
	if o.LargeGB > 0 {
		fmt.Fprintf(progress, "one run at %v GB\n", o.LargeGB)
		err = o.store(ctx, o.LargeGB, &f.large, &f)
	}
	return f, err
}

func (o options) store(ctx context.Context, gb float64, into *rates, f *figures) error {
	r, err := o.load(ctx, gb, "--store", "--cold", "--data-dir", o.Dir, "--memory", strconv.Itoa(memoryBytes))
	if err != nil {
		return err
	}
	into.add(r.Stored.WriteBytesPerSec, r.Stored.ReadBytesPerSec)
	f.peakRSSBytes, f.peakOpenFiles = max(f.peakRSSBytes, *r.DaemonPeakRSSBytes), max(f.peakOpenFiles, *r.Stored.DaemonPeakOpenFiles)
	return nil
}

// load runs the load tool, which fails unless its ledger is clean.
func (o options) load(ctx context.Context, gb float64, flags ...string) (r report.Result, err error) {
	cmd := exec.CommandContext(ctx, o.Binary, append(flags, "--json",
		"--records", strconv.Itoa(int(gb*1e9)/o.Size), "--size", strconv.Itoa(o.Size), "--consumers", strconv.Itoa(o.Partitions))...)
	cmd.Stderr, cmd.Cancel = os.Stderr, func() error { return cmd.Process.Signal(os.Interrupt) } // so that it removes its files
	out, err := cmd.Output()
	if err != nil {
		return r, fmt.Errorf("%v: %w", cmd, err)
	}
	return r, json.Unmarshal(out, &r)
}
