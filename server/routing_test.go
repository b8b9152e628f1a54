package server

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/selector"
)

// Flink's traces of real jobs, through a real daemon.
func TestRecordsLandWhereFlinkPutThem(t *testing.T) {
	text, err := os.ReadFile("../selector/testdata/partitioners.json")
	ok(t, err)
	var vectors struct {
		Cases []struct {
			Partitioner, Fails string
			P, C, Returns      int
			Delivered          [][][]int
		}
	}
	ok(t, json.Unmarshal(text, &vectors))
	s, ctx := newDaemon(t, Config{}), testContext(t)
	for n, v := range vectors.Cases {
		config := client.ProducerConfig{Addr: s.Addr(), Exchange: fmt.Sprint(n), Producers: v.P, Consumers: v.C, KeyType: selector.Int32, KeyGroups: 128}
		if config.Partitioner.UnmarshalText([]byte(v.Partitioner)) != nil || v.Partitioner == "rebalance" || v.Partitioner == "shuffle" {
			continue // those traces are random samples
		}
		if v.Partitioner == "custom" {
			config.PartitionFunc = func([]byte, int) int { return v.Returns }
		}
		if v.Fails != "" {
			p, err := client.NewProducer(config)
			if v.Fails == "run" {
				ok(t, err)
				err = p.Send(ctx, nil, nil)
				p.Abort(nil)
			}
			wantError(t, err, client.ErrInvalid)
			continue
		}

		j, got := newJob(t), make([][][]int, v.P)
		for i := range v.P {
			config.Index, got[i] = i, make([][]int, len(v.Delivered[i]))
			p := newProducer(t, config)
			for s := range v.Delivered[i] {
				ok(t, p.Send(ctx, binary.BigEndian.AppendUint32(nil, uint32(1000*i+s)), []byte{byte(s)}))
			}
			j.produce(p, 0, 0, 0)
		}
		for i := range v.C { // one after another: none has to wait for a later one
			for r, err := range newConsumer(t, client.ConsumerConfig{Exchange: config.Exchange, Index: i}, s.Addr()).Records(ctx) {
				ok(t, err)
				got[r.Producer][r.Value[0]] = append(got[r.Producer][r.Value[0]], i)
			}
		}
		j.wantClean(0)
		if !reflect.DeepEqual(got, v.Delivered) {
			t.Errorf("%s %d x %d: got %v, want %v", v.Partitioner, v.P, v.C, got, v.Delivered)
		}
	}
}

func TestEveryTransportCarriesSmallAndLargeRecords(t *testing.T) {
	dir, err := os.MkdirTemp("", "sh") // t.TempDir can be too long for a socket
	ok(t, err)
	defer os.RemoveAll(dir)
	s := newDaemon(t, Config{Listen: []string{"127.0.0.1:0", "unix:" + filepath.Join(dir, "s")}})
	for _, addr := range s.addrs {
		for _, o := range []client.Options{{}, {Checksum: client.ChecksumOn, BufferBytes: 1}, {Compression: client.CompressionS2}, {Compression: client.CompressionZstd}} {
			for _, partitioner := range []selector.Partitioner{selector.Rebalance, selector.Broadcast} {
				j := newJob(t)
				for i, size := range []int{20, 1<<20 - 8} {
					j.produce(newProducer(t, client.ProducerConfig{Addr: addr, Index: i, Producers: 2, Consumers: 2, Partitioner: partitioner, Options: o}), 0, 4+20_000*(1-i), size)
					j.consume(newConsumer(t, client.ConsumerConfig{Index: i, Options: o}, addr))
				}
				j.wantClean(20_008 * map[selector.Partitioner]int{selector.Rebalance: 1, selector.Broadcast: 2}[partitioner])
				wantIdle(t, s) // and the name is free for the next round
			}
		}
	}
}

