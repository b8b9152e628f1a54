package wire_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestGoldenFramesOfAnEngine(t *testing.T) {
	batch := func(b frame.Batch) []byte {
		payload := append(make([]byte, frame.BatchHeaderBytes), b.Body...)
		b.PutHeader(payload)
		return payload
	}
	records := frame.AppendRecord([]byte{2, 1}, []byte("k"), []byte("v"))
	records = frame.AppendRecord(append(records, 0, 0), nil, bytes.Repeat([]byte("x"), 130))
	payloads := map[string][]byte{
		"hello that deletes": wire.Hello{Required: wire.FeatureRuns, Cancel: true, Hello: frame.Hello{
			Features: wire.FeatureRuns, Consumer: true, Timeout: time.Second / 2, Grace: 2 * time.Second, Exchange: "x", Position: frame.Position{Incarnation: 9},
		}}.Append(nil),
		"hello of an unsynced writer": wire.Hello{Run: "r", Hello: frame.Hello{
			Features: wire.FeatureRuns, Resume: true, Timeout: time.Second / 2, Grace: 2 * time.Second, Exchange: "x", Position: frame.Position{Incarnation: 9, Next: 2}, Sent: 5,
			Declaration: frame.Declaration{Partitioner: 7, KeyType: 3, Consumers: 200, KeyGroups: 32768, MaxRecordBytes: 65000},
		}}.ForStore(wire.StoreHello{Producer: 1<<40 + 7, WindowBytes: 8 << 20, Lease: 10 * time.Minute, Unsynced: true}).Append(nil),
		"check":               wire.Read{Last: 199, Wanted: []wire.Wanted{{Producer: 3}}}.Append(nil),
		"batch with channels": batch(frame.Batch{Count: 2, Seq: 5, First: 1000, Body: records}),
		"end":                 batch(frame.Batch{Kind: frame.KindEnd, Seq: 6, First: 1002, Body: make([]byte, 8)}),
	}
	for _, g := range load(t, "engine.json") {
		if got, want := payloads[g.Name], g.bytes()[frame.HeaderBytes:]; !bytes.Equal(got, want) {
			t.Errorf("%s: encoded\n%x, want\n%x", g.Name, got, want)
		}
	}
}
