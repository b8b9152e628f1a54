package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"sync/atomic"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/session/consume"
	"github.com/shuffled-dev/shuffled/internal/transport/shm"
	"github.com/shuffled-dev/shuffled/internal/wire"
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
	// LastIndex, if it is above Index, reads the channels from Index to LastIndex, inclusive.
	// Only a stored exchange can be read so: the consumer waits until there is one.
	LastIndex int
	// Fresh makes this consumer fail with ErrConflict rather than inherit an earlier one's
	// progress, or displace one that is connected.
	Fresh bool

	// Checkpoint is a token from [Consumer.Checkpoint], or nil. The consumer is then not given the
	// records that it covers. It needs ManualConfirm. A member restores with [Event.Restore] instead.
	Checkpoint []byte

	// Group makes this consumer a member of the exchange's group, in place of taking an Index. The
	// exchange's consumers are then partitions, which its members share. OnEvent hears of each that
	// comes or goes.
	Group bool
	// Coordinator is the address of the daemon that shares the partitions out. All members must name
	// the same one. It is needed only with several daemons, and need not be among Addrs.
	Coordinator string
	// MemberTimeout is how long this member may be away, or its process frozen, before it loses its
	// partitions. A handler that is merely slow never does. Timeout is at most half of it. The
	// default is 3 seconds.
	MemberTimeout time.Duration
	// MaxStateBytes bounds the state that this member gives or takes with one partition. The
	// default is 16 MiB, and the most is 1 GiB.
	MaxStateBytes int

	// ReadOnly promises that the application changes no record, and touches none after it has
	// asked for more or called Close. Over shared memory, records are then views of the daemon's
	// own memory, which saves a copy. Breaking the promise can crash the program.
	ReadOnly bool

	// ManualConfirm leaves confirmation to [Consumer.Confirm]. By default, asking for
	// more confirms what was handed out before.
	ManualConfirm bool
	// OnEvent, if set, is called from within Next, NextBatch and Records, between the
	// records that came before the event and those after, and for a member also from Leave
	// and Close. It may call Confirm, Checkpoint and Forfeit. If it returns an error, the
	// consumer fails with it.
	OnEvent func(Event) error

	Options
}

// Consumer reads one channel of an exchange or, as a member of its group, any number of
// partitions. It must be closed. It belongs to one
// goroutine at a time, except for WaitingFor; to interrupt a read, end its context.
//
// It finds out by itself if the exchange is a stored one (see [ProducerConfig].Store). It then
// waits until all its producers have closed, and reads from the start. Reading changes
// nothing, so confirming, Fresh and Abort have no effect on others. There are no events,
// groups or checkpoints.
type Consumer struct {
	batch   []session.Record
	onEvent func(Event) error
	member  bool

	m     monitor
	core  *consume.Consumer
	rings shm.Rings

	stored     atomic.Pointer[storedReader] // takes the place of core, but for the records at hand
	readStored func() *storedReader         // nil if the consumer cannot
}

