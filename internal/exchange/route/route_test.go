package route_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/route"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/subpartition"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/selector"
)

const consumers = 5

// fixture is the logs of an exchange, and a router that fills them.
type fixture struct {
	*subpartition.Partition
	route.Router
	source route.Source
}

func newFixture(t *testing.T, p selector.Partitioner, k selector.KeyType, maxRecord int) *fixture {
	pool, err := memseg.NewPool(2 << 20)
	check.Equal(t, err, nil)
	t.Cleanup(func() { _ = pool.Close() })
	local := pool.NewLocal()
	local.Require(2<<20, 0)
	d := frame.Declaration{Partitioner: uint8(p), KeyType: uint8(k), Producers: 2, Consumers: consumers, KeyGroups: 128, MaxRecordBytes: maxRecord}
	return &fixture{
		Partition: subpartition.New(subpartition.Config{Channels: consumers, Broadcast: p == selector.Broadcast}, local),
		source:    route.NewSource(d, frame.Position{Incarnation: 7, Index: 1}),
	}
}

// drain takes all that is in a channel's log.
func (f *fixture) drain(channel int) []byte {
	v := &f.Views[channel]
	b := bytes.Join(v.Next(nil, v.Backlog()), nil)
	v.Confirm(len(b))
	return b
}

// expect routes b, and checks that each channel gets one fragment with its share of the body.
func (f *fixture) expect(t *testing.T, b frame.Batch, shares map[int][][]byte) {
	t.Helper()
	fragments, _, err := f.Route(f.Logs, &f.source, b)
	check.Equal(t, err, nil)
	check.Equal(t, len(fragments), len(shares))
	for channel := range consumers {
		var want []byte
		if share, ok := shares[channel]; ok {
			body, count := bytes.Join(share, nil), min(len(share), b.Count)
			want = append(make([]byte, frame.RunHeaderBytes), body...)
			frame.Run{Kind: b.Kind, Count: count, Length: len(body), Incarnation: 7, Seq: b.Seq}.Put(want)
			check.Equal(t, slices.Contains(fragments, route.Fragment{Channel: channel, Records: count, Bytes: len(body)}), true)
		}
		if got := f.drain(channel); !bytes.Equal(got, want) {
			t.Fatalf("batch %d, channel %d: got %.80q, want %.80q", b.Seq, channel, got, want)
		}
	}
}

func TestEachRecordGoesWhereTheSelectorSaysWhateverItsSize(t *testing.T) {
	keys := []string{"", "a", "four", "seven..", "eight...", "nine.....", "é", "five.é", "seven.é", "\xff", strings.Repeat("k", 127), strings.Repeat("k", 128)}
	values := []int{0, 0, 1, 1, 5, 8, 127, 128, 300}
	for _, tt := range []struct {
		selector.Partitioner
		selector.KeyType
	}{
		{selector.Hash, selector.String}, {selector.Hash, selector.Bytes}, {selector.Hash, selector.Int32}, {selector.Hash, selector.Int64},
		{Partitioner: selector.Rebalance}, {Partitioner: selector.Rescale}, {Partitioner: selector.Shuffle}, {Partitioner: selector.Broadcast}, {Partitioner: selector.Custom},
	} {
		f, random := newFixture(t, tt.Partitioner, tt.KeyType, 1<<20), rand.New(rand.NewPCG(1, 1))
		for seq := range uint64(60) {
			b, shares := frame.Batch{Seq: seq, First: seq * 13, Count: 1 + random.IntN(6)}, map[int][][]byte{}
			for i := range b.Count {
				key, value := []byte(keys[random.IntN(len(keys))]), bytes.Repeat([]byte{byte(seq)}, values[random.IntN(len(values))])
				if width := tt.Width(); width > 0 {
					key = binary.LittleEndian.AppendUint64(nil, random.Uint64())[:width]
				}
				if seq%20 == 0 && i == 1 {
					value = make([]byte, 16383+seq/20)
				}
				record, channels := frame.AppendRecord(nil, key, value), []int{0, 1, 2, 3, 4}
				switch tt.Partitioner {
				case selector.Broadcast:
				case selector.Custom:
					channels = []int{random.IntN(consumers)}
					b.Body = binary.LittleEndian.AppendUint16(b.Body, uint16(channels[0]))
				default:
					channels = []int{f.source.Selector.Select(b.First+uint64(i), key)}
				}
				b.Body = append(b.Body, record...)
				for _, channel := range channels {
					shares[channel] = append(shares[channel], record)
				}
			}
			f.expect(t, b, shares)
		}
	}
}

