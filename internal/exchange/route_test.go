package exchange

import (
	"encoding/binary"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// routeBench is a hub with one producer, and consumers that take and confirm everything.
type routeBench struct {
	hub       *Hub
	producer  *Link
	consumers []*Link
	batch     frame.Batch
	frame     []byte
	confirm   []byte
}

func newRouteBench(t testing.TB, keyType selector.KeyType, size, consumers int) *routeBench {
	pool, err := memseg.NewPool(128 << 20)
	if err != nil {
		t.Fatal(err)
	}
	r := &routeBench{hub: NewHub(&Shared{Pool: pool, MaxExchanges: 1}), frame: make([]byte, frame.HeaderBytes+frame.BatchHeaderBytes)}
	t.Cleanup(func() { r.hub.Close(time.Time{}); _ = pool.Close() })
	hello := frame.Hello{
		Exchange: "x", Timeout: time.Hour, Grace: time.Hour, Position: frame.Position{Incarnation: 1},
		Declaration: frame.Declaration{KeyType: uint8(keyType), Producers: 1, Consumers: consumers, KeyGroups: selector.MaxKeyGroups, MaxRecordBytes: 1 << 20},
	}
	r.producer = r.hub.Attach(time.Time{}, &sink{math.MaxInt}, wire.Hello{Hello: hello}, 0)
	for i := range consumers {
		hello.Consumer, hello.Position = true, frame.Position{Incarnation: uint64(2 + i), Index: i}
		l := r.hub.Attach(time.Time{}, &sink{math.MaxInt}, wire.Hello{Hello: hello}, 0)
		l.Receive(time.Time{}, frame.AppendNumbers(nil, frame.TypeCredit, 1<<40))
		r.consumers = append(r.consumers, l)
	}
	r.hub.Flush(time.Time{})
	for ; len(r.frame)+size+3 < frame.MaxBatchBytes; r.batch.Count++ {
		key := fmt.Appendf(nil, "%08d", r.batch.Count)
		if keyType == selector.Int64 {
			binary.BigEndian.PutUint64(key, uint64(r.batch.Count))
		}
		r.frame = frame.AppendRecord(r.frame, key, make([]byte, size-8))
	}
	return r
}

// round takes one batch all the way: in, routed, out, confirmed, and its credit back.
func (r *routeBench) round() {
	r.batch.PutHeader(r.frame[frame.HeaderBytes:])
	frame.Seal(r.frame, frame.TypeBatch, false)
	r.producer.Receive(time.Time{}, r.frame)
	r.hub.Flush(time.Time{})
	r.batch.Seq++
	r.confirm = frame.Append(r.confirm[:0], frame.TypeConfirm, frame.Position{Incarnation: 1, Next: r.batch.Seq})
	for _, l := range r.consumers {
		l.Receive(time.Time{}, r.confirm)
	}
	r.hub.Flush(time.Time{})
}

func TestRoutingAllocatesNothing(t *testing.T) {
	r := newRouteBench(t, selector.String, 100, 4)
	for range 10 {
		r.round()
	}
	if allocs := testing.AllocsPerRun(100, r.round); allocs != 0 || r.hub.totals.Records != 111*uint64(r.batch.Count) {
		t.Fatalf("%v allocations a batch, over %d records", allocs, r.hub.totals.Records)
	}
}

func BenchmarkRoute(b *testing.B) {
	for _, keyType := range []selector.KeyType{selector.Int64, selector.String} {
		for _, size := range []int{16, 100, 1024} {
			b.Run(fmt.Sprint(keyType, "/", size), func(b *testing.B) {
				r := newRouteBench(b, keyType, size, 4)
				for b.Loop() {
					r.round()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(r.hub.totals.Records), "ns/record")
			})
		}
	}
}
