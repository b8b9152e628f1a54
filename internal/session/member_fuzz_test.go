package session_test

import (
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/checkpoint"
	"github.com/shuffled-dev/shuffled/internal/session/consume"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// FuzzCoordinatorFrames lets two daemons say anything to a member. It may not panic or spin, and
// once they have gone quiet it must be able to leave.
func FuzzCoordinatorFrames(f *testing.F) {
	one := []byte{1, 0, 0, 0, 0, 0, 0, 0}
	row := frame.Position{Incarnation: 1, Next: 1}
	parcel := checkpoint.Parcel{State: one, Token: checkpoint.Token{Exchange: "x", Rows: []checkpoint.Row{{Position: row}}}.Encode()}.Encode()
	order := func(kind uint8, epoch, value uint64) []byte {
		return step(wire.TypeOrder, wire.Note{Epoch: epoch, Kind: kind, Value: value}.Append(nil))
	}
	var seed []byte
	for _, next := range [][]byte{
		step(frame.TypeDeclaration, testDeclaration.Append(nil)), step(wire.TypePhase, []byte{0}), step(frame.TypeProducer, frame.Producer{Position: row}.Append(nil)),
		step(wire.TypeChunk, wire.Chunk{Epoch: 1, Total: len(parcel), Bytes: parcel}.Append(nil)), order(wire.OrderResume, 2, 1),
		step(wire.TypeGranted, wire.Note{Epoch: 2}.Append(nil)), step(wire.TypeInput, wire.Input{Producer: frame.Producer{Position: row, Local: true}}.Append(nil)),
		step(wire.TypeLayout, wire.Layout{{Bytes: frame.RunHeaderBytes + 18}}.Append(nil)), fragmentStep(frame.KindRecords, 1, 1, 1, frame.AppendRecord(nil, one, one)),
		order(wire.OrderRevoke, 2, 0), order(wire.OrderFetch, 2, 0), order(wire.OrderDrop, 2, 0), order(wire.OrderAdopt, 3, 1),
		step(wire.TypeDenied, wire.Note{Epoch: 3}.Append(nil)), step(wire.TypePhase, []byte{byte(wire.PhaseEnded)}),
		step(frame.TypeClose, frame.Errorf(frame.CodeFinished, "").Append(nil)),
	} {
		seed = slices.Concat(seed, next)
		f.Add(seed)
	}

	f.Fuzz(func(t *testing.T, input []byte) {
		now := time.Unix(0, 0)
		c, sources := bareMember(t, now)
		for len(input) >= 2 {
			choice, payload := input[0], input[2:min(len(input), 2+int(input[1]))]
			input = input[2+len(payload):]
			if l := &sources[choice>>7].Link; !l.Retired() {
				l.Output(now, nil)
				if err := deliver(l, now, frame.Type(choice&63), payload); err != nil {
					if l.Down(now, err); !l.Retired() {
						connect(t, l, now)
					}
				}
			}
			for choice&64 == 0 && readOne(c, now) {
			}
		}
		for _, s := range sources {
			s.Down(now, io.EOF)
		}
		for event, err := c.Leave(now); event.Kind != 0 || errors.Is(err, consume.ErrEmpty); event, err = c.Leave(now) {
			now = now.Add(time.Second)
		}
		c.Close(now)
		if c.Tick(now.Add(time.Hour)); !c.Gone() {
			t.Fatal("the member has not gone")
		}
	})
}

// readOne takes a record or an event, and reports whether there was one.
func readOne(c *consume.Consumer, now time.Time) bool {
	if !c.AtHand() {
		_, err := c.Advance(func() time.Time { return now })
		return err == nil
	}
	if c.TakeOne() == nil && !c.Decode() {
		c.Reject(now, frame.CodeMalformed)
	}
	return true
}