func TestBadRecordsAreRefusedAndTheProducerGoesOn(t *testing.T) {
	s, j := newDaemon(t, Config{}), newJob(t)
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1, KeyType: selector.Int64, MaxRecordBytes: 100})
	wantError(t, p.Send(j.ctx, make([]byte, 8), make([]byte, 93)), client.ErrTooLarge, "101", "100", "--max-record")
	wantError(t, p.Send(j.ctx, []byte("7"), nil), client.ErrInvalid, "1 bytes", "int64")
	wantError(t, p.Barrier(j.ctx, 0), client.ErrInvalid, "from 1")
	j.produce(p, 0, 3, 92)
	j.consume(newConsumer(t, client.ConsumerConfig{}, s.Addr()))
	j.wantClean(3)
	wantError(t, p.Send(j.ctx, make([]byte, 8), nil), client.ErrClosed)
}

func TestNothingIsAllocatedPerRecord(t *testing.T) {
	s, ctx := newDaemon(t, Config{}), testContext(t)
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 2})
	j := newJob(t)
	j.group.Go(func() error {
		for _, err := range newConsumer(t, client.ConsumerConfig{}, s.Addr()).Records(ctx) {
			if err != nil {
				return err
			}
		}
		return nil
	})
	j.consume(newConsumer(t, client.ConsumerConfig{Index: 1}, s.Addr()))
	const records = 100_000
	sent := 0
	// The count covers the whole process: producer, daemon and consumers. What remains is
	// per wake-up of the loop, or the race detector emptying pools.
	allocs := testing.AllocsPerRun(3, func() {
		ok(t, errors.Join(sendNumbered(ctx, p, sent, sent+records, 16), p.Flush(ctx)))
		sent += records
	})
	if allocs > records/100 {
		t.Errorf("%v allocations for %d records", allocs, records)
	}
	ok(t, errors.Join(p.Close(ctx), j.group.Wait()))
	wantIdle(t, s)
}

// A slow machine can only make the record later, so the lower bound is safe to assert.
func TestBufferTimeoutHoldsALoneRecordAndThenDeliversIt(t *testing.T) {
	const hold = 50 * time.Millisecond
	s, j := newDaemon(t, Config{BufferTimeout: hold}), newJob(t)
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1, Schema: "a,b"})
	c := newConsumer(t, client.ConsumerConfig{}, s.Addr())
	for _, value := range []string{"first", ""} {
		sent := time.Now()
		ok(t, p.Send(j.ctx, nil, []byte(value)))
		if r, err := c.Next(j.ctx); err != nil || !slices.Equal(r.Value, []byte(value)) {
			t.Fatalf("got %+v, %v", r, err)
		}
		if took := time.Since(sent); took < hold {
			t.Fatalf("the record came after %v, and should have been held for %v", took, hold)
		}
	}
	if schema, err := c.Schema(j.ctx); schema != "a,b" {
		t.Fatalf("schema %q, %v", schema, err)
	}
}

// With many consumers, batches are large and part-filled frames are held back.
func TestAWideExchangeWithBatchCalls(t *testing.T) {
	const consumers, records = 100, 60_000
	s, j := newDaemon(t, Config{}), newJob(t)
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: consumers, KeyType: selector.Int64})
	for i := range consumers {
		j.consume(newConsumer(t, client.ConsumerConfig{Index: i}, s.Addr()))
	}
	batch := make([]client.Record, records+2)
	for n := range batch {
		batch[n].Key = binary.BigEndian.AppendUint64(nil, uint64(n))
		batch[n].Value = append(batch[n].Key, make([]byte, n%2*200)...)
		for i := 8; i < len(batch[n].Value); i += 61 {
			batch[n].Value[i] = byte(n + i)
		}
	}
	batch[records].Key = nil
	sent, err := p.SendBatch(j.ctx, batch)
	if wantError(t, err, client.ErrInvalid); sent != records {
		t.Fatalf("sent %d before the bad key", sent)
	}
	j.produce(p, 0, 0, 0)
	j.wantClean(records)
	wantIdle(t, s)
}
