package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

// subject is the contender that every other is compared with.
const subject = "shuffled"

// A contender is a program that prints a [harness.Result] for a workload.
type contender struct {
	name string
	// paced contenders take part in the latency round.
	paced bool
	// A resident contender lives for a whole round and measures once for each
	// newline on its standard input. Any other measures once and exits.
	resident bool
	program  *program
	flags    []string
}

var contenders = []contender{
	{name: "flink", paced: true, resident: true, program: &flinkHarness},
	{name: "nats", paced: true, program: &natsHarness},
	{name: "nats-batched", program: &natsHarness, flags: []string{"--batched"}},
	{name: "relay", program: &loadTool, flags: []string{"--relay"}},
	{name: subject, paced: true, program: &loadTool},
}

// A program says how to build and run one or more contenders. Both commands
// run in this module's directory.
type program struct {
	build   func(dir string) []string
	command func(b *bench, w workload) []string
}

var flinkHarness = program{
	build: func(string) []string {
		return []string{"mvn", "--batch-mode", "--quiet", "--file", "flink/pom.xml", "compile"}
	},
	command: func(b *bench, w workload) []string {
		return []string{
			"java", "@flink/jvm.options", "-Djava.io.tmpdir=" + b.dir,
			fmt.Sprint("-Dsize=", w.Size),
			fmt.Sprint("-Drate=", w.Rate),
			fmt.Sprint("-Dduration.ns=", b.Duration.Nanoseconds()),
			fmt.Sprint("-Dwarmup.ns=", b.Warmup.Nanoseconds()),
			fmt.Sprint("-Djit-warmup.ns=", b.JITWarmup.Nanoseconds()),
			"-cp", "flink/target/classes:flink/target/dependency/*", "peers.Main",
		}
	},
}

var natsHarness = program{
	build: func(dir string) []string {
		return []string{"go", "build", "-o", dir, "./nats", "github.com/nats-io/nats-server/v2"}
	},
	command: func(b *bench, w workload) []string {
		return append([]string{
			filepath.Join(b.dir, "nats"), "--server", filepath.Join(b.dir, "nats-server"),
			"--warmup", b.Warmup.String(),
		}, b.loadFlags(w)...)
	},
}

var loadTool = program{
	build: func(dir string) []string {
		return []string{"go", "build", "-C", "../..", "-o", dir, "./loadtest"}
	},
	command: func(b *bench, w workload) []string {
		tasks := strconv.Itoa(harness.Tasks)
		return append([]string{
			filepath.Join(b.dir, "loadtest"), "--producers", tasks, "--consumers", tasks, "--json",
		}, b.loadFlags(w)...)
	},
}

func (b *bench) loadFlags(w workload) []string {
	flags := []string{"--size", strconv.Itoa(w.Size), "--duration", b.Duration.String()}
	if w.paced() {
		flags = append(flags, "--rate", strconv.Itoa(w.Rate))
	}
	return flags
}

// build downloads and compiles the programs of the chosen contenders.
func (b *bench) build(ctx context.Context) error {
	if _, err := os.Stat("flink/pom.xml"); err != nil {
		return fmt.Errorf("run this as `go run -C loadtest/peers .` from the repository root: %w", err)
	}
	built := map[*program]bool{}
	for _, c := range contenders {
		if built[c.program] || !slices.Contains(b.Contenders, c.name) {
			continue
		}
		built[c.program] = true
		argv := c.program.build(b.dir)
		log.Print(strings.Join(argv, " "))
		cmd := groupCommand(ctx, argv)
		cmd.Stdout = os.Stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("building %s (leave it out with --contenders): %w", c.name, err)
		}
	}
	return nil
}
