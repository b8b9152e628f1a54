package wire_test

import (
	"bytes"
	"reflect"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestGoldenStoredFrames(t *testing.T) {
	const id = 1<<40 + 7
	reader := wire.Hello{Run: "r", Hello: frame.Hello{
		Features: wire.FeatureRuns, Consumer: true, Timeout: time.Second / 2, Grace: 2 * time.Second, Exchange: "x", Position: frame.Position{Incarnation: 9},
	}}
	writer := reader
	writer.Consumer, writer.Resume, writer.Position.Next, writer.Sent, writer.Finished = false, true, 2, 5, frame.Set{}
	writer.Declaration = frame.Declaration{Partitioner: 7, KeyType: 3, Consumers: 200, KeyGroups: 32768, MaxRecordBytes: 65000}
	sound := wire.Attempt{Producer: 3, Incarnation: 9, Digest: 0xabcdef01234, Records: 10, Bytes: 120}
	damaged := sound
	damaged.Fault = frame.Errorf(frame.CodeDamaged, "bad")
	frames := load(t, "stored.json")
	fixed, rest := frames[:len(frames)-3], frames[len(frames)-3:]
	checkGolden(t, fixed, map[string]frame.Message{
		"hello of a writer": writer.ForStore(wire.StoreHello{Producer: id, WindowBytes: 8 << 20, Lease: 10 * time.Minute, Sizes: true}),
		"hello of a reader": reader.ForStore(wire.StoreHello{}),
		"welcome":           wire.Welcome{Welcome: frame.Welcome{Features: wire.FeatureRuns | wire.FeatureStore, Daemon: 77, Next: 4}},
		"attempt":           sound,
		"damaged attempt":   damaged,
		"read":              wire.Read{First: 4, Last: 7, Wanted: []wire.Wanted{{Producer: 3}, {Producer: id, Incarnation: 9, Skip: 12}}},
		"outcome":           wire.Outcome{Producer: 3, Blocks: 12},
		"missing outcome":   wire.Outcome{Producer: 3, Fault: frame.Errorf(frame.CodeMissing, "gone")},
		"sizes":             wire.Sizes{First: 4096, Channels: []wire.Size{{}, {Records: 10, Bytes: 120}}},
	})

	block := wire.Block{Channel: 5, Count: 2, Producer: 3, Incarnation: 9, Body: []byte("\x01\x01kv\x00\x03two")}
	for i, got := range [][]byte{frame.AppendNumbers(nil, wire.TypeList), frame.AppendNumbers(nil, wire.TypeListed), frame.Append(nil, frame.TypeData, block)} {
		if !bytes.Equal(got, rest[i].bytes()) {
			t.Errorf("%s: encoded %x", rest[i].Name, got)
		}
	}
	payload := block.Append(nil)
	if got, err := wire.ParseBlock(payload); err != nil || !reflect.DeepEqual(got, block) {
		t.Errorf("parsed %+v, %v", got, err)
	}
	if _, err := wire.ParseBlock(payload[:wire.BlockHeaderBytes-1]); err == nil {
		t.Error("a short block was accepted")
	}
}

func FuzzStoredFrames(f *testing.F) {
	for _, g := range load(f, "stored.json") {
		f.Add(g.bytes()[0], g.bytes()[frame.HeaderBytes:])
	}
	f.Fuzz(func(t *testing.T, kind byte, payload []byte) {
		if b, err := wire.ParseBlock(payload); err == nil && !bytes.Equal(b.Append(nil), payload) {
			t.Errorf("block %+v does not encode as it came", b)
		}
		m, err := parse(frame.Type(kind), payload)
		if err != nil {
			return
		}
		if _, err := parse(frame.Type(kind), m.Append(nil)); err != nil {
			t.Errorf("%+v does not parse again: %v", m, err)
		}
	})
}
