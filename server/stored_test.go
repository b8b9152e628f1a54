package server

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/internal/store"
	"github.com/shuffled-dev/shuffled/internal/testkit/faultproxy"
	"github.com/shuffled-dev/shuffled/selector"
)

// depot is a daemon with a data directory, behind an address that outlives it.
type depot struct {
	*Server
	t     testing.TB
	proxy *faultproxy.Proxy
	addr  string
	dir   string
	start func() *Server
}

func newDepot(t testing.TB, c Config) *depot {
	c.DataDir = filepath.Join(t.TempDir(), "data")
	d := &depot{t: t, dir: c.DataDir, start: func() *Server { return newDaemon(t, c) }}
	d.Server = d.start()
	d.proxy = newProxy(t, d.Addr())
	d.addr = d.proxy.Addr()
	return d
}

func (d *depot) restart() {
	crash(d.proxy, d.Server)
	d.Server = d.start()
	d.proxy.SetTarget(d.Addr())
}

// files returns the paths that match a pattern, in the order of their names.
func (d *depot) files(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(d.dir, pattern))
	ok(d.t, err)
	return paths
}

func (d *depot) wantEmpty() {
	d.t.Helper()
	until(d.t, "the directory is empty", func() bool { return len(d.files("*")) == 0 && d.storedStatus().UsedBytes == 0 })
}

func (d *depot) run() (first store.RunStatus) {
	if runs := d.storedStatus().Runs; len(runs) > 0 {
		return runs[0]
	}
	return first
}

// storing is a stored producer's configuration, with int64 keys as sendNumbered makes them.
func storing(addr string, index, producers, consumers int) client.ProducerConfig {
	return client.ProducerConfig{Addr: addr, Store: true, Index: index, Producers: producers, Consumers: consumers, KeyType: selector.Int64}
}

func storeNumbered(t testing.TB, c client.ProducerConfig, from, to, size int) error {
	p, ctx := newProducer(t, c), testContext(t)
	if err := sendNumbered(ctx, p, from, to, size); err != nil {
		return err
	}
	return p.Close(ctx)
}

// readNumbers returns the numbers of a consumer's records, sorted, as far as it got.
func readNumbers(t testing.TB, c client.ConsumerConfig, addrs ...string) (numbers []int, err error) {
	consumer, order := newConsumer(t, c, addrs...), map[int]*tally{}
	defer consumer.Close()
	for r, readErr := range consumer.Records(testContext(t)) {
		if err = readErr; err != nil {
			break
		}
		if order[r.Partition] == nil {
			order[r.Partition] = &tally{}
		}
		ok(t, order[r.Partition].add(r))
		numbers = append(numbers, int(binary.BigEndian.Uint64(r.Value)))
	}
	slices.Sort(numbers)
	return numbers, err
}

// wantNumbers reads the records from 0 up to but not including count, each once.
func wantNumbers(t testing.TB, count int, c client.ConsumerConfig, addrs ...string) {
	t.Helper()
	numbers, err := readNumbers(t, c, addrs...)
	ok(t, err)
	for i, n := range numbers {
		if n != i {
			t.Fatalf("got record %d in place of %d", n, i)
		}
	}
	if len(numbers) != count {
		t.Fatalf("got %d records, want %d", len(numbers), count)
	}
}

func TestEveryPartitionerCanBeStoredAcrossDaemons(t *testing.T) {
	t.Parallel()
	const producers, consumers, each = 3, 3, 3000
	a, b := newDepot(t, Config{}), newDepot(t, Config{})
	for partitioner := selector.Hash; partitioner <= selector.Custom; partitioner++ {
		name, want := partitioner.String(), make([][]int, consumers)
		for index := range producers {
			c := storing([]string{a.addr, b.addr}[index%2], index, producers, consumers)
			if c.Exchange, c.Partitioner, c.BufferBytes = name, partitioner, 128<<10; partitioner == selector.Custom {
				c.PartitionFunc = func(key []byte, n int) int { return int(key[7]) % n }
			}
			ok(t, storeNumbered(t, c, index*each, (index+1)*each, 100))
			s := selector.New(selector.Config{Partitioner: partitioner, KeyType: selector.Int64, Producers: producers, Consumers: consumers, KeyGroups: selector.MaxKeyGroups}, index, uint64(index))
			for i := range each {
				key := binary.BigEndian.AppendUint64(nil, uint64(index*each+i))
				for channel := range want {
					if partitioner == selector.Broadcast || channel == s.Select(uint64(i), key) || c.PartitionFunc != nil && channel == c.PartitionFunc(key, consumers) {
						want[channel] = append(want[channel], index*each+i)
					}
				}
			}
		}
		for _, span := range [][2]int{{0, 0}, {1, 1}, {2, 2}, {2, 2}, {0, 1}, {1, 2}} {
			got, err := readNumbers(t, client.ConsumerConfig{Exchange: name, Index: span[0], LastIndex: span[1]}, a.addr, b.addr)
			if all := slices.Sorted(slices.Values(slices.Concat(want[span[0] : span[1]+1]...))); err != nil || !slices.Equal(got, all) {
				t.Errorf("%v, channels %v: got %d records and %v, want %d", partitioner, span, len(got), err, len(all))
			}
		}
	}
}

