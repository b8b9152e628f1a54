package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/batching"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session/produce"
	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/internal/transport/shm"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// ProducerConfig describes a producer and declares its exchange. Only Exchange and
// Consumers are required. Every producer of an exchange must give the same values for
// Consumers through Schema, except as CSVHeader allows.
type ProducerConfig struct {
	// Addr is the daemon's host:port or unix:PATH. The default is 127.0.0.1:7337.
	Addr string
	// Exchange is the exchange's name, in up to 255 bytes.
	Exchange string
	// Index is this producer's place among the exchange's producers, from 0. In an open
	// exchange it is only a tag, and need not be unique.
	Index int

	// Consumers is the number of consumers, up to 32768.
	Consumers int
	// Producers is the number of producers. Consumers reach the end of their input when
	// all have closed. The default is 1.
	Producers int
	// Open declares no number of producers: they come and go, and input never ends. An open
	// exchange refuses watermarks, idleness and barriers.
	Open bool
	// Partitioner picks each record's consumer. The default is selector.Hash.
	Partitioner selector.Partitioner
	// KeyType says how keys are hashed. The default is selector.String.
	KeyType selector.KeyType
	// KeyGroups is Flink's max parallelism. The default is 32768; see selector.Config.
	KeyGroups int
	// MaxRecordBytes bounds a key plus its value, up to 64 MiB. The default is 1 MiB.
	// The daemon reserves twice this much for the exchange.
	MaxRecordBytes int
	// Unbounded lets the exchange borrow all the memory that the daemon can lend
	// (Flink's PIPELINED), instead of a share set by its size (PIPELINED_BOUNDED).
	Unbounded bool
	// Schema is any text up to 64 KiB, such as a CSV header, for [Consumer.Schema].
	Schema string
	// CSVHeader says that Schema is a CSV header. The headers of producers that set it may
	// differ in case, quoting and stray spaces, and each consumer is given one of them. An
	// empty header is for empty input: it agrees with any Schema, and the producer fails
	// with ErrInvalid if it sends anything.
	CSVHeader bool

	// PartitionFunc, if set, makes the partitioner selector.Custom. It returns a consumer's
	// index, from 0 to consumers-1, and is called once for each Send.
	PartitionFunc func(key []byte, consumers int) int
	// Replace takes Index over from an earlier producer that did not finish. Consumers
	// are told, since what it delivered stays delivered and this one may repeat it.
	Replace bool
	// Store has the daemon keep the records on its disk, so that consumers need not be running,
	// and may read them any number of times. "Confirmed" then means written to a file, and
	// Close returns nil once that is synced and committed. Any producer may be run again: the
	// first to close wins its Index, and a later one fails with ErrConflict if its records
	// differ. All of a run's producers must agree on Store. It excludes Open and events.
	Store bool

	Options
}

func (c ProducerConfig) hello(now time.Time) (wire.Hello, error) {
	h, err := c.Options.hello(now, c.Exchange, c.Index)
	if err != nil {
		return h, err
	}
	if c.PartitionFunc != nil && c.Partitioner == selector.Hash {
		c.Partitioner = selector.Custom
	}
	switch {
	case (c.PartitionFunc != nil) != (c.Partitioner == selector.Custom):
		return h, frame.Errorf(frame.CodeInvalid, "the custom partitioner needs a PartitionFunc, and no other takes one; the partitioner is %v", c.Partitioner)
	case c.Open && c.Producers != 0:
		return h, frame.Errorf(frame.CodeInvalid, "an open exchange has no producer count: leave out Producers (%d) or Open", c.Producers)
	case c.Open && c.Store:
		return h, frame.Errorf(frame.CodeInvalid, "a stored exchange needs a number of producers (--producers), or its consumers could not tell when they have everything")
	case !c.Open:
		c.Producers = cmp.Or(c.Producers, 1)
	}
	h.Position.Replace = c.Replace
	h.Declaration = frame.Declaration{
		Partitioner: uint8(c.Partitioner), KeyType: uint8(c.KeyType), Unbounded: c.Unbounded,
		Producers: c.Producers, Consumers: c.Consumers, KeyGroups: cmp.Or(c.KeyGroups, selector.MaxKeyGroups),
		MaxRecordBytes: cmp.Or(c.MaxRecordBytes, 1<<20), Schema: c.Schema, CSVHeader: c.CSVHeader,
	}
	if c.Store {
		h = h.ForStore(wire.StoreHello{Producer: uint64(c.Index), WindowBytes: min(c.bufferBytes(), math.MaxUint32)})
	}
	if err := rules.CheckHello(h); err != nil {
		return h, err
	}
	return h, nil
}

