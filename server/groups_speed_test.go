package server

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/selector"
)

// BenchmarkGroup sends records of 100 bytes from four producers to four fixed consumers, and to
// four members over more partitions. An operation is one record.
func BenchmarkGroup(b *testing.B) {
	for _, transport := range []string{"tcp", "unix"} {
		for _, shape := range []struct {
			name       string
			partitions int
		}{{"fixed", 4}, {"64", 64}, {"1024", 1024}} {
			b.Run(transport+"/"+shape.name, func(b *testing.B) {
				config := Config{}
				if transport == "unix" {
					config.Listen = []string{"unix:" + filepath.Join(b.TempDir(), "s")}
				}
				benchmarkFourToFour(b, newDaemon(b, config).Addr(), shape.partitions, shape.name != "fixed")
			})
		}
	}
}

func benchmarkFourToFour(b *testing.B, addr string, partitions int, group bool) {
	const clients = 4
	j := newJob(b)
	var read, owned atomic.Int64
	var producers []*client.Producer
	for i := range clients {
		producers = append(producers, newProducer(b, client.ProducerConfig{Addr: addr, Producers: clients, Index: i, Consumers: partitions, KeyType: selector.Int64}))
		config := client.ConsumerConfig{Index: i, ReadOnly: true}
		if group {
			config = client.ConsumerConfig{Group: true, ReadOnly: true, OnEvent: countOwned(&owned)}
		}
		c := newConsumer(b, config, addr)
		j.group.Go(func() error {
			for {
				batch, err := c.NextBatch(j.ctx)
				if read.Add(int64(len(batch))); errors.Is(err, io.EOF) {
					return nil
				} else if err != nil {
					return err
				}
			}
		})
	}
	until(b, "every partition has an owner", func() bool { return !group || owned.Load() == int64(partitions) })
	b.ResetTimer()
	for i, p := range producers {
		j.group.Go(func() error { return sendRandomKeys(j.ctx, p, (b.N+i)/clients) })
	}
	ok(b, j.group.Wait())
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds()/1e6, "Mrecords/s")
	if read.Load() != int64(b.N) {
		b.Fatalf("%d of %d records arrived", read.Load(), b.N)
	}
}

func countOwned(owned *atomic.Int64) func(client.Event) error {
	return func(e client.Event) error {
		owned.Add(map[client.EventKind]int64{client.EventAssigned: 1, client.EventRevoked: -1}[e.Kind])
		return nil
	}
}

func sendRandomKeys(ctx context.Context, p *client.Producer, n int) error {
	records := make([]client.Record, 256)
	for i := range records {
		records[i] = client.Record{Key: make([]byte, 8), Value: make([]byte, 92)}
	}
	for ; n > 0; n -= len(records) {
		for _, r := range records {
			binary.BigEndian.PutUint64(r.Key, rand.Uint64())
		}
		if _, err := p.SendBatch(ctx, records[:min(n, len(records))]); err != nil {
			return err
		}
	}
	return p.Close(ctx)
}

// BenchmarkHandover has a fourth member join and leave, as one operation, while a record goes to
// each of 64 partitions every millisecond. A partition's pause is from its old owner's Revoked to the
// new owner's first record. The delay of records to partitions that stay is set against that of all
// records when nothing moves.
func BenchmarkHandover(b *testing.B) {
	const partitions = 64
	addr, j := newDaemon(b, Config{}).Addr(), newJob(b)
	var (
		mu                     sync.Mutex
		start                  = time.Now()
		revokedAt              [partitions]time.Duration
		movedAt                [partitions]time.Duration
		pauses, stayed, atRest []time.Duration
		delays                 = &[]time.Duration{}
		owned                  atomic.Int64
	)
	join := func() (leave func()) {
		c := newConsumer(b, client.ConsumerConfig{Group: true, OnEvent: func(e client.Event) error {
			if _ = countOwned(&owned)(e); e.Kind != client.EventRevoked {
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			revokedAt[e.Partition] = time.Since(start)
			return e.HandOver(make([]byte, 1<<10))
		}}, addr)
		return readInBackground(j, c, func(r client.Record) {
			mu.Lock()
			defer mu.Unlock()
			now, sentAt := time.Since(start), time.Duration(binary.BigEndian.Uint64(r.Value))
			if since := revokedAt[r.Partition]; since > 0 {
				pauses, revokedAt[r.Partition], movedAt[r.Partition] = append(pauses, now-since), 0, now
			} else if sentAt > movedAt[r.Partition] {
				*delays = append(*delays, now-sentAt)
			}
		})
	}
	p := newProducer(b, client.ProducerConfig{Addr: addr, Consumers: partitions, Partitioner: selector.Rebalance})
	sending, stop := context.WithCancel(j.ctx)
	defer stop()
	go func() {
		for ticks := time.Tick(time.Millisecond); sending.Err() == nil; <-ticks {
			for range partitions {
				_ = p.Send(sending, nil, binary.BigEndian.AppendUint64(nil, uint64(time.Since(start)))) // fails only once it is stopped
			}
		}
	}()
	for range 3 {
		defer join()()
	}
	until(b, "every partition has an owner", func() bool { return owned.Load() == partitions })
	measure := func(into *[]time.Duration, f func()) {
		time.Sleep(50 * time.Millisecond)
		mu.Lock()
		delays, pauses = into, nil
		mu.Unlock()
		f()
	}
	measure(&atRest, func() { time.Sleep(time.Second) })
	measure(&stayed, func() {
		for b.Loop() {
			leave := join()
			time.Sleep(20 * time.Millisecond)
			leave()
			time.Sleep(20 * time.Millisecond)
		}
	})
	mu.Lock()
	defer mu.Unlock()
	b.ReportMetric(float64(len(pauses))/float64(b.N), "moves/op")
	for name, all := range map[string][]time.Duration{"pause": pauses, "stayed": stayed, "rest": atRest} {
		slices.Sort(all)
		b.ReportMetric(all[len(all)/2].Seconds()*1e3, name+"-p50-ms")
		b.ReportMetric(all[len(all)*99/100].Seconds()*1e3, name+"-p99-ms")
	}
}

// readInBackground passes c's records to f, until the function that it returns has closed c.
func readInBackground(j *job, c *client.Consumer, f func(client.Record)) (stop func()) {
	reading, cancel := context.WithCancel(j.ctx)
	var reader sync.WaitGroup
	reader.Go(func() {
		defer c.Close()
		for r, err := range c.Records(reading) {
			if err == nil {
				f(r)
			} else if reading.Err() == nil {
				j.t.Error(err)
			}
		}
	})
	return func() {
		cancel()
		reader.Wait()
	}
}
