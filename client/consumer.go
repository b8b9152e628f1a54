package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/stream"
)

// ConsumerConfig describes a consumer. Only Exchange is required.
type ConsumerConfig struct {
	// Addrs are the daemons that the exchange's producers use, each host:port or
	// unix:PATH. A host name stands for all its addresses, and is looked up again every
	// few seconds. The default is 127.0.0.1:7337.
	Addrs []string
	// Exchange is the exchange's name.
	Exchange string
	// Index is this consumer's place among the exchange's consumers, from 0. A new
	// consumer takes it over from any earlier one, with all that was not confirmed.
	Index int

	// ManualConfirm leaves confirmation to [Consumer.Confirm]. By default, asking for
	// more confirms what was handed out before.
	ManualConfirm bool
	// OnEvent, if set, is called from within Next, NextBatch and Records, between the
	// records that came before the event and those after. It may call Confirm. If it
	// returns an error, the consumer fails with it.
	OnEvent func(Event) error

	Options
}

// Consumer reads one channel of an exchange. It must be closed. It belongs to one
// goroutine at a time, except for WaitingFor; to interrupt a read, end its context.
type Consumer struct {
	run     session.Delivery // Records and Count are what is left of it
	undone  int              // 1 if the last call handed out one record, and none has followed
	batch   []Record
	onEvent func(Event) error

	m    monitor
	core *session.Consumer
}

// NewConsumer checks c and returns at once. It connects in the background, so a
// daemon's refusal comes from the first read.
func NewConsumer(c ConsumerConfig) (*Consumer, error) {
	now := time.Now()
	hello, err := c.hello(now, c.Exchange, c.Index)
	if err != nil {
		return nil, err
	}
	hello.Consumer, hello.Manual = true, c.ManualConfirm
	if err := rules.CheckHello(hello); err != nil {
		return nil, err
	}
	if len(c.Addrs) == 0 {
		c.Addrs = []string{stream.DefaultAddr}
	}
	for _, addr := range c.Addrs {
		if _, _, err := stream.SplitAddr(addr); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	consumer := &Consumer{onEvent: c.OnEvent}
	m := &consumer.m
	m.init()
	core := session.NewConsumer(now, hello, cmp.Or(c.BufferBytes, defaultBufferBytes), m.notify)
	consumer.core = core
	discover(m, core, c.Addrs, c.Options, hello.Timeout)
	m.workers.Go(func() {
		m.keepTime(func(now time.Time) (time.Duration, bool) { return core.Tick(now), !core.Gone() })
	})
	return consumer, nil
}

// Next returns the next record, waiting for one for as long as ctx allows. When every
// producer has closed and all is read, it returns io.EOF. After ErrConfirmNeeded or
// ctx's error the consumer can go on; any other error is final. A call whose ctx has
// already ended does nothing, and so confirms nothing.
func (c *Consumer) Next(ctx context.Context) (Record, error) {
	if err := ctx.Err(); err != nil {
		return Record{}, err
	}
	if c.run.Count <= 0 {
		if err := c.nextRun(ctx, true); err != nil {
			return Record{}, err
		}
	}
	c.undone = 1
	var one [1]Record
	if !c.run.Take(inner(one[:])) {
		return Record{}, c.malformed()
	}
	return one[0], nil
}

func (c *Consumer) malformed() error {
	return c.fail(frame.Errorf(frame.CodeMalformed, "the daemon sent a run that ends inside a record"))
}

func (c *Consumer) fail(err error) error {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	c.run.Count = 0
	c.core.Fail(time.Now(), err)
	return err
}

// maxBatch keeps a batch's records in the processor's first cache.
const maxBatch = 256

// NextBatch is like Next, but returns at least one record and as many more as are at
// hand. The slice and its views are valid until the application asks for more, which
// confirms the batch as a whole. It is the fastest way to read.
func (c *Consumer) NextBatch(ctx context.Context) ([]Record, error) {
	return c.nextBatch(ctx, true)
}

// TryNextBatch is like NextBatch, but returns no records and no error where that would
// wait. With ManualConfirm, this is the moment to flush buffered output and confirm.
func (c *Consumer) TryNextBatch() ([]Record, error) {
	batch, err := c.nextBatch(context.Background(), false)
	if errors.Is(err, session.ErrEmpty) {
		return nil, nil
	}
	return batch, err
}

func (c *Consumer) nextBatch(ctx context.Context, wait bool) ([]Record, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.undone = 0
	if c.run.Count <= 0 {
		if err := c.nextRun(ctx, wait); err != nil {
			return nil, err
		}
	}
	c.m.mu.Lock()
	c.core.Settle(c.run.Count)
	n, ok := 0, true
	for ok && n < maxBatch && (c.run.Count > 0 || c.core.More(&c.run)) {
		end := min(maxBatch, n+c.run.Count)
		c.batch = slices.Grow(c.batch[:n], end-n)[:end]
		ok, n = c.run.Take(inner(c.batch[n:])), end
	}
	c.m.mu.Unlock()
	if !ok {
		return nil, c.malformed()
	}
	return c.batch[:n:n], nil
}

// Records yields what Next returns, until the end of input or a final error, or until
// ctx's. After ErrConfirmNeeded it goes on.
func (c *Consumer) Records(ctx context.Context) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for {
			r, err := c.Next(ctx)
			if errors.Is(err, io.EOF) || !yield(r, err) || err != nil && !errors.Is(err, ErrConfirmNeeded) {
				return
			}
		}
	}
}

