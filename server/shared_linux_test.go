package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/selector"
)

// newSidecar returns a daemon whose first address is a Unix socket, and whose second is TCP.
func newSidecar(t testing.TB, c Config) *Server {
	c.Listen = []string{"unix:" + socketPath(t), "127.0.0.1:0"}
	return newDaemon(t, c)
}

func socketPath(t testing.TB) string {
	dir, err := os.MkdirTemp("", "shm") // the test's own name can be too long for a socket
	ok(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir + "/s"
}

func totalsOf(s *Server) (sum exchange.Totals) {
	snapshot, _ := s.snapshot()
	return snapshot.Totals
}

// mappings returns the lines of this process's memory map that hold some text.
func mappings(t testing.TB, text string) (found []string) {
	all, err := os.ReadFile("/proc/self/maps")
	ok(t, err)
	for line := range strings.Lines(string(all)) {
		if strings.Contains(line, text) {
			found = append(found, line)
		}
	}
	return found
}

// inRing reports whether b lies in a mapping of a ring that cannot be written.
func inRing(t testing.TB, b []byte) bool {
	var at uintptr
	_, _ = fmt.Sscanf(fmt.Sprintf("%p", b), "0x%x", &at)
	for _, line := range mappings(t, "shuffled-ring") {
		var from, to uintptr
		var mode string
		if _, _ = fmt.Sscanf(line, "%x-%x %s", &from, &to, &mode); from <= at && at < to {
			return mode == "r--s"
		}
	}
	return false
}

func transportsOf(s *Server) (all []string) {
	x := statusOf(s, "x")
	for _, p := range x.Producers {
		all = append(all, p.Transport)
	}
	for _, c := range x.Consumers {
		all = append(all, c.Transport)
	}
	return all
}

// passOne sends a record from p to c, and returns it as c has it.
func passOne(t testing.TB, p *client.Producer, c *client.Consumer, value string) client.Record {
	t.Helper()
	ok(t, p.Send(testContext(t), nil, []byte(value)))
	r, err := c.Next(testContext(t))
	ok(t, err)
	check.Equal(t, string(r.Value), value)
	return r
}

func TestAUnixSocketSharesMemoryUnlessSomethingSaysOtherwise(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		daemon  Config
		clients client.Options
		address int
		want    string
	}{
		"by default":        {want: "[shm shm]"},
		"off in clients":    {clients: client.Options{NoSharedMemory: true}, want: "[unix unix]"},
		"off in the daemon": {daemon: Config{NoSharedMemory: true}, want: "[unix unix]"},
		"with checksums":    {clients: client.Options{Checksum: client.ChecksumOn}, want: "[unix unix]"},
		"with compression":  {clients: client.Options{Compression: client.CompressionS2}, want: "[unix unix]"},
		"on TCP":            {address: 1, want: "[tcp tcp]"},
	} {
		s := newSidecar(t, c.daemon)
		p := newProducer(t, client.ProducerConfig{Addr: s.addrs[c.address], Consumers: 1, Options: c.clients})
		r := passOne(t, p, newConsumer(t, client.ConsumerConfig{ReadOnly: true, Options: c.clients}, s.addrs[c.address]), "hello")
		shared := c.want == "[shm shm]"
		if got := fmt.Sprint(transportsOf(s)); got != c.want || inRing(t, r.Value) != shared || totalsOf(s).BytesShared > 0 != shared {
			t.Errorf("%s: the links are %s, with %d bytes shared, and a view: %v", name, got, totalsOf(s).BytesShared, inRing(t, r.Value))
		}
	}
}

func TestAConsumerMayChangeItsRecordsUnlessItIsReadOnly(t *testing.T) {
	t.Parallel()
	s := newSidecar(t, Config{})
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1, Options: client.Options{Run: "r"}})
	first := newConsumer(t, client.ConsumerConfig{Options: client.Options{Run: "r"}}, s.Addr())
	copy(passOne(t, p, first, "hello").Value, "HELLO")
	check.Prints(t, transportsOf(s), "[shm shm]")
	r, err := newConsumer(t, client.ConsumerConfig{Options: client.Options{Run: "r"}}, s.Addr()).Next(testContext(t))
	ok(t, err)
	check.Equal(t, string(r.Value), "hello")
}

