package server

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/testkit/faultproxy"
)

// patienceInTests only ends a test that has already failed.
const patienceInTests = 2 * time.Minute

func testContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patienceInTests)
	t.Cleanup(cancel)
	return ctx
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
	for _, w := range words {
		if !strings.Contains(err.Error(), w) {
			t.Errorf("%q does not mention %q", err, w)
		}
	}
}

func until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patienceInTests); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func newDaemon(t testing.TB, c Config) *Server {
	if c.Listen == nil {
		c.Listen = []string{"127.0.0.1:0"}
	}
	s, err := Start(c)
	ok(t, err)
	t.Cleanup(s.Close)
	return s
}

// withPool returns the least configuration whose pool has that many bytes.
func withPool(bytes int) Config {
	c := Config{Loops: 1, MemoryBytes: minMemoryBytes}
	for c.poolBytes() < bytes {
		c.MemoryBytes += 1 << 10
	}
	return c
}

func wantIdle(t testing.TB, s *Server) {
	t.Helper()
	until(t, "every segment is back in the pool", func() bool {
		stats := s.shared.Pool.Stats()
		return stats.Free() == stats.Total && stats.InUse == 0 && s.acceptor.Connections.Load() == 0
	})
}

func statusOf(s *Server, name string) (found exchange.Status) {
	_ = s.eachHub(func(h *exchange.Hub) {
		all, _ := h.Status(time.Now())
		for _, x := range all {
			if x.Name == name {
				found = x
			}
		}
	})
	return found
}

func newProxy(t testing.TB, target string) *faultproxy.Proxy {
	p, err := faultproxy.Start(target)
	ok(t, err)
	t.Cleanup(p.Close)
	return p
}

// crash is what kill -9 looks like through a proxy: no last word reaches anyone.
func crash(p *faultproxy.Proxy, s *Server) {
	sever(p)
	s.Close()
}

func newProducer(t testing.TB, c client.ProducerConfig) *client.Producer {
	if c.Exchange == "" {
		c.Exchange = "x"
	}
	p, err := client.NewProducer(c)
	ok(t, err)
	t.Cleanup(func() { p.Abort(nil) })
	return p
}

func newConsumer(t testing.TB, c client.ConsumerConfig, addrs ...string) *client.Consumer {
	if c.Addrs = addrs; c.Exchange == "" {
		c.Exchange = "x"
	}
	consumer, err := client.NewConsumer(c)
	ok(t, err)
	t.Cleanup(consumer.Close)
	return consumer
}

// sendNumbered sends records from up to but not including to. Each holds its number, and
// a filling that follows from it.
func sendNumbered(ctx context.Context, p *client.Producer, from, to, size int) error {
	value := make([]byte, max(size, 8))
	for n := from; n < to; n++ {
		binary.BigEndian.PutUint64(value, uint64(n))
		for i := 8; i < len(value); i += 61 {
			value[i] = byte(n + i)
		}
		if err := p.Send(ctx, value[:8], value); err != nil {
			return err
		}
	}
	return nil
}

// tally is an independent ledger of one consumer's numbered records.
type tally struct {
	last  map[int]int // by producer
	count int
}

func (l *tally) add(r client.Record) error {
	n := int(binary.BigEndian.Uint64(r.Value))
	if last, seen := l.last[r.Producer]; seen && n <= last {
		return fmt.Errorf("record %d of producer %d came after %d", n, r.Producer, last)
	}
	for i := 8; i < len(r.Value); i += 61 {
		if r.Value[i] != byte(n+i) {
			return fmt.Errorf("record %d of producer %d is altered", n, r.Producer)
		}
	}
	if l.last == nil {
		l.last = map[int]int{}
	}
	l.last[r.Producer] = n
	l.count++
	return nil
}

func (l *tally) drain(ctx context.Context, c *client.Consumer) error {
	for {
		batch, err := c.NextBatch(ctx)
		for _, r := range batch {
			err = errors.Join(err, l.add(r))
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// job runs the clients of one exchange side by side.
type job struct {
	t       testing.TB
	ctx     context.Context
	group   *errgroup.Group
	tallies []*tally
}

func newJob(t testing.TB) *job {
	group, ctx := errgroup.WithContext(testContext(t))
	return &job{t: t, ctx: ctx, group: group}
}

func (j *job) produce(p *client.Producer, from, to, size int) {
	j.group.Go(func() error {
		if err := sendNumbered(j.ctx, p, from, to, size); err != nil {
			return err
		}
		return p.Close(j.ctx)
	})
}

func (j *job) consume(c *client.Consumer) { j.consumeInto(&tally{}, c) }

func (j *job) consumeInto(l *tally, c *client.Consumer) {
	j.tallies = append(j.tallies, l)
	j.group.Go(func() error { return l.drain(j.ctx, c) })
}

// readUntilStopped reads into l until the function that it returns closes c.
func readUntilStopped(j *job, l *tally, c *client.Consumer) (stop func()) {
	reading, cancel := context.WithCancel(j.ctx)
	done := make(chan error, 1)
	go func() { done <- l.drain(reading, c) }()
	return func() {
		cancel()
		wantError(j.t, <-done, context.Canceled)
		c.Close()
	}
}

// wantClean waits for the job, which must have delivered exactly that many records.
func (j *job) wantClean(records int) {
	j.t.Helper()
	ok(j.t, j.group.Wait())
	for _, l := range j.tallies {
		records -= l.count
	}
	if records != 0 {
		j.t.Fatalf("%d records are missing", records)
	}
}

// peer speaks frames by hand.
type peer struct {
	t testing.TB
	net.Conn
}

func producerHello(name string, producers int) frame.Hello {
	return frame.Hello{
		Exchange: name, Timeout: time.Minute, Grace: time.Minute,
		Position:    frame.Position{Incarnation: rand.Uint64() | 1, Watermark: math.MinInt64},
		Declaration: frame.Declaration{Producers: producers, Consumers: 1, KeyGroups: 32768, MaxRecordBytes: 1 << 20},
	}
}

func dialPeer(t testing.TB, addr string) peer {
	c, err := net.Dial("tcp", addr)
	ok(t, err)
	t.Cleanup(func() { c.Close() })
	ok(t, c.SetDeadline(time.Now().Add(patienceInTests)))
	return peer{t, c}
}

func greetAs(t testing.TB, addr string, h frame.Hello) peer {
	p := dialPeer(t, addr)
	p.say(frame.Append(nil, frame.TypeHello, h))
	return p
}

// say ignores errors: the daemon may have hung up, and hear will find out why.
func (p peer) say(b []byte) { _, _ = p.Write(b) }

// hear returns the payload of the next frame of that type.
func (p peer) hear(want frame.Type) []byte {
	p.t.Helper()
	for {
		header := make([]byte, frame.HeaderBytes)
		_, err := io.ReadFull(p, header)
		ok(p.t, err)
		h, err := frame.ParseHeader(header, 1<<30)
		ok(p.t, err)
		payload := make([]byte, h.Length)
		_, err = io.ReadFull(p, payload)
		ok(p.t, err)
		switch h.Type {
		case want:
			return payload
		case frame.TypeClose:
			p.t.Fatal(frame.ParseError(payload))
		}
	}
}

func (p peer) lastWord() error { return frame.ParseError(p.hear(frame.TypeClose)) }

func batchFrame(b frame.Batch) []byte {
	f := append(make([]byte, frame.HeaderBytes+frame.BatchHeaderBytes), b.Body...)
	b.PutHeader(f[frame.HeaderBytes:])
	frame.Seal(f, frame.TypeBatch, true)
	return f
}
