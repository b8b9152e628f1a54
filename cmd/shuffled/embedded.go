package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/server"
)

// embedded is the exchange within run: a daemon and its one producer.
type embedded struct {
	config   client.ProducerConfig
	dir      string
	daemon   *server.Server
	producer *client.Producer
}

// startEmbedded keeps its files in dir, and admits so many consumers at once.
func startEmbedded(config client.ProducerConfig, dir string, jobs int) (_ *embedded, err error) {
	// No link within one process is ever lost, so a pause such as Ctrl-Z must not look like it.
	config.Run, config.Timeout, config.Grace = "embedded", rules.MaxTimeout, rules.MaxGrace
	config.Addr, config.Exchange = "unix:"+filepath.Join(dir, "s"), "run"
	if _, _, err := stream.SplitAddr(config.Addr); err != nil {
		return nil, fmt.Errorf("%w, by setting TMPDIR", err)
	}
	config.NoSharedMemory = config.NoSharedMemory || config.Store // each reader would set it up for nothing
	e := &embedded{config: config, dir: dir}
	if e.producer, err = client.NewProducer(config); err != nil { // checks the numbers that size the daemon
		return nil, usageError(err)
	}
	if err = checkOpenFiles(jobs, config.Store); err == nil {
		if e.daemon, err = server.Start(e.daemonConfig(jobs)); err == nil {
			return e, nil
		}
		err = fmt.Errorf("cannot start the embedded daemon, which is sized by --consumers and --max-record: %w", err)
	}
	e.producer.Abort(nil)
	return nil, err
}

// daemonConfig admits the exchange, with room to lend it more. Only the memory that is used
// becomes resident.
func (e *embedded) daemonConfig(jobs int) server.Config {
	const (
		baseBytes, consumerBytes    = 48 << 20, 128 << 10
		readerBytes, partitionBytes = 512 << 10, 256
		forGood                     = 100 * 365 * 24 * time.Hour
	)
	c := server.Config{Listen: []string{e.config.Addr}, Loops: 1, HandshakeTimeout: e.config.Timeout, MemoryBytes: baseBytes + 3*e.config.MaxRecordBytes}
	if !e.config.Store {
		c.MaxConnections = jobs + 1
		c.MemoryBytes += jobs * consumerBytes
		return c
	}
	c.DataDir, c.NoSync, c.Keep = filepath.Join(e.dir, "partitions"), true, forGood
	c.MaxConnections = 4*jobs + 4 // some are on their way out
	c.MemoryBytes += jobs*readerBytes + e.config.Consumers*partitionBytes
	return c
}

// checkOpenFiles refuses more workers at once than there are descriptors for. A consumer that
// could not connect for lack of one would go on trying.
func checkOpenFiles(jobs int, stored bool) error {
	const base = 32
	perWorker, fix := 9, "use fewer --consumers, run fewer at once with --jobs" // pipes, sockets, the process and files for output
	if stored {
		perWorker, fix = 12, "run fewer at once with --jobs"
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	if needed := uint64(base + perWorker*jobs); needed > limit.Cur {
		return fmt.Errorf("%d workers need up to %d open files, limit %d: %s, or raise ulimit -n", jobs, needed, limit.Cur, fix)
	}
	return nil
}

// produce sends all the input.
func (e *embedded) produce(ctx context.Context, source *source) error {
	err := source.sendAll(ctx, e.producer)
	if errors.Is(err, client.ErrDiskFull) { // the daemon's advice is about flags of serve
		read, _ := source.progress()
		return fmt.Errorf("%s has no room for the partitions, after %s of input; free some space, or point TMPDIR at a directory with room for all the input, uncompressed",
			filepath.Dir(e.dir), humanize.IBytes(uint64(read)))
	}
	return err
}

// feed writes one partition, after any CSV header.
func (e *embedded) feed(ctx context.Context, screen *console, index int, to io.Writer) error {
	consumer, err := client.NewConsumer(client.ConsumerConfig{
		Addrs: []string{e.config.Addr}, Exchange: e.config.Exchange, Index: index, ManualConfirm: true, ReadOnly: true, Options: e.config.Options,
	})
	if err != nil {
		return err
	}
	defer consumer.Close()
	p := printer{consumer: consumer, out: to, screen: screen}
	return p.printAll(ctx, true)
}

func (e *embedded) close(reason error) {
	e.producer.Abort(reason)
	e.daemon.Close()
}