func TestLocalAndRemoteClientsMixWithRecordsOfAnySize(t *testing.T) {
	t.Parallel()
	for size, records := range map[int]int{8: 50_000, 1000: 10_000, 100 << 10: 100, 3 << 20: 6, 20 << 20: 1} {
		s, j := newSidecar(t, Config{}), newJob(t)
		for i, addr := range s.addrs {
			j.produce(newProducer(t, client.ProducerConfig{Addr: addr, Index: i, Producers: 2, Consumers: 3, MaxRecordBytes: size + 8, Options: client.Options{BufferBytes: 4 << 20}}), 0, records, size)
		}
		j.consume(newConsumer(t, client.ConsumerConfig{Index: 0, ReadOnly: true}, s.addrs[0]))
		j.consume(newConsumer(t, client.ConsumerConfig{Index: 1}, s.addrs[0]))
		j.consume(newConsumer(t, client.ConsumerConfig{Index: 2, ReadOnly: true}, s.addrs[1]))
		j.wantClean(2 * records)
		if shared := int(totalsOf(s).BytesShared); size < 4<<20 && shared < size*records/4 {
			t.Errorf("%d records of %d bytes: only %d bytes were shared", records, size, shared)
		}
		wantIdle(t, s)
	}
}

func TestAFencedConsumersViewsStayIntactAndHoldUpNobody(t *testing.T) {
	t.Parallel()
	s, j, launch := newSidecar(t, Config{}), newJob(t), withNewID()
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1, Options: launch})
	fenced := newConsumer(t, client.ConsumerConfig{ReadOnly: true, ManualConfirm: true, Options: launch}, s.Addr())
	held := passOne(t, p, fenced, strings.Repeat("held", 1000)).Value
	check.Equal(t, inRing(t, held), true)
	fenced.Confirm()
	ok(t, p.Flush(j.ctx))

	j.consume(newConsumer(t, client.ConsumerConfig{ReadOnly: true, Options: launch}, s.Addr()))
	until(t, "it has given the ring back", func() bool { return !inRing(t, held) })
	j.produce(p, 0, 30_000, 1000)
	j.wantClean(30_000)
	wantIdle(t, s)
	check.Equal(t, string(held), strings.Repeat("held", 1000))
	_, err := fenced.Next(testContext(t))
	wantError(t, err, client.ErrFenced)
}

func TestAConfirmedViewIsNotOverwrittenWhileItIsHeld(t *testing.T) {
	t.Parallel()
	s, j := newSidecar(t, Config{}), newJob(t)
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1})
	c := newConsumer(t, client.ConsumerConfig{ReadOnly: true}, s.Addr())
	held := passOne(t, p, c, strings.Repeat("held", 10_000)).Value
	c.Confirm()
	ok(t, p.Flush(j.ctx))
	ok(t, sendNumbered(j.ctx, p, 0, 1500, 1000))
	until(t, "many times the first ring has arrived", func() bool { return statusOf(s, "x").Records == 1501 })
	check.Equal(t, string(held), strings.Repeat("held", 10_000))
	j.produce(p, 1500, 1500, 1000)
	j.consume(c)
	j.wantClean(1500)
}

func TestAClaimTakesSharedMemoryBackFromAStalledConsumer(t *testing.T) {
	t.Parallel()
	s, j := newSidecar(t, withPool(24<<20)), newJob(t)
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1})
	c := newConsumer(t, client.ConsumerConfig{ReadOnly: true}, s.Addr())
	held := passOne(t, p, c, "held").Value
	ok(t, sendNumbered(j.ctx, p, 0, 500, 1000))
	until(t, "all is in the log", func() bool { return statusOf(s, "x").Records == 501 })
	before := s.shared.Pool.Stats()
	if before.Shared <= 2<<20 {
		t.Fatalf("the outbox and the ring are not charged: %+v", before)
	}

	// This claim fits only if every loan comes back.
	other, all := newJob(t), before.Free()+before.Lent
	other.produce(newProducer(t, client.ProducerConfig{Addr: s.addrs[1], Exchange: "y", Consumers: 1, MaxRecordBytes: (all - 200<<10) / 2}), 0, 10, 10)
	other.consume(newConsumer(t, client.ConsumerConfig{Exchange: "y"}, s.addrs[1]))
	other.wantClean(10)
	check.Equal(t, string(held), "held")
	j.produce(p, 500, 1000, 1000)
	j.consume(c)
	j.wantClean(1000)
	wantIdle(t, s)
}

