package server

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/selector"
)

var largestRecord = flag.Int("largest", 8<<20, "the record size for TestEightOfTheLargestRecords")

func TestTooFewBuffersRefusesTheNewExchangeOnly(t *testing.T) {
	s, j := newDaemon(t, withPool(0)), newJob(t)
	running := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1})
	j.consume(newConsumer(t, client.ConsumerConfig{}, s.Addr()))
	ok(t, sendNumbered(j.ctx, running, 0, 10, 100))
	ok(t, running.Flush(j.ctx))

	big := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Exchange: "big", Producers: 200, Consumers: 200})
	wantError(t, big.Close(j.ctx), client.ErrNoMemory, "needs", "free", "--memory")
	j.produce(running, 10, 50_000, 100)
	j.wantClean(50_000)
	wantIdle(t, s)
}

func TestEightOfTheLargestRecordsInTheSmallestPool(t *testing.T) {
	config := client.ProducerConfig{Producers: 8, Consumers: 2, Partitioner: selector.Rebalance, MaxRecordBytes: *largestRecord}
	config.Addr = newDaemon(t, withPool(0)).Addr()
	j := newJob(t)
	refusal := newProducer(t, config).Close(j.ctx)
	wantError(t, refusal, client.ErrNoMemory)
	needed, err := strconv.Atoi(regexp.MustCompile(`needs (\d+)`).FindStringSubmatch(refusal.Error())[1])
	ok(t, err)

	s := newDaemon(t, withPool((needed+32<<10-1)&^(32<<10-1)))
	for config.Addr, config.Index = s.Addr(), 0; config.Index < 8; config.Index++ {
		j.produce(newProducer(t, config), 0, 2, *largestRecord-8)
	}
	for i := range 2 {
		j.consume(newConsumer(t, client.ConsumerConfig{Index: i}, s.Addr()))
	}
	j.wantClean(16)
	wantIdle(t, s)
}

func openDescriptors(t *testing.T) int {
	entries, err := os.ReadDir("/dev/fd")
	ok(t, err)
	return len(entries)
}

func TestHangingUpInMidFrameLeaksNothing(t *testing.T) {
	s := newDaemon(t, Config{MemoryBytes: 512 << 20})
	idleGoroutines, idleDescriptors := goleak.IgnoreCurrent(), openDescriptors(t)
	for i := range 1000 {
		hello, size := producerHello("x", 0), 50_000
		hello.Grace = 20 * time.Millisecond
		hello.Timeout = time.Second
		p := greetAs(t, s.Addr(), hello)
		p.hear(frame.TypeCredit)
		if i%10 == 0 {
			size = 500_000
			p.say(frame.AppendNumbers(nil, frame.TypeBacklog, uint64(frame.Cost(1, size+10, 1)), 1<<20))
			p.hear(frame.TypeCredit)
		}
		p.say(batchFrame(frame.Batch{Count: 1, Body: frame.AppendRecord(nil, nil, make([]byte, size))})[:size/2])
		p.Close()
	}
	wantIdle(t, s)
	until(t, "descriptors are back", func() bool { return openDescriptors(t) <= idleDescriptors })
	goleak.VerifyNone(t, idleGoroutines)
}

func TestNewcomersWaitOrAreRefusedWhileConsumersStall(t *testing.T) {
	s, ctx := newDaemon(t, withPool(24<<20)), testContext(t)
	config := client.ProducerConfig{Addr: s.Addr(), Open: true, Consumers: 1, Unbounded: true, Options: client.Options{BufferBytes: 64 << 20}}
	j := newJob(t)
	j.produce(newProducer(t, config), 0, 2000, 10_000)
	until(t, "all that is lendable is used", func() bool { return statusOf(s, "x").UsedBytes > 11<<20 })

	const newcomers = 500
	results := make(chan error, newcomers)
	for config.Index = 1; config.Index <= newcomers; config.Index++ {
		p := newProducer(t, config)
		go func() {
			_ = sendNumbered(ctx, p, 0, 10, 10_000) // Close returns the same error
			results <- p.Close(ctx)
		}()
	}
	until(t, "each is admitted or refused", func() bool { return len(results)+len(statusOf(s, "x").Producers)-1 == newcomers })
	refused := len(results)
	for range refused {
		wantError(t, <-results, client.ErrNoMemory, "--memory")
	}
	if stats := s.shared.Pool.Stats(); refused == 0 || refused == newcomers || stats.Free() < 0 {
		t.Fatalf("%d were refused, and the pool is %+v", refused, stats)
	}

	l := &tally{}
	stop := readUntilStopped(newJob(t), l, newConsumer(t, client.ConsumerConfig{}, s.Addr()))
	for range newcomers - refused {
		ok(t, <-results)
	}
	ok(t, j.group.Wait())
	if stop(); l.count != 2000+10*(newcomers-refused) {
		t.Fatalf("%d records from %d newcomers", l.count, newcomers-refused)
	}
}

func TestASlowConsumerSlowsItsProducerAndIsNotDropped(t *testing.T) {
	const records, size, buffer = 20_000, 200, 256 << 10
	s, j := newDaemon(t, Config{}), newJob(t)
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1, Options: client.Options{BufferBytes: buffer}})
	c := newConsumer(t, client.ConsumerConfig{}, s.Addr())
	j.produce(p, 0, records, size)
	l := &tally{}
	for r, err := range c.Records(j.ctx) {
		ok(t, err)
		ok(t, l.add(r))
		if l.count%100 == 0 {
			time.Sleep(time.Millisecond)
			if ahead := int(statusOf(s, "x").Records) - l.count; ahead > buffer/size {
				t.Fatalf("the producer is %d records ahead, and its buffer holds %d", ahead, buffer/size)
			}
		}
	}
	j.tallies = []*tally{l}
	j.wantClean(records)
}

