// Command peers builds Flink, NATS, the relay and shuffled, runs the same
// keyed shuffle through each in turn, and reports how they compare.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
)

const (
	minRecordBytes = 16
	maxRecordBytes = 64 << 10
	maxRate        = 1_000_000
	minDuration    = 100 * time.Millisecond
)

type options struct {
	Contenders     []string      `default:"${usual}" enum:"${usual},${extra}" help:"Who runs (default: ${default}). There are also ${extra}."`
	Baseline       string        `placeholder:"COMMIT" help:"The commit whose load tool and daemon tool-baseline runs."`
	Sizes          []int         `default:"16,100,1024" help:"Record sizes in bytes, key included, one throughput round each (default: ${default})."`
	Runs           int           `default:"5" help:"Measurements of each contender in each round."`
	Duration       time.Duration `default:"2s" help:"Length of a measurement."`
	Warmup         time.Duration `default:"500ms" help:"Unmeasured load before each measurement, except the load tool's."`
	JITWarmup      time.Duration `default:"18s" name:"jit-warmup" help:"Unmeasured load on each new JVM, once a round."`
	Throughput     bool          `default:"true" negatable:"" help:"Run the throughput rounds."`
	Latency        bool          `default:"true" negatable:"" help:"Run the paced latency round."`
	Rate           int           `default:"10000" help:"Records/s in the latency round."`
	LatencySize    int           `default:"100" help:"Record size in the latency round."`
	Handover       bool          `help:"Instead, compare with Kafka how long a partition pauses when it moves, under the latency round's load."`
	Joins          int           `default:"3" help:"Joins in each run of --handover, each followed by a clean leave."`
	PrivateNetwork bool          `default:"${linux}" negatable:"" help:"Run each contender in a network namespace with Reno as its congestion control (default on Linux)."`
	JSON           bool          `help:"Print JSON with every run, and move the tables to standard error."`
	Plot           string        `placeholder:"FILE.svg" type:"path" help:"Also write a bar chart."`
}

// Validate is called by kong, before anything is built.
func (o *options) Validate() error {
	for _, size := range append([]int{o.LatencySize}, o.Sizes...) {
		if size < minRecordBytes || size > maxRecordBytes {
			return fmt.Errorf("record size is %d: use %d to %d bytes", size, minRecordBytes, maxRecordBytes)
		}
	}
	switch {
	case o.Runs < 1:
		return fmt.Errorf("--runs is %d: use 1 or more", o.Runs)
	case o.Joins < 1:
		return fmt.Errorf("--joins is %d: use 1 or more", o.Joins)
	case o.Handover && (o.JSON || o.Plot != ""):
		return errors.New("--handover prints only a table: leave out --json and --plot")
	case o.Rate < 1 || o.Rate > maxRate:
		return fmt.Errorf("--rate is %d: use 1 to %d", o.Rate, maxRate)
	case o.Duration < minDuration:
		return fmt.Errorf("--duration is %v: use %v or more", o.Duration, minDuration)
	case o.Warmup < 0:
		return fmt.Errorf("--warmup is %v: use 0s or more", o.Warmup)
	case o.JITWarmup < minDuration:
		return fmt.Errorf("--jit-warmup is %v: use %v or more", o.JITWarmup, minDuration)
	case slices.Contains(o.Contenders, baseline) != (o.Baseline != ""):
		return fmt.Errorf("--baseline and the contender %s need each other", baseline)
	case len(o.workloads()) == 0:
		return errors.New("these flags leave nothing to run: add a contender or a round")
	}
	if _, err := os.Stat(filepath.Dir(o.Plot)); err != nil {
		return fmt.Errorf("--plot needs a directory that exists: %w", err)
	}
	return nil
}

// workloads returns one workload for each round that has a contender.
func (o *options) workloads() []workload {
	var all []workload
	if o.Throughput {
		for _, size := range o.Sizes {
			all = append(all, workload{Size: size})
		}
	}
	if o.Latency {
		all = append(all, workload{Size: o.LatencySize, Rate: o.Rate})
	}
	return slices.DeleteFunc(all, func(w workload) bool { return len(o.field(w)) == 0 })
}

// field returns the chosen contenders that take part in w.
func (o *options) field(w workload) []contender {
	return slices.DeleteFunc(slices.Clone(contenders), func(c contender) bool {
		return !slices.Contains(o.Contenders, c.name) || w.paced() && !c.paced
	})
}

func newParser(opts *options) *kong.Kong {
	names := map[bool][]string{}
	for _, c := range contenders {
		names[c.extra] = append(names[c.extra], c.name)
	}
	vars := kong.Vars{
		"usual": strings.Join(names[false], ","), "extra": strings.Join(names[true], ","),
		"linux": strconv.FormatBool(runtime.GOOS == "linux"),
	}
	return kong.Must(opts, kong.Name("peers"), vars,
		kong.Description("Compare shuffled with Flink, NATS and a plain relay on the same keyed shuffle."))
}

func main() {
	log.SetFlags(log.Ltime)
	var opts options
	parser := newParser(&opts)
	_, err := parser.Parse(os.Args[1:])
	parser.FatalIfErrorf(err)
	parser.FatalIfErrorf(run(&opts))
}

func run(opts *options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if _, err := os.Stat("flink/pom.xml"); err != nil {
		return fmt.Errorf("run this as `go run -C loadtest/peers .` from the repository root: %w", err)
	}
	if err := opts.checkNetwork(ctx); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "shuffled-peers-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := &bench{options: opts, dir: dir}
	if opts.Handover {
		table, err := b.compareHandovers(ctx)
		fmt.Print(table)
		return err
	}
	if err := b.build(ctx); err != nil {
		return err
	}
	// The rounds that finished are reported even if a later one fails.
	rep, err := b.compare(ctx)
	if len(rep.Rounds) == 0 {
		return err
	}
	return errors.Join(err, publish(rep, opts))
}

func publish(rep report, opts *options) error {
	tables := os.Stdout
	if opts.JSON {
		tables = os.Stderr
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(rep); err != nil {
			return err
		}
	}
	if _, err := tables.WriteString(markdown(rep)); err != nil || opts.Plot == "" {
		return err
	}
	svg, err := plot(rep)
	if err != nil {
		return err
	}
	return os.WriteFile(opts.Plot, svg, 0o644)
}