func TestRecordsUseTheSocketWhenThereIsNoMemoryToShare(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	s := newSidecar(t, Config{Logger: zerolog.New(zerolog.SyncWriter(&log))})
	for s.shared.Pool.Share(64 << 10) {
	}
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1})
	passOne(t, p, newConsumer(t, client.ConsumerConfig{ReadOnly: true}, s.Addr()), "hello")
	check.Prints(t, transportsOf(s), "[unix unix]")
	s.Close()
	check.Equal(t, strings.Count(log.String(), "that it may share: raise --memory"), 1)
}

func TestAProxyThatDropsDescriptorsChangesOnlyTheTransport(t *testing.T) {
	t.Parallel()
	s, path := newSidecar(t, Config{}), socketPath(t)
	proxy, err := net.Listen("unix", path)
	ok(t, err)
	defer proxy.Close()
	go func() {
		for in, err := proxy.Accept(); err == nil; in, err = proxy.Accept() {
			if out, err := net.Dial("unix", strings.TrimPrefix(s.Addr(), "unix:")); err == nil {
				go func() { _, _ = io.Copy(struct{ io.Writer }{in}, out); in.Close() }()
				go func() { _, _ = io.Copy(struct{ io.Writer }{out}, in); out.Close() }()
			}
		}
	}()
	p := newProducer(t, client.ProducerConfig{Addr: "unix:" + path, Consumers: 1})
	passOne(t, p, newConsumer(t, client.ConsumerConfig{ReadOnly: true}, "unix:"+path), "hello")
	check.Prints(t, transportsOf(s), "[unix unix]")
}

func TestTheOutboxIsPassedAgainAfterARestart(t *testing.T) {
	t.Parallel()
	first, second, j := newSidecar(t, Config{}), newSidecar(t, Config{}), newJob(t)
	proxy := newProxy(t, first.Addr())
	p := newProducer(t, client.ProducerConfig{Addr: proxy.Addr(), Consumers: 1})
	ok(t, sendNumbered(j.ctx, p, 0, 1000, 1000))
	until(t, "the first has some", func() bool { return statusOf(first, "x").Records > 0 })
	crash(proxy, first)
	proxy.SetTarget(second.Addr())
	j.produce(p, 1000, 1000, 1000)
	j.consume(newConsumer(t, client.ConsumerConfig{}, second.addrs[1]))
	j.wantClean(1000)
	if shared := totalsOf(second).BytesShared; shared < 1000*1000 {
		t.Errorf("only %d bytes were shared", shared)
	}
}

func TestAWriterOutlivesItsOutbox(t *testing.T) {
	t.Parallel()
	s, ctx := newSidecar(t, Config{}), testContext(t)
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1})
	w := client.NewWriter(p, nil, func(dst, v []byte) ([]byte, error) { return append(dst, v...), nil })
	for range 100 { // enough to be lent a block
		ok(t, w.Write(ctx, []byte("before")))
	}
	p.Abort(nil)
	runtime.GC()
	wantError(t, w.Write(ctx, []byte("after")), client.ErrClosed)
	wantError(t, p.Send(ctx, nil, []byte("after")), client.ErrClosed)
}

