package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/cmd/shuffled/internal/outfile"
	"github.com/shuffled-dev/shuffled/cmd/shuffled/internal/output"
	"github.com/shuffled-dev/shuffled/cmd/shuffled/internal/workers"
	"github.com/shuffled-dev/shuffled/selector"
)

type runCmd struct {
	Jobs           *int             `short:"j" placeholder:"J" help:"Store the partitions in TMPDIR first, and then run J workers at a time. Default: all at once."`
	Retries        *int             `placeholder:"N" help:"Run a worker that fails again on its partition, up to N times. This too stores the partitions."`
	Output         *outfile.Pattern `short:"o" placeholder:"PATTERN" help:"Write each worker's output to a file, which appears when it has succeeded. {} is the partition's number, as in 'part-{}.csv'."`
	OKExit         []int            `name:"ok-exit" placeholder:"N" help:"Exit statuses of a worker that are a success, such as 0,1 for grep. 0 always is."`
	NoSharedMemory bool             `help:"Pass records through a socket, instead of sharing memory with the embedded daemon."`

	Source sourceFlags `embed:""`

	command []string // what follows --
}

var errNoCommand = errors.New("run needs a command after --, as in: shuffled run --consumers 4 --key field:1 FILE -- wc -l")

func (*runCmd) Help() string {
	return `It starts C copies of COMMAND, with no shell and with SHUFFLED_INDEX set from 0 to C-1. Each reads its share on standard input, after the header if the input is CSV. Their output is passed on in whole lines. If one fails or stops reading, the others are ended and run fails.

With --jobs or --retries, all the input is stored in a temporary directory before any worker starts. A worker's standard output is then passed on only once it has succeeded.

Examples:

  shuffled run -c 4 -k line words.txt -- sort -u
  shuffled run -c 4 -k json:user.id events.jsonl -- wc -l
  shuffled run -c 4 -k csv:customer east.csv west.csv -o 'part-{}.csv' -- cat
  shuffled run -c 256 --jobs 2 --retries 3 -k line huge.txt -- sort -u`
}

func (c *runCmd) Validate() error {
	if i := slices.IndexFunc(c.OKExit, func(status int) bool { return status < 0 || status > 255 }); i >= 0 {
		return fmt.Errorf("--ok-exit has %d, and an exit status is from 0 to 255", c.OKExit[i])
	}
	switch {
	case c.Jobs != nil && *c.Jobs < 1:
		return fmt.Errorf("--jobs is %d, and must be at least 1", *c.Jobs)
	case c.Retries != nil && *c.Retries < 0:
		return fmt.Errorf("--retries is %d, and must be at least 0", *c.Retries)
	case c.Output != nil:
		return c.Output.Validate(c.Source.Consumers)
	}
	return nil
}

func (c *runCmd) stores() bool { return c.Jobs != nil || c.Retries != nil }

func (c *runCmd) jobs() int {
	return min(*cmp.Or(c.Jobs, &c.Source.Consumers), c.Source.Consumers)
}

func (c *runCmd) retries() int { return *cmp.Or(c.Retries, new(0)) }

func (c *runCmd) Run(ctx context.Context, screen *console) error {
	config, err := c.Source.declaration()
	if err != nil {
		return err
	}
	if _, err := exec.LookPath(c.command[0]); err != nil {
		return fmt.Errorf("cannot run %q: %w; for shell syntax, write -- sh -c 'COMMAND'", c.command[0], errors.Unwrap(err))
	}
	config.Store, config.NoSharedMemory = c.stores(), c.NoSharedMemory
	if c.Output != nil && config.Consumers <= selector.MaxKeyGroups { // more are refused later
		if err := c.Output.Check(config.Consumers, c.Source.existingFiles()); err != nil {
			return err
		}
	}
	source := c.Source.open(screen)
	if config.Schema, err = source.header(ctx, nil); err != nil {
		return err
	}
	return c.runEmbedded(ctx, screen, source, config)
}

// runEmbedded starts a daemon and a producer, which last as long as the workers.
func (c *runCmd) runEmbedded(ctx context.Context, screen *console, source *source, config client.ProducerConfig) error {
	guard, err := workers.StartGuard()
	if err != nil {
		return fmt.Errorf("cannot start the process that guards the workers: %w", err)
	}
	defer guard.Close()
	dir, err := os.MkdirTemp("", "shuffled-")
	if err != nil {
		return fmt.Errorf("%w; point TMPDIR at a directory that can be written", err)
	}
	defer guard.Temporary(dir)()
	exchange, err := startEmbedded(config, dir, c.jobs())
	if err != nil {
		return err
	}
	err = c.shuffle(ctx, screen, guard, exchange, source)
	exchange.close(err)
	if errors.Is(err, syscall.EPIPE) { // as in run | head
		return exitError{error: err, code: exitSignal + int(syscall.SIGPIPE), quiet: true}
	}
	return err
}

// shuffle runs the producer and the workers, and returns the first failure.
func (c *runCmd) shuffle(ctx context.Context, screen *console, guard *workers.Guard, exchange *embedded, source *source) error {
	if c.stores() {
		if err := exchange.produce(ctx, source); err != nil {
			return err
		}
		return c.work(ctx, screen, guard, exchange)
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	produced := inBackground(func() error {
		err := exchange.produce(ctx, source)
		if err != nil {
			fail(err)
		}
		return err
	})
	if err := c.work(ctx, screen, guard, exchange); err != nil {
		return err
	}
	return <-produced
}

// work gives each partition to a worker.
func (c *runCmd) work(ctx context.Context, screen *console, guard *workers.Guard, exchange *embedded) error {
	debug.SetMaxThreads(10000 + c.jobs()) // waiting for a process takes a thread
	var done atomic.Int64
	count, stdout := c.Source.Consumers, output.NewLines(os.Stdout)
	config := workers.Config{
		Command: c.command, Count: count, Jobs: c.jobs(), Retries: c.retries(), OKExits: c.OKExit, Guard: guard, Hold: c.stores(),
		Stdout: screen.above(os.Stdout, stdout), Stderr: screen.above(os.Stderr, os.Stderr), Joined: sameFile(os.Stdout, os.Stderr),
		Feed: func(ctx context.Context, index int, stdin io.Writer) error {
			return exchange.feed(ctx, screen, index, stdin)
		},
		Retrying: func(f *workers.Failure, retry int) string {
			return noteLine("%s; retry %d of %d", f.What, retry, c.retries())
		},
		OnSuccess: func() { done.Add(1) },
	}
	if c.Output != nil {
		config.Output = func(index int) (workers.Output, error) {
			draft, err := c.Output.Create(index, guard.Temporary)
			if err != nil {
				return nil, err
			}
			return draft, nil
		}
	}
	if c.stores() {
		defer screen.showPartitions(ctx, done.Load, count)()
	}
	err := withTornLine(workers.Run(ctx, config), stdout)
	if err != nil && c.Output != nil {
		return errors.Join(err, fmt.Errorf("%d of the %d files of --output were written", done.Load(), count))
	}
	return err
}

func sameFile(a, b *os.File) bool {
	aInfo, aErr := a.Stat()
	bInfo, bErr := b.Stat()
	return aErr == nil && bErr == nil && os.SameFile(aInfo, bInfo)
}