func TestAFrozenExchangeDoesNotHoldUpAnother(t *testing.T) {
	s, frozen := newDaemon(t, withPool(0)), newJob(t)
	config := client.ProducerConfig{Addr: s.Addr(), Consumers: 1, Unbounded: true, Options: client.Options{BufferBytes: 64 << 20}, MaxRecordBytes: 1 << 18}
	frozen.produce(newProducer(t, config), 0, 10_000, 1000)
	until(t, "it holds all that is lendable", func() bool { return statusOf(s, "x").UsedBytes >= s.shared.Pool.Stats().Total/2 })

	other := newJob(t)
	config.Exchange = "other"
	other.produce(newProducer(t, config), 0, 30, 200_000)
	other.consume(newConsumer(t, client.ConsumerConfig{Exchange: "other"}, s.Addr()))
	other.wantClean(30)
	frozen.consume(newConsumer(t, client.ConsumerConfig{}, s.Addr()))
	frozen.wantClean(10_000)
	wantIdle(t, s)
}

func TestAStreamThatExpandsBeyondItsCreditEndsOnlyItself(t *testing.T) {
	s := newDaemon(t, Config{})
	for codec, compression := range map[frame.Features]client.Compression{frame.FeatureS2: client.CompressionS2, frame.FeatureZstd: client.CompressionZstd} {
		j, o := newJob(t), client.Options{Compression: compression}
		j.produce(newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1, Options: o}), 0, 1000, 20_000)
		j.consume(newConsumer(t, client.ConsumerConfig{Options: o}, s.Addr()))

		hello := producerHello(fmt.Sprint("bomb", codec), 1)
		hello.Features = codec
		bomb := greetAs(t, s.Addr(), hello)
		bomb.hear(frame.TypeCredit)
		var packed bytes.Buffer
		w, err := stream.Compress(&packed, codec)
		ok(t, err)
		for seq := range uint64(200) {
			_, err = w.Write(batchFrame(frame.Batch{Count: 1, Seq: seq, Body: frame.AppendRecord(nil, nil, make([]byte, 60_000))}))
			ok(t, err)
		}
		ok(t, w.Flush())
		bomb.say(packed.Bytes())
		wantError(t, bomb.lastWord(), frame.CodeOverrun)

		hello.Resume = true
		junk := greetAs(t, s.Addr(), hello)
		junk.hear(frame.TypeWelcome)
		junk.say(frame.AppendNumbers(nil, frame.TypePacked, 1<<63-1))
		wantError(t, junk.lastWord(), frame.CodeMalformed, "compressed block")
		j.wantClean(1000)
	}
}

func TestTheContainersLimitDecidesTheBudget(t *testing.T) {
	defer func(real func() int) { containerLimit = real }(containerLimit)
	containerLimit = func() int { return 128 << 20 }
	var log bytes.Buffer
	newDaemon(t, Config{Logger: zerolog.New(zerolog.SyncWriter(&log)).Level(zerolog.InfoLevel)}).Close()
	if want := `"memory":"96 MiB"`; !strings.Contains(log.String(), want) || !strings.Contains(log.String(), `"container_limit":"128 MiB"`) {
		t.Errorf("the log lacks %s: %s", want, &log)
	}
	for memory, words := range map[int]string{256 << 20: "above the container's limit of 128 MiB", 1 << 20: "at least 32 MiB"} {
		if _, err := Start(Config{Listen: []string{"127.0.0.1:0"}, MemoryBytes: memory}); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%d bytes: got %v", memory, err)
		}
	}
}

// churn has n producers join an open exchange, send a record and leave.
func churn(t testing.TB, s *Server, n int) {
	j := newJob(t)
	j.group.SetLimit(8)
	for range n {
		j.group.Go(func() error {
			p, err := client.NewProducer(client.ProducerConfig{Addr: s.Addr(), Exchange: "x", Open: true, Consumers: 1})
			if err != nil {
				return err
			}
			_ = p.Send(j.ctx, nil, nil) // Close returns the same error
			return p.Close(j.ctx)
		})
	}
	ok(t, j.group.Wait())
}

func discardAll(t testing.TB, s *Server) {
	ctx, stop := context.WithCancel(context.Background())
	c, done := newConsumer(t, client.ConsumerConfig{}, s.Addr()), make(chan struct{})
	go func() {
		defer close(done)
		for err := error(nil); err == nil; {
			_, err = c.NextBatch(ctx)
		}
	}()
	t.Cleanup(func() { stop(); <-done })
}

func TestChurnLeavesNothingBehind(t *testing.T) {
	s := newDaemon(t, Config{})
	discardAll(t, s)
	churn(t, s, 1)
	until(t, "the first has gone", func() bool { return len(statusOf(s, "x").Producers) == 0 })
	before := s.shared.Pool.Stats()
	churn(t, s, 300)
	until(t, "the claim is what it was", func() bool {
		now := s.shared.Pool.Stats()
		return now.Free() == before.Free() && statusOf(s, "x").Records == 301
	})
}

// BenchmarkChurn reports the live heap of the daemon and the consumer together, after each
// 10,000 producers. The first of them fill the daemon's tombstones.
func BenchmarkChurn(b *testing.B) {
	s := newDaemon(b, Config{})
	discardAll(b, s)
	for round := range 5 {
		churn(b, s, min(1, round)*10_000)
		runtime.GC()
		runtime.GC()
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		b.ReportMetric(float64(m.HeapAlloc)/(1<<20), fmt.Sprintf("MiB-after-%d0k", round))
	}
}