// NewConsumer checks c and returns at once. It connects in the background, so a
// daemon's refusal comes from the first read.
func NewConsumer(c ConsumerConfig) (*Consumer, error) {
	now := time.Now()
	hello, err := c.hello(now, c.Exchange, c.Index)
	if err != nil {
		return nil, err
	}
	if hello.Consumer, hello.Manual, hello.Fresh = true, c.ManualConfirm, c.Fresh; c.Fresh {
		hello.Required = wire.FeatureRuns
	}
	if err := c.checkRange(); err != nil {
		return nil, err
	}
	names, err := checkAddrs(c.Addrs)
	if err != nil {
		return nil, err
	}
	consumer := &Consumer{onEvent: c.OnEvent, member: c.Group, rings: shm.Rings{Views: c.ReadOnly}}
	m := &consumer.m
	m.init()
	core, names, err := c.newSession(now, &hello, names, m.driver())
	if err != nil {
		m.stop()
		return nil, err
	}
	consumer.core = core
	if c.canReadStored() {
		consumer.readStored = func() *storedReader { return newStoredReader(c, hello, names) }
	}
	if c.LastIndex > c.Index {
		core.Fail(now, frame.CodeStored)
		consumer.switchToStored(core.Err())
		return consumer, nil
	}
	discover(m, names, hello.Timeout, &core.Unresolved, func(addrs [][]string) {
		for _, s := range core.SetAddrs(addrs) {
			dialer := c.dialer(names[s.Name], s.Addr, hello.Timeout)
			if c.mayShare(s.Addr) {
				dialer.Sharing = &consumer.rings
			}
			(&link{monitor: m, dialer: dialer, core: &s.Link, consumer: true, shadowed: s.Shadowed, timeout: hello.Timeout}).start()
		}
	})
	m.workers.Go(func() {
		m.keepTime(func(now time.Time) (time.Duration, bool) { return core.Tick(now), !core.Gone() })
	})
	return consumer, nil
}

// Next returns the next record, waiting for one for as long as ctx allows. When every
// producer has closed and all is read, of every partition if there is a group, it returns io.EOF. After ErrConfirmNeeded or
// ctx's error the consumer can go on; any other error is final. A call whose ctx has
// already ended does nothing, and so confirms nothing, except for a member: there it
// counts as asking for more, so that a Close that follows repeats nothing.
func (c *Consumer) Next(ctx context.Context) (Record, error) {
	r, err := c.next(ctx) // this much is inlined, so the record is copied once, to where it is wanted
	return *r, err
}

// noRecord goes with an error.
var noRecord Record

func (c *Consumer) next(ctx context.Context) (*Record, error) {
	if err := ctx.Err(); err != nil {
		return &noRecord, c.interrupted(err)
	}
	for {
		if r := c.core.TakeOne(); r != nil {
			return (*Record)(r), nil
		}
		if !c.core.AtHand() {
			if err := c.nextFragment(ctx, true); err != nil {
				return &noRecord, err
			}
		}
		if !c.core.Decode() {
			return &noRecord, c.malformed()
		}
	}
}

func (c *Consumer) malformed() error {
	return c.fail(frame.Errorf(frame.CodeMalformed, "the daemon sent a fragment that ends inside a record"))
}

func (c *Consumer) fail(err error) error {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	c.core.Reject(time.Now(), err)
	c.stored.Load().fail(err)
	return err
}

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
	if errors.Is(err, consume.ErrEmpty) {
		return nil, nil
	}
	return batch, err
}

func (c *Consumer) nextBatch(ctx context.Context, wait bool) ([]Record, error) {
	if err := ctx.Err(); err != nil {
		return nil, c.interrupted(err)
	}
	if !c.core.AtHand() {
		if err := c.nextFragment(ctx, wait); err != nil {
			return nil, err
		}
	}
	c.m.mu.Lock()
	batch, ok := c.core.TakeBatch(c.batch)
	c.m.mu.Unlock()
	if !ok {
		return nil, c.malformed()
	}
	c.batch = batch
	return outer(batch), nil
}

// Records yields what Next returns, until the end of input or a final error, or until
// ctx's. After ErrConfirmNeeded it goes on.
func (c *Consumer) Records(ctx context.Context) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for {
			var r *Record
			err := ctx.Err()
			if err == nil { // the usual case of next, without the call
				r = (*Record)(c.core.TakeOne())
			}
			if r == nil {
				r, err = c.next(ctx)
			}
			if err != nil && errors.Is(err, io.EOF) || !yield(*r, err) || err != nil && !errors.Is(err, ErrConfirmNeeded) {
				return
			}
		}
	}
}