func (c ProducerConfig) bufferBytes() int {
	if c.Store {
		return cmp.Or(c.BufferBytes, batching.StoredBufferBytes(c.Consumers))
	}
	return cmp.Or(c.BufferBytes, batching.ProducerBufferBytes(c.Consumers))
}

// Producer sends records to one exchange. It is safe for concurrent use, and must be
// ended with Close or Abort.
type Producer struct {
	m         monitor
	core      *produce.Producer
	partition func(key []byte, consumers int) int
	consumers int
	outbox    *shm.Outbox // or nil
	hasLane   bool        // a Writer may write to the outbox at any time; guarded by the lock
}

// NewProducer checks c and returns at once. It connects in the background, so a
// daemon's refusal comes from a later call, at the latest from Flush or Close.
func NewProducer(c ProducerConfig) (*Producer, error) {
	now := time.Now()
	hello, err := c.hello(now)
	if err != nil {
		return nil, err
	}
	addr := cmp.Or(c.Addr, stream.DefaultAddr)
	if _, err := checkAddrs([]string{addr}); err != nil {
		return nil, err
	}
	p := &Producer{partition: c.PartitionFunc, consumers: c.Consumers}
	p.m.init()
	bufferBytes := c.bufferBytes()
	p.core = produce.New(now, addr, hello, bufferBytes, p.m.driver())

	dialer := c.dialer(addr, addr, hello.Timeout)
	if c.mayShare(addr) && !c.Store {
		if p.outbox = shm.NewOutbox(bufferBytes); p.outbox != nil {
			p.core.Memory, dialer.Sharing = p.outbox.Get, p.outbox
		}
	}

	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	(&link{monitor: &p.m, dialer: dialer, core: &p.core.Link}).start()
	p.m.workers.Go(func() {
		p.m.keepTime(func(now time.Time) (time.Duration, bool) { return p.core.Tick(now), !p.core.Retired() })
	})
	return p, nil
}

// Send copies a record into the producer's buffer, from where it leaves as soon as the
// link is free. Either part may be empty; an integer key is big-endian. While
// consumers are confirming, Send keeps pace with them. When they are not, it takes records
// until the buffer is full, and only then can ctx fail it. If it returns an error, the
// record was not sent.
func (p *Producer) Send(ctx context.Context, key, value []byte) error {
	channel := 0
	if p.partition != nil {
		channel = p.partition(key, p.consumers)
	}
	p.m.mu.Lock()
	err := p.core.Append(channel, key, value)
	for err != nil && p.retry(ctx, &err) {
		err = p.core.Append(channel, key, value)
	}
	p.m.mu.Unlock()
	return err
}

// SendBatch sends each record's Key and Value in order, as Send would, and is faster for
// small records. With an error, it returns how many were sent before it.
func (p *Producer) SendBatch(ctx context.Context, records []Record) (sent int, err error) {
	if p.partition != nil { // the application's function must not run under the lock
		for i, r := range records {
			if err := p.Send(ctx, r.Key, r.Value); err != nil {
				return i, err
			}
		}
		return len(records), nil
	}
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	for {
		n, err := p.core.AppendAll(inner(records[sent:]))
		if sent += n; err == nil || !p.retry(ctx, &err) {
			return sent, err
		}
	}
}