func TestStoredExchangesWorkOnEveryKindOfLink(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "t") // t.TempDir is too long for a socket
	ok(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	daemonTLS, clientTLS := tlsPair(t)
	d := newDepot(t, Config{TLS: daemonTLS, Token: "secret", Listen: []string{"127.0.0.1:0", "unix:" + filepath.Join(dir, "s")}})
	for _, addr := range d.addrs {
		for codec := range client.CompressionZstd + 1 {
			c := storing(addr, 0, 1, 8)
			c.Options = client.Options{Run: withNewID().Run, Token: "secret", TLS: clientTLS, Compression: codec, Checksum: client.Checksum(codec)}
			ok(t, storeNumbered(t, c, 0, 5000, 300))
			wantNumbers(t, 5000, client.ConsumerConfig{LastIndex: 7, Options: c.Options}, addr)
		}
	}
	_, err = readNumbers(t, client.ConsumerConfig{LastIndex: 7, Options: client.Options{TLS: clientTLS}}, d.Addr())
	wantError(t, err, client.ErrUnauthorized)
}

func TestStoredRecordsGetThroughLinksThatAreAlwaysCutShort(t *testing.T) {
	t.Parallel()
	d := newDepot(t, Config{})
	d.proxy.OnLink(func(l *faultproxy.Link) {
		l.CutAfter(faultproxy.ToClient, 400_000)
		l.CutAfter(faultproxy.ToTarget, 400_000)
	})
	ok(t, storeNumbered(t, storing(d.addr, 0, 1, 2), 0, 4000, 1000))
	wantNumbers(t, 4000, client.ConsumerConfig{LastIndex: 1}, d.addr)
}

func TestConsumersMayWaitForAStoredExchange(t *testing.T) {
	t.Parallel()
	d, spare, j := newDepot(t, Config{}), newDepot(t, Config{}), newJob(t)
	j.consume(newConsumer(t, client.ConsumerConfig{}, d.addr, spare.addr))
	ranged := newConsumer(t, client.ConsumerConfig{Index: 1, LastIndex: 2, ManualConfirm: true}, d.addr)
	until(t, "both consumers wait", func() bool { return len(statusOf(d.Server, "x").Consumers) == 1 && d.run().Readers == 1 })
	if batch, err := ranged.TryNextBatch(); batch != nil || err != nil {
		t.Fatalf("got %d records and %v before any producer", len(batch), err)
	}

	c := storing(d.addr, 0, 2, 3)
	c.Partitioner, c.CSVHeader = selector.Global, true
	ok(t, storeNumbered(t, c, 0, 0, 0)) // its input is empty, and so is its header
	saysItWaitsFor(t, ranged, "producer 1")
	c.Index, c.Schema = 1, "a,b"
	j.produce(newProducer(t, c), 0, 20000, 50)
	j.wantClean(20000)
	if schema, err := ranged.Schema(t.Context()); schema != "a,b" || err != nil {
		t.Errorf("got the schema %q and %v", schema, err)
	}
	_, err := ranged.Next(t.Context())
	wantError(t, err, io.EOF)
	_, err = ranged.Checkpoint(1)
	wantError(t, err, client.ErrInvalid, "stored")
	ranged.Close()
	_, err = ranged.Next(t.Context())
	wantError(t, err, client.ErrClosed)
}

func TestAStoredRecordMayBeLargerThanEveryBuffer(t *testing.T) {
	t.Parallel()
	d := newDepot(t, Config{})
	c := storing(d.addr, 0, 1, 2)
	c.MaxRecordBytes, c.BufferBytes = 6<<20, 256<<10
	ok(t, storeNumbered(t, c, 0, 4, 5<<20))
	d.restart()
	wantNumbers(t, 4, client.ConsumerConfig{LastIndex: 1, Options: client.Options{BufferBytes: 1}}, d.addr)
}