func TestAnEventGoesToEveryWiredChannel(t *testing.T) {
	body := [][]byte{[]byte("12345678")}
	b := frame.Batch{Kind: frame.KindWatermark, Seq: 3, Body: body[0]}
	newFixture(t, selector.Rescale, selector.String, 100).expect(t, b, map[int][][]byte{3: body, 4: body})
	newFixture(t, selector.Broadcast, selector.String, 100).expect(t, b, map[int][][]byte{0: body, 1: body, 2: body, 3: body, 4: body})
}

func TestABadBatchIsRefusedWhole(t *testing.T) {
	record := func(key, value int) []byte { return frame.AppendRecord(nil, make([]byte, key), make([]byte, value)) }
	to := func(channel byte, b []byte) []byte { return append([]byte{channel, 0}, b...) }
	largest := record(8, 12)
	for _, tt := range []struct {
		partitioner selector.Partitioner
		keyType     selector.KeyType
		body        [][]byte
		want        string
	}{
		{selector.Hash, selector.Int64, [][]byte{largest, record(8, 13)}, "too large: record 11 has 21 bytes, limit 20*"},
		{selector.Rebalance, selector.Int64, [][]byte{largest, record(8, 13)}, "too large: record 11 has 21 bytes*"},
		{selector.Hash, selector.Int64, [][]byte{largest, record(4, 8)}, "invalid: record 11 has a key of 4 bytes, and an int64 key has 8"},
		{selector.Hash, selector.Int32, [][]byte{record(4, 8), largest}, "invalid: record 11 has a key of 8 bytes, and an int32 key has 4"},
		{selector.Hash, selector.Int64, [][]byte{largest, largest[:21]}, "malformed frame: batch 3 ends inside record 1 of its 2"},
		{selector.Hash, selector.Int64, [][]byte{largest, largest, {1, 2}}, "malformed frame: batch 3 has 2 bytes after its last record"},
		{selector.Hash, selector.Int64, [][]byte{largest, largest, largest}, "malformed frame: batch 3 has 22 bytes after its last record"},
		{selector.Hash, selector.Int64, [][]byte{record(8, 13), largest}, "too large: record 10*"},
		{selector.Hash, selector.Int64, [][]byte{record(4, 8), largest}, "invalid: record 10*"},
		{selector.Hash, selector.Int32, [][]byte{largest, record(4, 8)}, "invalid: record 10*"},
		{selector.Hash, selector.Int64, [][]byte{largest[:21]}, "malformed frame: batch 3 ends inside record 0*"},
		{selector.Custom, selector.String, [][]byte{to(4, largest), to(5, largest)}, "invalid: record 11 names channel 5, and the exchange has 5"},
		{selector.Custom, selector.String, [][]byte{to(4, largest), {0}}, "malformed frame: batch 3 ends inside*"},
		{selector.Custom, selector.String, [][]byte{to(4, largest), {0, 0}}, "malformed frame: batch 3 ends inside*"},
	} {
		f := newFixture(t, tt.partitioner, tt.keyType, 20)
		_, _, err := f.Route(f.Logs, &f.source, frame.Batch{Seq: 3, First: 10, Count: 2, Body: bytes.Join(tt.body, nil)})
		check.Prints(t, err, tt.want)
		for channel := range consumers {
			check.Equal(t, len(f.drain(channel)), 0)
		}
	}
}