// nextRun gets a run of records, and passes on the events that come first. If it may
// not wait and there is none, it returns session.ErrEmpty.
func (c *Consumer) nextRun(ctx context.Context, wait bool) error {
	c.undone = 0
	for {
		if err := c.nextDelivery(ctx, wait); err != nil || c.run.Count > 0 {
			return err
		}
		if c.onEvent != nil {
			if err := c.onEvent(publicEvent(c.run.Event)); err != nil {
				if errors.Is(err, io.EOF) || errors.Is(err, ErrConfirmNeeded) { // must not pass for the consumer's own
					err = errors.New("OnEvent: " + err.Error())
				}
				return c.fail(err)
			}
		}
	}
}

func (c *Consumer) nextDelivery(ctx context.Context, wait bool) error {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	for {
		if err := c.core.Next(time.Now, &c.run); err != session.ErrEmpty || !wait { //nolint:errorlint // never wrapped, and this is a hot path
			return err
		}
		if err := c.m.wait(ctx); err != nil {
			return err
		}
	}
}

// Confirm tells producers that every record handed out so far is consumed, so that
// they may forget it. It does not wait. If this consumer dies before the word gets out,
// its replacement is given those records again.
func (c *Consumer) Confirm() {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	c.undone = 0
	c.core.Confirm(c.run.Count)
}

// Schema returns the exchange's, waiting for a producer to declare it.
func (c *Consumer) Schema(ctx context.Context) (string, error) {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	for {
		if schema, known := c.core.Schema(); known {
			return schema, nil
		}
		if err := cmp.Or(c.core.Err(), c.m.life.Err()); err != nil {
			return "", err
		}
		if err := c.m.wait(ctx); err != nil {
			return "", err
		}
	}
}

// Close leaves the exchange. It does not confirm the last record or batch handed out,
// so it is safe to defer: a replacement gets what may not have been handled. It waits
// for earlier confirmations to get out, normally for one round trip. At the end of
// input with its daemon away, that can be as long as Grace.
func (c *Consumer) Close() {
	c.m.mu.Lock()
	if c.undone > 0 {
		c.core.Settle(c.run.Count + c.undone)
	}
	c.run.Count, c.undone = 0, 0
	for c.core.Close(time.Now()); !c.core.Gone(); c.core.Close(time.Now()) {
		_ = c.m.wait(context.Background()) // the session bounds this, by Grace
	}
	c.m.mu.Unlock()
	c.m.shutDown()
}

// WaitingFor says who is absent, such as "producer 1" or a daemon and the last error,
// for a message to a person. It is empty when nobody is.
func (c *Consumer) WaitingFor() string {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	return c.core.WaitingFor()
}
