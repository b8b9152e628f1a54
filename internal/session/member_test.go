package session_test

import (
	"slices"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session/consume"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// bareMember returns one with no rig that is connected to its coordinator, and to another daemon.
func bareMember(t testing.TB, now time.Time) (*consume.Consumer, []*consume.Source) {
	hello := testHello()
	hello.Consumer, hello.Features, hello.MemberTimeout = true, wire.FeatureGroups, time.Second
	c := consume.NewMember(now, hello, 1, noDriver, consume.Group{MaxStateBytes: 100})
	sources := c.SetAddrs([][]string{{"a"}, {"b"}})
	for _, s := range sources {
		s.SetHooks(noHooks)
	}
	for _, s := range sources {
		connect(t, &s.Link, now)
	}
	return c, sources
}

// A partition goes away and comes back while a daemon's frames for it are on their way. To read
// the later ones would skip those that were dropped in between.
func TestRecordsOfAnEarlierEpochAreDroppedWhenAPartitionReturns(t *testing.T) {
	now := time.Unix(0, 0)
	c, sources := bareMember(t, now)
	var got []byte
	hear := func(daemon int, kind frame.Type, payload []byte) {
		check.Equal(t, deliver(&sources[daemon].Link, now, kind, payload), nil)
		for sources[daemon].Output(now, nil); c.AtHand() || readOne(c, now); {
			if c.AtHand() && c.Decode() {
				got = append(got, c.TakeOne().Value...)
			}
		}
	}
	order := func(kind uint8, epoch, value uint64) {
		hear(0, wire.TypeOrder, wire.Note{Epoch: epoch, Kind: kind, Value: value}.Append(nil))
	}
	grant := func(epoch uint64) {
		hear(1, wire.TypeGranted, wire.Note{Epoch: epoch}.Append(nil))
		hear(1, wire.TypeInput, wire.Input{Producer: frame.Producer{Position: frame.Position{Incarnation: 1}, Local: true}}.Append(nil))
	}
	record := func(seq byte) {
		fragment := fragmentStep(frame.KindRecords, 1, 1, uint64(seq), frame.AppendRecord(nil, nil, []byte{seq}))[2:]
		hear(1, wire.TypeLayout, wire.Layout{{Bytes: len(fragment)}}.Append(nil))
		hear(1, frame.TypeData, fragment)
	}
	hear(1, frame.TypeDeclaration, testDeclaration.Append(nil))
	order(wire.OrderStart, 1, 0)
	grant(1)
	record(0)
	order(wire.OrderRevoke, 1, 0)
	record(1)
	order(wire.OrderResume, 2, 1)
	grant(1) // as after a reconnect
	record(2)
	grant(2)
	for seq := range byte(3) {
		record(seq)
	}
	if want := []byte{0, 1, 2}; !slices.Equal(got, want) {
		t.Errorf("got records %v, want %v", got, want)
	}
}
