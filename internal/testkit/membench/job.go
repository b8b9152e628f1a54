package main

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/internal/testkit/process"
	"github.com/shuffled-dev/shuffled/selector"
)

const (
	// grace is short, so that a client which the daemon keeps turning away soon fails.
	grace       = 6 * time.Second
	recordBytes = 1 << 10
)

// job streams records that do not compress, and checks that all arrive in order.
type job struct {
	addr, exchange       string
	producers, consumers int
	options              client.Options

	// pause is how long consumers take over a record, until the producers stop.
	pause time.Duration
	// flood, if set, holds each producer after its first record until it is closed.
	flood <-chan struct{}
	// beforeLast, if set, runs before the last consumer starts.
	beforeLast func(context.Context) error

	stopped        atomic.Bool // set to end the input
	sent, received atomic.Int64
}

// run returns nil when the input has ended and all of it has arrived.
func (j *job) run(ctx context.Context) error {
	j.options.Grace = grace
	clients, ctx := errgroup.WithContext(ctx)
	for index := range j.producers {
		clients.Go(func() error { return j.produce(ctx, index) })
	}
	for index := range j.consumers {
		clients.Go(func() error {
			if index == j.consumers-1 && j.beforeLast != nil {
				if err := j.beforeLast(ctx); err != nil {
					return err
				}
			}
			return j.consume(ctx, index)
		})
	}
	if err := clients.Wait(); err != nil {
		return err
	}
	if sent, received := j.sent.Load(), j.received.Load(); sent != received {
		return fmt.Errorf("%d of %d records arrived", received, sent)
	}
	return nil
}

// runFor ends the input after a time.
func (j *job) runFor(ctx context.Context, input time.Duration) error {
	defer time.AfterFunc(input, func() { j.stopped.Store(true) }).Stop()
	return j.run(ctx)
}

func (j *job) produce(ctx context.Context, index int) error {
	p, err := client.NewProducer(client.ProducerConfig{
		Addr: j.addr, Exchange: j.exchange, Index: index, Producers: j.producers, Consumers: j.consumers,
		Partitioner: selector.Rebalance, Options: j.options,
	})
	if err != nil {
		return err
	}
	defer p.Abort(nil)
	value := make([]byte, recordBytes)
	for number := uint64(1); number == 1 || !j.stopped.Load(); number++ {
		rand.Read(value)
		binary.BigEndian.PutUint64(value, number)
		if err := p.Send(ctx, nil, value); err != nil {
			return err
		}
		j.sent.Add(1)
		if number == 1 && j.flood != nil {
			select {
			case <-j.flood:
			case <-ctx.Done():
			}
		}
	}
	return p.Close(ctx)
}

func (j *job) consume(ctx context.Context, index int) error {
	c, err := client.NewConsumer(client.ConsumerConfig{Addrs: []string{j.addr}, Exchange: j.exchange, Index: index, Options: j.options})
	if err != nil {
		return err
	}
	defer c.Close()
	last := make([]uint64, j.producers)
	for {
		r, err := c.Next(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if len(r.Value) != recordBytes || binary.BigEndian.Uint64(r.Value) <= last[r.Producer] {
			return fmt.Errorf("consumer %d got a record that is damaged, repeated or out of order", index)
		}
		last[r.Producer] = binary.BigEndian.Uint64(r.Value)
		j.received.Add(1)
		if j.pause > 0 && !j.stopped.Load() {
			process.Sleep(ctx, j.pause)
		}
	}
}