func TestAStoredProducerAndConsumerOutliveTheDaemon(t *testing.T) {
	t.Parallel()
	const rounds, each = 4, 6000
	d, ctx := newDepot(t, Config{}), testContext(t)
	c := storing(d.addr, 0, 1, 1)
	c.BufferBytes = 1 << 20
	p := newProducer(t, c)
	for round := range rounds {
		ok(t, sendNumbered(ctx, p, round*each, (round+1)*each, 1000))
		if round%2 == 0 {
			ok(t, p.Flush(ctx))
		}
		d.restart()
	}
	ok(t, p.Close(ctx))

	consumer, read := newConsumer(t, client.ConsumerConfig{Options: client.Options{BufferBytes: 64 << 10}}, d.addr), &tally{}
	for r, err := range consumer.Records(ctx) {
		ok(t, err)
		if ok(t, read.add(r)); read.count%each == 1 {
			d.restart()
		}
	}
	if read.count != rounds*each || len(d.files("*")) != 2 {
		t.Errorf("read %d records, and the directory holds %v", read.count, d.files("*"))
	}
}

func TestTheFirstAttemptToCommitWins(t *testing.T) {
	t.Parallel()
	d, other, ctx := newDepot(t, Config{}), newDepot(t, Config{}), testContext(t)
	c := storing(d.addr, 0, 1, 4)
	c.Partitioner = selector.Shuffle
	aborted, slow := newProducer(t, c), newProducer(t, c)
	ok(t, errors.Join(sendNumbered(ctx, aborted, 7, 500, 20), aborted.Flush(ctx), sendNumbered(ctx, slow, 0, 10, 20), slow.Flush(ctx)))
	aborted.Abort(nil)
	ok(t, storeNumbered(t, c, 0, 1000, 20))
	ok(t, errors.Join(sendNumbered(ctx, slow, 10, 1000, 20), slow.Close(ctx))) // the same records, in other batches
	wantError(t, storeNumbered(t, c, 1, 1001, 20), client.ErrConflict, "producer 0", "differs", "--run", "shuffled cancel")
	until(t, "the losers' files are gone", func() bool { return len(d.files("*")) == 2 })
	all := client.ConsumerConfig{LastIndex: 3}
	c.Addr = other.addr
	ok(t, storeNumbered(t, c, 0, 1000, 20))
	wantNumbers(t, 1000, all, d.addr, other.addr)

	ok(t, cancelAt(t, withoutID(), other.addr))
	ok(t, storeNumbered(t, c, 1, 1001, 20))
	_, err := readNumbers(t, all, d.addr, other.addr)
	wantError(t, err, client.ErrConflict, "producer 0", d.addr, other.addr)

	crash(other.proxy, other.Server)
	all.Grace = time.Second
	_, err = readNumbers(t, all, other.addr, d.addr)
	wantError(t, err, client.ErrUnavailable, other.addr)
}

func TestARunIsStoredOrInMemoryButNotBoth(t *testing.T) {
	t.Parallel()
	d, ctx := newDepot(t, Config{}), testContext(t)
	stored := storing(d.addr, 0, 2, 1)
	live := stored
	live.Store, live.Index = false, 1
	ok(t, storeNumbered(t, stored, 0, 10, 8))
	wantError(t, newProducer(t, live).Close(ctx), client.ErrConflict, "--store", "shuffled cancel")
	stored.Consumers = 2
	wantError(t, storeNumbered(t, stored, 0, 10, 8), client.ErrConflict, "consumers 1", "consumers 2")
	_, err := readNumbers(t, client.ConsumerConfig{Index: 1}, d.addr)
	wantError(t, err, client.ErrInvalid, "index 1 is out of range")
	_, err = readNumbers(t, client.ConsumerConfig{Group: true}, d.addr)
	wantError(t, err, client.ErrConflict, "--index")

	stored.Exchange, live.Exchange = "y", "y"
	newProducer(t, live)
	until(t, "the run in memory is declared", func() bool { return len(statusOf(d.Server, "y").Producers) == 1 })
	wantError(t, storeNumbered(t, stored, 0, 10, 8), client.ErrConflict, "in memory", "--store")
}

