package shm

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/transport"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// golden returns frames that were packed from the tables in docs/protocol.md, by name.
func golden(t *testing.T) map[string][]byte {
	var cases []struct{ Name, Hex string }
	text, err := os.ReadFile("../../../frame/testdata/shared.json")
	check.Equal(t, errors.Join(err, json.Unmarshal(text, &cases)), nil)
	frames := map[string][]byte{}
	for _, c := range cases {
		frames[c.Name], _ = hex.DecodeString(strings.ReplaceAll(c.Hex, " ", ""))
	}
	return frames
}

// script is a socket's frames.
type script struct{ in, out bytes.Buffer }

func (s *script) Welcomed(frame.Features, bool) error { return nil }

func (s *script) Write(slices [][]byte) error {
	s.out.Write(bytes.Join(slices, nil))
	return nil
}

func (s *script) Read() (frame.Type, *buffers.Buffer, error) {
	f, err := (&wire.Reader{MaxPayload: 1 << 20}).Read(&s.in)
	payload := buffers.Get(len(f.Payload))
	copy(payload.B, f.Payload)
	return f.Type, payload, err
}

const ringBytes = 128 << 10

// offered returns a consumer's stream, to which a ring's descriptor has come.
func offered(t *testing.T, rings *Rings) (transport.Stream, *script, *Ring) {
	var maker Maker
	ring, err := maker.NewRing(ringBytes)
	check.Equal(t, err, nil)
	fd, err := ring.Descriptor(false)
	check.Equal(t, err, nil)
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(func() { cancel(); rings.Close(); maker.Close() })
	plain := &script{}
	stream, socket := rings.Share(ctx, nil, plain)
	socket.keep([]int{fd})
	return stream, plain, ring
}

func TestAPayloadThatWrapsIsInOnePieceAndOutlivesItsRing(t *testing.T) {
	frames := golden(t)
	for _, views := range []bool{true, false} {
		stream, plain, ring := offered(t, &Rings{Views: views})
		copy(ring.Bytes()[ringBytes-4:], "wrap")
		copy(ring.Bytes(), "ped up")
		plain.in.Write(bytes.Join([][]byte{frames["ring"], frames["ring data"], frames["ring ends"]}, nil))
		kind, payload, err := stream.Read()
		if err != nil || kind != frame.TypeData || string(payload.B) != "wrapped up" {
			t.Fatalf("got %d, %v", kind, err)
		}
		ring.Retire()
		check.Equal(t, ring.InUse(), true)
		_, _, err = stream.Read()
		check.Equal(t, err, io.EOF)
		check.Equal(t, ring.InUse(), false)
		check.Equal(t, string(payload.B), "wrapped up")
		payload.Free()
	}
}

func TestAConsumerIsDoneOnlyAsFarAsItsOldestView(t *testing.T) {
	frames := golden(t)
	stream, plain, ring := offered(t, &Rings{Views: true})
	defer ring.Retire()
	plain.in.Write(frame.AppendNumbers(bytes.Clone(frames["ring"]), wire.TypeRingData, 7, 3*ringBytes-20, 16))
	plain.in.Write(frames["ring data"])
	_, older, _ := stream.Read()
	_, newer, _ := stream.Read()
	newer.Free()
	check.Equal(t, stream.Write(nil), nil)
	check.Equal(t, plain.out.Len(), 0)
	older.Free()
	check.Equal(t, errors.Join(stream.Write([][]byte{[]byte("credit")}), stream.Write(nil)), nil)
	check.Equal(t, plain.out.String(), string(frames["ring done"])+"credit")
}

func TestWhatADaemonGetsWrongIsAnError(t *testing.T) {
	ring := golden(t)["ring"]
	for name, c := range map[string]struct {
		frames  []byte
		refused bool
	}{
		"an unknown ring":      {frames: frame.AppendNumbers(nil, wire.TypeRingData, 8, 0, 1)},
		"more than the ring":   {frames: frame.AppendNumbers(bytes.Clone(ring), wire.TypeRingData, 7, 0, ringBytes+1)},
		"a negative length":    {frames: frame.AppendNumbers(bytes.Clone(ring), wire.TypeRingData, 7, 0, math.MaxUint64)},
		"a short frame":        {frames: frame.AppendNumbers(bytes.Clone(ring), wire.TypeRingData, 7, 0)},
		"another size":         {frame.AppendNumbers(nil, wire.TypeRing, 7, 2*ringBytes), true},
		"a missing descriptor": {frame.AppendNumbers(bytes.Clone(ring), wire.TypeRing, 8, ringBytes), true},
	} {
		rings := &Rings{Views: true}
		stream, plain, memory := offered(t, rings)
		plain.in.Write(c.frames)
		_, _, err := stream.Read()
		if next, _ := rings.Share(t.Context(), nil, plain); err == nil || errors.Is(err, io.EOF) || next == nil != c.refused || errors.Is(err, frame.CodeMalformed) == c.refused {
			t.Errorf("%s: got %v, and then the stream %v", name, err, next)
		}
		memory.Retire()
	}
}

func TestAnOutboxSendsOffsetsAndWipesWhatIsFreed(t *testing.T) {
	o := NewOutbox(3 * unitBytes)
	defer o.Close(false)
	first, second, outside := o.Get(10), o.Get(unitBytes+1), o.Get(1)
	check.Equal(t, outside.Owner, nil)
	for _, f := range [][]byte{second.B[:40], second.B[40:100]} {
		frame.Seal(f, frame.TypeBatch, false)
	}
	plain := &script{}
	stream := &producerStream{Stream: plain, outbox: o, greeted: true}
	check.Equal(t, errors.Join(stream.Welcomed(wire.FeatureShared, false), stream.Write([][]byte{second.B[40:100], []byte("heap")})), nil)
	check.Equal(t, plain.out.String(), string(golden(t)["outbox"])+"heap")

	second.Free()
	check.Equal(t, bytes.Count(o.bytes, []byte{0}), len(o.bytes))
	first.Free()
	check.Equal(t, &o.Get(3 * unitBytes).B[0], &o.bytes[0])
}
