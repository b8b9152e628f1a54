package main

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/loadtest/internal/ledger"
)

// recordsPerPause is how many records a slow consumer handles for each --slow-pause.
const recordsPerPause = 100

// consumer reads one channel into its account.
type consumer struct {
	load    *load
	name    string
	config  client.ConsumerConfig
	client  *client.Consumer
	account *ledger.Account

	slow   bool
	owed   time.Duration // of pauses; negative after oversleeping
	freeze time.Duration // still to come
}

func (c *consumer) run(ctx context.Context) error {
	for {
		batch, err := c.client.NextBatch(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		c.account.Check(batch)
		if c.slow || c.freeze > 0 {
			if err := c.dawdle(ctx, len(batch)); err != nil {
				return err
			}
		}
	}
}

// dawdle takes the time that the flags ask for, after a batch of n records.
func (c *consumer) dawdle(ctx context.Context, n int) error {
	o, now := c.load.o, time.Now()
	if c.slow {
		c.owed += o.SlowPause * time.Duration(n) / recordsPerPause
	}
	if c.freeze > 0 && now.Sub(c.load.start) >= o.FreezeAfter {
		c.owed, c.freeze = c.owed+c.freeze, 0
	}
	if c.owed <= 0 || c.slow && c.owed < o.SlowPause {
		return nil
	}
	err := sleep(ctx, c.owed)
	c.owed -= time.Since(now)
	return err
}