// retry waits if *err says that the buffer is full, and reports whether to try again.
func (p *Producer) retry(ctx context.Context, err *error) bool {
	switch {
	case errors.Is(*err, produce.ErrFull):
		*err = p.wait(ctx)
		return *err == nil
	case errors.Is(*err, produce.ErrPaced):
		if p.m.wait(ctx) != nil {
			p.core.StopPacing() // only a full buffer may fail a call
		}
		return true
	}
	return false
}

func (p *Producer) wait(ctx context.Context) error {
	p.core.Waiters++
	defer func() { p.core.Waiters-- }()
	return p.m.wait(ctx)
}

func (p *Producer) event(ctx context.Context, kind frame.Kind, value uint64) error {
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	err := p.core.Event(kind, value)
	for p.retry(ctx, &err) {
		err = p.core.Event(kind, value)
	}
	return err
}

// Watermark promises that this producer's later records have times after t, in any
// unit that the application likes. Each consumer sees the least over its producers.
// Like Idle, Active and Barrier, it returns ErrInvalid on an open exchange.
func (p *Producer) Watermark(ctx context.Context, t int64) error {
	return p.event(ctx, frame.KindWatermark, uint64(t))
}

// Idle stops this producer from holding consumers' watermarks back.
func (p *Producer) Idle(ctx context.Context) error { return p.event(ctx, frame.KindIdle, 0) }

// Active undoes Idle. So does the next Send or Watermark.
func (p *Producer) Active(ctx context.Context) error { return p.event(ctx, frame.KindActive, 0) }

// Barrier marks a point that each consumer sees once, after all that its producers
// sent before that id and before anything that they sent after. Ids increase from 1.
// Later records stay in the buffer until every consumer has confirmed the barrier.
// An open exchange refuses barriers with ErrInvalid, since it has no set of producers to align.
func (p *Producer) Barrier(ctx context.Context, id uint64) error {
	return p.event(ctx, frame.KindBarrier, id)
}

// Flush waits until consumers have confirmed every record sent so far. It is not
// needed to make records leave. Like a pipe, it waits for consumers that have yet to
// start, for as long as ctx allows.
func (p *Producer) Flush(ctx context.Context) error {
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	mark := p.core.Flush()
	return p.await(ctx, func() bool { return p.core.Flushed(mark) })
}

func (p *Producer) await(ctx context.Context, done func() bool) error {
	for p.core.Err() == nil && !done() {
		if err := p.wait(ctx); err != nil {
			return err
		}
	}
	return p.core.Err()
}

// Close ends this producer's input, and returns nil only when consumers have confirmed
// all of it. If ctx ends first, the producer is aborted. Close on a path that failed
// would pass partial input off as complete: call Abort there.
func (p *Producer) Close(ctx context.Context) error {
	err := p.event(ctx, frame.KindEnd, 0)
	if err == nil {
		p.m.mu.Lock()
		p.core.Flush()
		err = p.await(ctx, p.core.Succeeded)
		p.m.mu.Unlock()
	}
	p.Abort(err)
	return err
}

// Abort gives up without an end of input, and what is unconfirmed may or may not arrive.
// The exchange fails for all its clients with ErrProducerLost and the reason, which may be nil; an
// open exchange carries on. After Close it does nothing, so it can be deferred.
func (p *Producer) Abort(reason error) {
	text := reasonText(reason)
	p.m.mu.Lock()
	p.core.Abort(time.Now(), fmt.Errorf("%w: %s", ErrClosed, text), text)
	for !p.core.Retired() {
		_ = p.m.wait(context.Background()) // the session bounds this, at 2 seconds
	}
	p.m.mu.Unlock()
	p.m.shutDown()
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	if p.outbox != nil {
		p.outbox.Close(p.hasLane)
	}
}

// Err returns why the producer has failed or was aborted, or nil. It does not wait.
func (p *Producer) Err() error {
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	return p.core.Err()
}

// WaitingFor says who is absent, such as "consumers 2, 3" or the daemon and the last
// error, for a message to a person. It is empty when nobody is.
func (p *Producer) WaitingFor() string {
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	return p.core.WaitingFor()
}
