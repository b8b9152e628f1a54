package wire_test

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestGoldenGroupFrames(t *testing.T) {
	const epoch = 17e14
	at := frame.Position{Incarnation: 11, Index: 2, Started: 17e17, Idle: true, Next: 5, Skip: 3, Watermark: -7, Barrier: 4, Resolved: 3}
	note := func(kind uint8, value uint64) wire.Note {
		return wire.Note{Partition: 513, Epoch: epoch, Kind: kind, Value: value}
	}
	confirm, frames := wire.Confirm{Position: at, Mark: 50_000}, load(t, "groups.json")
	last := len(frames) - 1
	checkGolden(t, frames[:last], map[string]frame.Message{
		"hello of a member": wire.Hello{Required: wire.FeatureGroups, Age: 1500 * time.Microsecond, MemberTimeout: 3 * time.Second, Hello: frame.Hello{
			Features: frame.FeatureEvents | wire.FeatureRuns | wire.FeatureGroups | wire.FeatureCheckpoints, Consumer: true,
			Timeout: 1500 * time.Millisecond, Grace: time.Minute, Exchange: "x", Position: frame.Position{Incarnation: 9, Started: 17e17 + 1},
		}},
		"claim":    note(0, epoch-9),
		"yield":    note(wire.YieldClean, 0),
		"granted":  note(wire.GrantedReplaced|wire.GrantedSuspect, 50_000),
		"denied":   note(0, epoch+1),
		"holding":  note(wire.HoldsParcel, 40_000),
		"order":    note(wire.OrderFetch, wire.ChunkBytes),
		"input":    wire.Input{Partition: 513, Producer: frame.Producer{Position: at, Local: true, Grace: time.Minute, Replayed: 6, Inherited: 7, Label: "p"}},
		"layout":   wire.Layout{{Partition: 513, Bytes: 70_000}, {Bytes: 32}},
		"confirms": wire.Confirms{{Partition: 513, Confirm: confirm}, {Confirm: wire.Confirm{Position: at, Mark: 1}}},
		"join":     wire.Join{Here: true, Name: "node-1:7337"},
		"chunk":    wire.Chunk{Partition: 513, Epoch: epoch, Total: wire.ChunkBytes + 3, Offset: wire.ChunkBytes, Bytes: []byte("end")},
		"stored":   probe(wire.ChunkBytes),
		"phase":    wire.PhaseEnded | wire.PhaseDismissed,
	})

	want := frames[last].bytes() // without its mark it is whole too, so it cannot be cut like the others
	if got, err := wire.ParseConfirm(want[frame.HeaderBytes:]); err != nil || got != confirm || !bytes.Equal(frame.Append(nil, frame.TypeConfirm, confirm), want) {
		t.Errorf("%s: got %+v, %v", frames[last].Name, got, err)
	}
}

func TestNumbersOutOfRangeAreMalformed(t *testing.T) {
	for name, m := range map[string]struct {
		frame.Type
		frame.Message
	}{
		"an epoch that could overflow": {wire.TypeClaim, wire.Note{Epoch: wire.MaxEpoch + 1}},
		"a value that could":           {wire.TypeHolding, wire.Note{Value: wire.MaxEpoch + 1}},
		"a chunk beyond its parcel":    {wire.TypeChunk, wire.Chunk{Total: 1, Offset: 1}},
		"a short chunk":                {wire.TypeChunk, wire.Chunk{Total: 2, Bytes: []byte{0}}},
		"a parcel over the limit":      {wire.TypeChunk, wire.Chunk{Total: wire.MaxParcelBytes + 1, Bytes: make([]byte, wire.ChunkBytes)}},
	} {
		if _, err := parse(m.Type, m.Append(nil)); !errors.Is(err, frame.CodeMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
