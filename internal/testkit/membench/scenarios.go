package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/internal/testkit/faultproxy"
	"github.com/shuffled-dev/shuffled/internal/testkit/process"
)

// scenario is work for a fresh daemon. Run's error says how the promise was broken.
type scenario struct {
	name        string
	memoryBytes int
	promise     string
	run         func(context.Context, *daemon) error
}

var scenarios = []scenario{
	{"restart", 64 << 20, "twelve jobs that fitted before a kill finished after it", restart},
	{"late-codec", 64 << 20, "a zstd consumer joined its busy exchange 2 s late", lateCodec},
	{"reconnects", 48 << 20, "a job outlived a consumer that kept reconnecting and never read", reconnects},
	{"aborts", 44 << 20, "aborted producers of an open exchange gave their room back", aborts},
	{"high-index", 256 << 20, "a consumer with index 25000 left nothing claimed", highIndex},
}

// restart kills a daemon whose pool is mostly claimed. Half of the clients come back a
// second before the rest, which gives them time to borrow what is free.
func restart(ctx context.Context, d *daemon) error {
	const count = 12
	flood, jobs, errs := make(chan struct{}), make([]*job, count), make([]error, count)
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	for i := range jobs {
		jobs[i] = &job{addr: d.Proxy.Addr(), exchange: fmt.Sprint("job", i), producers: 1, consumers: 1, pause: 2 * time.Millisecond, flood: flood}
		running.Go(func() { errs[i] = jobs[i].run(ctx) })
	}
	if !process.Until(ctx, grace, func() bool { return !slices.ContainsFunc(jobs, func(j *job) bool { return j.received.Load() == 0 }) }) {
		return errors.New("the jobs did not all start, even before the kill")
	}
	close(flood)
	process.Sleep(ctx, time.Second)

	var links atomic.Int64
	d.Proxy.OnLink(func(l *faultproxy.Link) {
		if n := links.Add(1); n > count && n <= 2*count {
			l.Stall()
			time.AfterFunc(time.Second, l.Resume)
		}
	})
	if err := d.killAndRestart(); err != nil {
		return err
	}
	process.Sleep(ctx, grace+2*time.Second)
	for _, j := range jobs {
		j.stopped.Store(true)
	}
	running.Wait()
	if failures := slices.DeleteFunc(errs, func(err error) bool { return err == nil }); len(failures) > 0 {
		return fmt.Errorf("%d of %d jobs failed, the first with: %w", len(failures), count, failures[0])
	}
	return nil
}

// lateCodec runs a job whose codecs nearly fill the pool. Its producers start to flood
// when all but one of its consumers have connected.
func lateCodec(ctx context.Context, d *daemon) error {
	flood := make(chan struct{})
	j := &job{addr: d.Direct, exchange: "late", producers: 4, consumers: 19, flood: flood, options: client.Options{Compression: client.CompressionZstd}}
	j.beforeLast = func(ctx context.Context) error {
		if _, ok := d.awaitStatus(ctx, func(s status) bool { return s.Connections == j.producers+j.consumers-1 }); !ok {
			return errors.New("the other clients did not all connect")
		}
		close(flood)
		process.Sleep(ctx, 2*time.Second)
		return nil
	}
	return j.runFor(ctx, 4*time.Second)
}

// reconnects gives a backlog to a consumer that never reads, and then replaces it.
func reconnects(ctx context.Context, d *daemon) error {
	j := &job{addr: d.Direct, exchange: "backlog", producers: 1, consumers: 1, options: client.Options{BufferBytes: 16 << 20}}
	j.beforeLast = func(ctx context.Context) error {
		process.Sleep(ctx, 500*time.Millisecond) // for the backlog to build up
		return reconnectDeaf(ctx, j.addr, j.exchange)
	}
	return j.runFor(ctx, time.Second)
}

// aborts has producers leave one byte each for an absent consumer. Their claims together
// are more than the pool. Then another job must fit.
func aborts(ctx context.Context, d *daemon) error {
	const count = 120
	options := client.Options{Grace: time.Hour} // so that nothing comes back by expiring
	present, err := client.NewConsumer(client.ConsumerConfig{Addrs: []string{d.Direct}, Exchange: "open", Options: options})
	if err != nil {
		return err
	}
	defer present.Close()
	visit := func() error {
		p, err := client.NewProducer(client.ProducerConfig{
			Addr: d.Direct, Exchange: "open", Open: true, Consumers: 2, Options: options,
			PartitionFunc: func(key []byte, _ int) int { return int(key[0]) },
		})
		if err != nil {
			return err
		}
		defer p.Abort(nil)
		// When the second record arrives, the daemon holds the first.
		ctx, cancel := context.WithTimeout(ctx, grace)
		defer cancel()
		if _, err = p.SendBatch(ctx, []client.Record{{Key: []byte{1}}, {Key: []byte{0}}}); err == nil {
			_, err = present.Next(ctx)
		}
		return cmp.Or(p.Err(), err)
	}
	var refused error
	visits := 0
	for ; visits < count; visits++ {
		if refused = visit(); refused != nil {
			break
		}
	}
	other := &job{addr: d.Direct, exchange: "other", producers: 1, consumers: 1}
	if err := other.runFor(ctx, 500*time.Millisecond); err != nil {
		return fmt.Errorf("after %d producers had left, another job failed: %w", visits, err)
	}
	if refused != nil {
		return fmt.Errorf("after %d producers had left, the next failed: %w", visits, refused)
	}
	return nil
}

// highIndex has a consumer come and go beside one that waits for the exchange's declaration.
func highIndex(ctx context.Context, d *daemon) error {
	const slackBytes = 64 << 10
	join := func(index int) (*client.Consumer, error) {
		return client.NewConsumer(client.ConsumerConfig{Addrs: []string{d.Direct}, Exchange: "undeclared", Index: index})
	}
	waiting, err := join(0)
	if err != nil {
		return err
	}
	defer waiting.Close()
	before, ok := d.awaitStatus(ctx, func(s status) bool { return s.Connections == 1 })
	if !ok {
		return errors.New("consumer 0 did not connect")
	}
	visitor, err := join(25000)
	if err != nil {
		return err
	}
	_, ok = d.awaitStatus(ctx, func(s status) bool { return s.Connections == 2 })
	if visitor.Close(); !ok {
		return errors.New("consumer 25000 did not connect")
	}
	after, ok := d.awaitStatus(ctx, func(s status) bool {
		return s.Connections == 1 && before.Pool.FreeBytes-s.Pool.FreeBytes <= slackBytes
	})
	if !ok {
		return fmt.Errorf("%s of the %s that were free are still claimed %v after it left",
			mebibytes(before.Pool.FreeBytes-after.Pool.FreeBytes), mebibytes(before.Pool.FreeBytes), grace)
	}
	return nil
}
