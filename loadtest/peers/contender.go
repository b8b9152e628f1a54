package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

const (
	// subject is the contender that every other is compared with.
	subject = "shuffled"
	// baseline is the load tool of another commit.
	baseline = "tool-baseline"
)

// A contender is a program that prints a [harness.Result] for a workload.
type contender struct {
	name string
	// paced contenders take part in the latency round.
	paced bool
	// A resident contender lives for a whole round and measures once for each
	// newline on its standard input. Any other measures once and exits.
	resident bool
	// An extra contender runs only when it is named.
	extra   bool
	program *program
	flags   []string
}

var contenders = []contender{
	{name: "flink", paced: true, resident: true, program: &flinkHarness},
	{name: "nats", paced: true, program: &natsHarness},
	{name: "nats-batched", program: &natsHarness, flags: []string{"--batched"}},
	{name: "relay", program: &loadTool, flags: []string{"--relay"}},
	{name: subject, paced: true, program: &shuffledHarness},
	{name: "shuffled-send", program: &shuffledHarness, flags: []string{"--calls=send"}},
	{name: "shuffled-batch", program: &shuffledHarness, flags: []string{"--calls=batch"}},
	{name: "shuffled-string", program: &shuffledHarness, flags: []string{"--calls=batch", "--string-keys"}},
	{name: "shuffled-tls", program: &shuffledHarness, flags: []string{"--calls=batch", "--tls"}},
	{name: "shuffled-shm", paced: true, program: &shuffledHarness, flags: []string{"--layout=unix"}},
	{name: "shuffled-shm-batch", program: &shuffledHarness, flags: []string{"--layout=unix", "--calls=batch"}},
	{name: "shuffled-sidecar", program: &shuffledHarness, flags: []string{"--layout=sidecar", "--calls=batch"}},

	{name: "tool", extra: true, program: &loadTool},
	{name: "tool-unix", extra: true, program: &loadTool, flags: []string{"--unix"}},
	{name: "tool-sidecar", extra: true, program: &loadTool, flags: []string{"--sidecar"}},
	{name: "tool-100", extra: true, program: &loadTool, flags: []string{"--consumers=100"}},
	{name: "tool-1000", extra: true, program: &loadTool, flags: []string{"--consumers=1000"}},
	{name: "tool-members-64", extra: true, program: &loadTool, flags: []string{"--members=4", "--consumers=64"}},
	{name: "tool-members-1024", extra: true, program: &loadTool, flags: []string{"--members=4", "--consumers=1024"}},
	{name: "tool-0ms", extra: true, program: &loadTool, flags: []string{"--delay=0s"}},
	{name: "tool-2ms", extra: true, program: &loadTool, flags: []string{"--delay=2ms"}},
	{name: baseline, extra: true, program: &baselineTool},
}

// A program says how to build and run one or more contenders. Both commands
// run in this module's directory.
type program struct {
	build   func(b *bench) []string
	command func(b *bench, w workload) []string
}

func mavenBuild(dir string) func(*bench) []string {
	return func(*bench) []string {
		return []string{"mvn", "--batch-mode", "--quiet", "--file", dir + "/pom.xml", "compile"}
	}
}

var flinkHarness = program{
	build: mavenBuild("flink"),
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
	build: func(b *bench) []string {
		return []string{"go", "build", "-o", b.dir, "./nats", "github.com/nats-io/nats-server/v2"}
	},
	command: harnessCommand("nats", "nats-server"),
}

var shuffledHarness = program{build: shuffledBuild("./shuffled"), command: harnessCommand("harness", "shuffled")}

// shuffledBuild builds a harness, and the daemon in its own module, with the dependencies that it ships with.
func shuffledBuild(harness string) func(*bench) []string {
	return func(b *bench) []string {
		const script = `go build -o "$0/harness" "$1" && CGO_ENABLED=0 go build -C ../.. -o "$0" ./cmd/shuffled`
		return []string{"sh", "-c", script, b.dir, harness}
	}
}

var loadTool = program{
	build: func(b *bench) []string {
		return []string{"go", "build", "-C", "../..", "-o", b.dir, "./loadtest"}
	},
	command: toolCommand("loadtest"),
}

var baselineTool = program{
	build: func(b *bench) []string {
		const script = `mkdir "$0/src" && git -C ../.. archive -o "$0/src.tar" "$1" && tar -xf "$0/src.tar" -C "$0/src" &&
			go build -C "$0/src" -o "$0/baseline" ./loadtest`
		return []string{"sh", "-c", script, b.dir, b.Baseline}
	},
	command: toolCommand("baseline"),
}

func harnessCommand(binary, server string) func(*bench, workload) []string {
	return func(b *bench, w workload) []string {
		return append([]string{
			filepath.Join(b.dir, binary), "--server", filepath.Join(b.dir, server), "--warmup", b.Warmup.String(),
		}, b.loadFlags(w)...)
	}
}

func toolCommand(binary string) func(*bench, workload) []string {
	return func(b *bench, w workload) []string {
		tasks := strconv.Itoa(harness.Tasks)
		return append([]string{
			filepath.Join(b.dir, binary), "--producers", tasks, "--consumers", tasks, "--json",
		}, b.loadFlags(w)...)
	}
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
	built := map[*program]bool{}
	for _, c := range contenders {
		if built[c.program] || !slices.Contains(b.Contenders, c.name) {
			continue
		}
		built[c.program] = true
		if err := b.buildProgram(ctx, c.name, c.program); err != nil {
			return fmt.Errorf("%w (leave it out with --contenders)", err)
		}
	}
	return nil
}

func (b *bench) buildProgram(ctx context.Context, name string, p *program) error {
	log.Print("building ", name)
	cmd := groupCommand(ctx, p.build(b))
	cmd.Stdout = os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("building %s: %w", name, err)
	}
	return nil
}