func TestAStoredExchangeRefusesWhatItCannotKeep(t *testing.T) {
	t.Parallel()
	c := storing(newDepot(t, Config{}).addr, 0, 1, 1)
	wantError(t, newProducer(t, c).Barrier(t.Context(), 1), client.ErrInvalid, "stored")
	c.Exchange, c.Open, c.Producers = "x", true, 0
	_, err := client.NewProducer(c)
	wantError(t, err, client.ErrInvalid, "--producers")
	_, err = client.NewConsumer(client.ConsumerConfig{Exchange: "x", Index: 3, LastIndex: 2})
	wantError(t, err, client.ErrInvalid, "range")
}

func TestCancellingRemovesAStoredRunAndFailsItsClients(t *testing.T) {
	t.Parallel()
	d, ctx, run := newDepot(t, Config{}), testContext(t), withNewID()
	mine := filepath.Join(d.dir, "notes.data")
	ok(t, os.WriteFile(mine, []byte("not the daemon's"), 0o600))
	c := storing(d.addr, 0, 2, 1)
	c.Options = run
	ok(t, storeNumbered(t, c, 0, 100, 8))
	c.Index = 1
	p, consumer := newProducer(t, c), newConsumer(t, client.ConsumerConfig{Options: run}, d.addr)
	ok(t, errors.Join(sendNumbered(ctx, p, 0, 100, 8), p.Flush(ctx)))
	d.restart()

	ok(t, cancelAt(t, run, d.addr))
	wantError(t, p.Close(ctx), client.ErrCancelled)
	_, err := consumer.Next(ctx)
	wantError(t, err, client.ErrCancelled)
	wantError(t, cancelAt(t, run, d.addr), client.ErrAlreadyFinished)
	ok(t, os.Remove(mine))
	d.wantEmpty()
}

func TestWhatGoesUnusedIsRemoved(t *testing.T) {
	t.Parallel()
	d, ctx := newDepot(t, Config{Keep: 200 * time.Millisecond}), testContext(t)
	c := storing(d.addr, 1, 2, 1)
	c.Grace = time.Second
	p := newProducer(t, c)
	ok(t, errors.Join(sendNumbered(ctx, p, 0, 100, 8), p.Flush(ctx)))
	ok(t, storeNumbered(t, storing(d.addr, 0, 2, 1), 0, 100, 8))
	sever(d.proxy)
	ok(t, d.Wait(ctx))
	d.wantEmpty()
	if totals := d.storedStatus().Totals; totals.Expired != 1 || totals.Failed != 1 {
		t.Errorf("got %+v", totals)
	}
}

func TestShuttingDownLetsAStoredProducerFinish(t *testing.T) {
	t.Parallel()
	d, ctx := newDepot(t, Config{}), testContext(t)
	p := newProducer(t, storing(d.addr, 0, 1, 1))
	ok(t, errors.Join(sendNumbered(ctx, p, 0, 100, 8), p.Flush(ctx)))
	done := make(chan error, 1)
	go func() { done <- d.Shutdown(context.Background()) }()
	until(t, "the daemon drains", d.shared.Draining.Load)
	late := storing(d.addr, 0, 1, 1)
	late.Exchange = "new"
	waiting := newProducer(t, late)
	until(t, "new work is refused", func() bool { return strings.Contains(waiting.WaitingFor(), "shutting down") })
	ok(t, errors.Join(p.Close(ctx), <-done))
	d.restart()
	wantNumbers(t, 100, client.ConsumerConfig{}, d.addr)
}

func TestStoredClientsTakeTurnsAtMemoryAndGiveItBack(t *testing.T) {
	t.Parallel()
	d := newDepot(t, Config{MemoryBytes: minMemoryBytes})
	before, j := d.shared.Pool.Stats(), newJob(t)
	for i := range 4 { // more than fit at once
		j.produce(newProducer(t, storing(d.addr, i, 4, 200)), i*20000, (i+1)*20000, 100)
	}
	ok(t, j.group.Wait())
	wantNumbers(t, 80000, client.ConsumerConfig{LastIndex: 199}, d.addr)
	ok(t, cancelAt(t, withoutID(), d.addr))
	until(t, "the pool is as it was", func() bool { return d.shared.Pool.Stats() == before })
}

func TestAbortingBeforeTheFirstReadOfAStoredExchangeIsNoError(t *testing.T) {
	t.Parallel()
	d := newDepot(t, Config{})
	ok(t, storeNumbered(t, storing(d.addr, 0, 1, 1), 0, 10, 8))
	ok(t, newConsumer(t, client.ConsumerConfig{}, d.addr).Abort(nil))
	wantNumbers(t, 10, client.ConsumerConfig{}, d.addr)
}
