package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/shuffled-dev/shuffled/client"
)

// recordsPerPause is how many records a slow consumer handles for each --slow-pause.
const recordsPerPause = 100

// An account checks what a consumer or a member reads.
type account interface {
	Check([]client.Record)
	Enter(*client.Record)
	Post()
}

// consumer reads one channel into its account, through one incarnation after another.
type consumer struct {
	load     *load
	name     string
	exchange string
	account  account
	present  atomic.Pointer[incarnation]
	// configure adds what makes it a fixed consumer or a member.
	configure func(*client.ConsumerConfig)

	slow   bool
	owed   time.Duration // of pauses; negative after oversleeping
	freeze time.Duration // still to come
	// frozenUntil is set by a fault, as a time after the start.
	frozenUntil atomic.Int64
}

// incarnation is a consumer's client, and the goroutine that reads from it.
type incarnation struct {
	*client.Consumer
	kill      context.CancelFunc
	stopped   chan struct{}
	destroyed atomic.Bool // by a fault
}

// connect makes a new incarnation the present one.
func (c *consumer) connect() (err error) {
	addrs, err := c.load.routes(c.name)
	if err != nil {
		return err
	}
	in := &incarnation{stopped: make(chan struct{})}
	config := client.ConsumerConfig{Addrs: addrs, Exchange: c.exchange, ReadOnly: true, Options: c.load.options}
	c.configure(&config)
	if in.Consumer, err = client.NewConsumer(config); err == nil {
		c.present.Store(in)
	}
	return err
}

// start has the present incarnation read until its end of input, or until it is killed.
func (c *consumer) start(ctx context.Context) {
	in := c.present.Load()
	ctx, in.kill = context.WithCancel(ctx)
	go func() {
		defer close(in.stopped)
		defer in.kill()
		if err := c.read(ctx, in.Consumer); err != nil && !errors.Is(err, context.Canceled) {
			c.load.fail(named(c.name, err))
		}
	}()
}

// attentive reports whether attend must follow each read.
func (c *consumer) attentive() bool { return c.slow || c.freeze > 0 || c.load.chaos != nil }

// attend posts what was read, for the faults that wait for a count of arrivals, and takes
// the time that the flags ask for after n records.
func (c *consumer) attend(ctx context.Context, n int) error {
	c.account.Post()
	o, now := c.load.o, time.Now()
	if c.slow {
		c.owed += o.SlowPause * time.Duration(n) / recordsPerPause
	}
	if c.freeze > 0 && now.Sub(c.load.start) >= o.FreezeAfter {
		c.owed, c.freeze = c.owed+c.freeze, 0
	}
	if frozen := time.Duration(c.frozenUntil.Load()) - now.Sub(c.load.start); frozen > 0 {
		c.owed = frozen
	}
	if c.owed <= 0 || c.slow && c.owed < o.SlowPause {
		return nil
	}
	err := sleep(ctx, c.owed)
	c.owed -= time.Since(now)
	return err
}