func TestDroppedWritersGiveTheOutboxBack(t *testing.T) {
	t.Parallel()
	s, ctx := newSidecar(t, Config{}), testContext(t)
	discardAll(t, &Server{addrs: s.addrs[1:]})
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1})
	for range 100 {
		w := client.NewWriter(p, nil, func(dst, v []byte) ([]byte, error) { return append(dst, v...), nil })
		for range 100 {
			ok(t, w.Write(ctx, nil))
		}
	}
	until(t, "records are shared again", func() bool {
		runtime.GC()
		before := totalsOf(s).BytesShared
		ok(t, errors.Join(sendNumbered(ctx, p, 0, 1000, 1000), p.Flush(ctx)))
		return totalsOf(s).BytesShared-before > 1000*1000
	})
}

func TestAClosedConsumerReadsNoRepeatFromARingThatIsGone(t *testing.T) {
	t.Parallel()
	s, j := newSidecar(t, Config{}), newJob(t)
	proxy := newProxy(t, s.Addr())
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1})
	c := newConsumer(t, client.ConsumerConfig{ReadOnly: true, ManualConfirm: true}, proxy.Addr())
	passOne(t, p, c, "hello")
	j.produce(p, 0, 0, 0)
	until(t, "its input has ended", func() bool { _, err := c.Next(j.ctx); return errors.Is(err, io.EOF) })
	before := totalsOf(s).BytesShared
	proxy.CutAll()
	until(t, "all is sent again", func() bool { return totalsOf(s).BytesShared > before })
	c.Confirm()
	c.Close()
	_, err := c.Next(j.ctx)
	wantError(t, err, io.EOF)
}

func TestRingsKeepNoDescriptors(t *testing.T) {
	const consumers = 50
	s := newSidecar(t, Config{})
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: consumers, Partitioner: selector.Rebalance})
	before := openDescriptors(t)
	ok(t, sendNumbered(testContext(t), p, 0, consumers, 8))
	for i := range consumers {
		r, err := newConsumer(t, client.ConsumerConfig{Index: i, ReadOnly: true}, s.Addr()).Next(testContext(t))
		ok(t, err)
		check.Equal(t, inRing(t, r.Value), true)
	}
	if more := openDescriptors(t) - before; more > 2*consumers+10 {
		t.Errorf("both ends of %d connections take %d descriptors", consumers, more)
	}
}

// exchangeOne runs an exchange of one record, which takes two connections.
func exchangeOne(ctx context.Context, addr string, n int) error {
	o := client.Options{Run: fmt.Sprint(n), BufferBytes: 64 << 10}
	p, err := client.NewProducer(client.ProducerConfig{Addr: addr, Exchange: "x", Consumers: 1, MaxRecordBytes: 100, Options: o})
	if err != nil {
		return err
	}
	defer p.Abort(nil)
	c, err := client.NewConsumer(client.ConsumerConfig{Addrs: []string{addr}, Exchange: "x", ReadOnly: n%2 == 0, Options: o})
	if err != nil {
		return err
	}
	defer c.Close() // with the record in hand
	if err := p.Send(ctx, nil, []byte("hello")); err != nil {
		return err
	}
	r, err := c.Next(ctx)
	if err == nil && !bytes.Equal(r.Value, []byte("hello")) {
		err = errors.New("the record is altered")
	}
	return err
}

func TestTenThousandConnectionsLeaveNoMappingOrDescriptor(t *testing.T) {
	s := newSidecar(t, Config{})
	ok(t, exchangeOne(testContext(t), s.Addr(), 0))
	wantIdle(t, s)
	descriptors, regions := openDescriptors(t), len(mappings(t, ""))
	group, ctx := errgroup.WithContext(testContext(t))
	group.SetLimit(8)
	for n := range 5000 {
		group.Go(func() error { return exchangeOne(ctx, s.Addr(), 1+n) })
	}
	ok(t, group.Wait())
	wantIdle(t, s)
	if shared := totalsOf(s).BytesShared; shared < 5000*(39+31) { // a Batch frame, and a fragment
		t.Errorf("only %d bytes were shared", shared)
	}
	until(t, "the descriptors are closed", func() bool { return openDescriptors(t) <= descriptors })
	check.Prints(t, mappings(t, "memfd:shuffled"), "[]")
	if now := len(mappings(t, "")); now > regions+200 { // the runtime has some for each thread
		t.Errorf("%d mappings have become %d", regions, now)
	}
}
