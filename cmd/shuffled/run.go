package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/cmd/shuffled/internal/output"
	"github.com/shuffled-dev/shuffled/cmd/shuffled/internal/workers"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/server"
)

type runCmd struct {
	NoSharedMemory bool  `help:"Pass records through a socket, instead of sharing memory with the embedded daemon."`
	OKExit         []int `name:"ok-exit" placeholder:"N" help:"Exit statuses of a worker that are a success, such as 0,1 for grep. 0 always is."`

	Source sourceFlags `embed:""`

	command []string // what follows --
}

var errNoCommand = errors.New("run needs a command after --, as in: shuffled run --consumers 4 --key field:1 FILE -- wc -l")

func (*runCmd) Help() string {
	return `It starts C copies of COMMAND, with no shell and with SHUFFLED_INDEX set from 0 to C-1. Each reads its share on standard input, after the header if the input is CSV. Their output is passed on in whole lines. If one fails or stops reading, the others are ended and run fails.

Examples:

  shuffled run -c 4 -k line words.txt -- sort -u
  shuffled run -c 4 -k json:user.id events.jsonl -- wc -l
  shuffled run -c 4 -k csv:customer east.csv west.csv -- \
      sh -c 'cat > part-$SHUFFLED_INDEX.csv'`
}

func (c *runCmd) Validate() error {
	if i := slices.IndexFunc(c.OKExit, func(status int) bool { return status < 0 || status > 255 }); i >= 0 {
		return fmt.Errorf("--ok-exit has %d, and an exit status is from 0 to 255", c.OKExit[i])
	}
	return nil
}

func (c *runCmd) Run(ctx context.Context, screen *console) error {
	config, err := c.Source.declaration()
	if err != nil {
		return err
	}
	if _, err := exec.LookPath(c.command[0]); err != nil {
		return fmt.Errorf("cannot run %q: %w; for shell syntax, write -- sh -c 'COMMAND'", c.command[0], errors.Unwrap(err))
	}
	source := c.Source.open(screen)
	if config.Schema, err = source.header(ctx, nil); err != nil {
		return err
	}
	return c.runEmbedded(ctx, screen, source, config)
}

// runEmbedded starts a daemon and a producer, which last as long as the workers.
func (c *runCmd) runEmbedded(ctx context.Context, screen *console, source *source, config client.ProducerConfig) error {
	dir, err := os.MkdirTemp("", "shuffled-")
	if err != nil {
		return fmt.Errorf("%w; point TMPDIR at a directory that can be written", err)
	}
	defer os.RemoveAll(dir)
	// No link within one process is ever lost, so a pause such as Ctrl-Z must not look like it.
	config.Options = client.Options{Run: "embedded", Timeout: rules.MaxTimeout, Grace: rules.MaxGrace, NoSharedMemory: c.NoSharedMemory}
	config.Addr, config.Exchange = "unix:"+filepath.Join(dir, "s"), "run"
	if _, _, err := stream.SplitAddr(config.Addr); err != nil {
		return fmt.Errorf("%w, by setting TMPDIR", err)
	}
	p, err := client.NewProducer(config) // checks the numbers that size the daemon
	if err != nil {
		return usageError(err)
	}
	defer p.Abort(nil)
	if err := checkOpenFiles(config.Consumers); err != nil {
		return err
	}
	daemon, err := server.Start(embeddedDaemon(config))
	if err != nil {
		return fmt.Errorf("cannot start the embedded daemon, which is sized by --consumers and --max-record: %w", err)
	}
	defer daemon.Close()

	err = c.shuffle(ctx, screen, config, func(ctx context.Context) error { return source.sendAll(ctx, p) })
	p.Abort(err)
	if errors.Is(err, syscall.EPIPE) { // as in run | head
		return exitError{error: err, code: exitSignal + int(syscall.SIGPIPE), quiet: true}
	}
	return err
}

// checkOpenFiles refuses more workers than there are descriptors for. A consumer that
// could not connect for lack of one would go on trying.
func checkOpenFiles(count int) error {
	const base, perWorker = 32, 9 // pipes, sockets, the process and files for long lines
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	if needed := uint64(base + perWorker*count); needed > limit.Cur {
		return fmt.Errorf("%d workers need up to %d open files, limit %d: use fewer --consumers, or raise ulimit -n", count, needed, limit.Cur)
	}
	return nil
}

// embeddedDaemon describes one that admits the exchange, with room to lend it more. Only
// the memory that is used becomes resident.
func embeddedDaemon(exchange client.ProducerConfig) server.Config {
	const baseBytes, consumerBytes = 48 << 20, 128 << 10
	return server.Config{
		Listen: []string{exchange.Addr}, Loops: 1, MaxConnections: exchange.Consumers + 1, HandshakeTimeout: exchange.Timeout,
		MemoryBytes: baseBytes + exchange.Consumers*consumerBytes + 3*exchange.MaxRecordBytes,
	}
}

// shuffle runs produce and the workers, and returns the first failure.
func (c *runCmd) shuffle(ctx context.Context, screen *console, exchange client.ProducerConfig, produce func(context.Context) error) error {
	debug.SetMaxThreads(10000 + exchange.Consumers) // waiting for a process takes a thread
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	produced := inBackground(func() error {
		err := produce(ctx)
		if err != nil {
			fail(err)
		}
		return err
	})
	stdout := output.NewLines(os.Stdout)
	err := workers.Run(ctx, workers.Config{
		Command: c.command, Count: exchange.Consumers, OKExits: c.OKExit,
		Stdout: screen.above(os.Stdout, stdout), Stderr: screen.above(os.Stderr, os.Stderr), Joined: sameFile(os.Stdout, os.Stderr),
		Feed: func(ctx context.Context, index int, stdin io.Writer) error {
			consumer, err := client.NewConsumer(client.ConsumerConfig{
				Addrs: []string{exchange.Addr}, Exchange: exchange.Exchange, Index: index, ManualConfirm: true, ReadOnly: true, Options: exchange.Options,
			})
			if err != nil {
				return err
			}
			defer consumer.Close()
			p := printer{consumer: consumer, out: stdin, screen: screen}
			return p.printAll(ctx, true)
		},
	})
	if err != nil {
		return withTornLine(err, stdout)
	}
	return <-produced
}

func sameFile(a, b *os.File) bool {
	aInfo, aErr := a.Stat()
	bInfo, bErr := b.Stat()
	return aErr == nil && bErr == nil && os.SameFile(aInfo, bInfo)
}