// nextFragment gets more records, and passes on the events that come first. If it may
// not wait and there is none, it returns consume.ErrEmpty.
func (c *Consumer) nextFragment(ctx context.Context, wait bool) error {
	for {
		if s := c.stored.Load(); s != nil {
			return s.advance(ctx, wait, c.core)
		}
		event, err := c.advance(ctx, wait)
		if c.switchToStored(err) {
			continue
		}
		if err != nil || c.core.AtHand() {
			return err
		}
		if err := c.handle(event); err != nil {
			return err
		}
	}
}

// handle passes an event to the application. An error has failed the consumer.
func (c *Consumer) handle(event consume.Event) error {
	if c.onEvent == nil {
		return nil
	}
	e := c.publicEvent(event)
	err := c.onEvent(e)
	if e.handover != nil {
		err = cmp.Or(err, e.handover.err)
	}
	if err == nil {
		return nil
	}
	if errors.Is(err, io.EOF) || errors.Is(err, ErrConfirmNeeded) { // must not pass for the consumer's own
		err = errors.New("OnEvent: " + err.Error())
	}
	return c.fail(err)
}

func (c *Consumer) advance(ctx context.Context, wait bool) (consume.Event, error) {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	for {
		if event, err := c.core.Advance(time.Now); err != consume.ErrEmpty || !wait { //nolint:errorlint // never wrapped, and this is a hot path
			return event, err
		}
		if err := c.m.wait(ctx); err != nil {
			return consume.Event{}, err
		}
	}
}

// Confirm tells producers that every record handed out so far is consumed, so that
// they may forget it. It does not wait. If this consumer dies before the word gets out,
// its replacement is given those records again.
func (c *Consumer) Confirm() {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	c.core.Confirm()
}

// Schema returns the exchange's, waiting for a producer to declare it. With
// [ProducerConfig.CSVHeader] it waits for a header that is not empty, and returns "" only if
// all this consumer's producers have closed without one.
func (c *Consumer) Schema(ctx context.Context) (string, error) {
	if c.stored.Load() == nil {
		if schema, err := c.liveSchema(ctx); !c.switchToStored(err) {
			return schema, err
		}
	}
	return c.stored.Load().schema(ctx)
}

func (c *Consumer) liveSchema(ctx context.Context) (string, error) {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	for {
		if schema, known := c.core.Schema(time.Now()); known {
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
//
// A member first hands its partitions over, as [Consumer.Leave] does, for at most Grace. State that its
// handler then gives confirms all of that partition's records that were handed out. So if some may not have
// been handled, as after an error in the middle of a batch, give none, or return an error from the handler.
func (c *Consumer) Close() { _ = c.Leave(context.Background()) } // OnEvent has heard of any state that was not taken

func (c *Consumer) disconnect() {
	c.stored.Load().close()
	c.readStored = nil
	c.m.mu.Lock()
	for c.core.Close(time.Now()); !c.core.Gone(); c.core.Close(time.Now()) {
		_ = c.m.wait(context.Background()) // the session bounds this, by Grace
	}
	c.m.mu.Unlock()
	c.m.shutDown()
	c.rings.Close()
}

// Abort is Close for a consumer whose work has failed for good. The run fails at once for
// all its clients, with ErrConsumerLost and the reason, which may be nil. After Close, or
// once the consumer has failed or confirmed all its input, Abort only closes it.
//
// An error says that no daemon took the word, so that producers will find out only after
// their grace period. The consumer is closed all the same.
func (c *Consumer) Abort(reason error) error {
	c.m.mu.Lock()
	aborted := c.core.Abort(time.Now(), reasonText(reason))
	c.m.mu.Unlock()
	if c.Close(); aborted {
		return c.core.AbortErr()
	}
	return nil
}

// WaitingFor says who is absent, such as "producer 1" or a daemon and the last error,
// for a message to a person. It is empty when nobody is.
func (c *Consumer) WaitingFor() string {
	if s := c.stored.Load(); s != nil {
		return s.waitingFor()
	}
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	return c.core.WaitingFor()
}
