package exchange

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/selector"
)

// keyFeed sends records to a hotKeys on a clock of its own.
type keyFeed struct {
	hotKeys
	now     time.Time
	batches uint64
	records int
}

// run sends ten batches a second. The function gives each record's key and channel.
func (f *keyFeed) run(seconds, perSecond int, record func(n int) (string, int)) {
	for range 10 * seconds {
		var body []byte
		var pieces []memseg.Piece
		for range perSecond / 10 {
			key, channel := record(f.records)
			start := len(body)
			body = frame.AppendRecord(body, []byte(key), nil)
			pieces = append(pieces, memseg.Piece{Start: uint32(start), End: uint32(len(body)), Log: uint32(channel)})
			f.records++
		}
		f.batches++
		f.now = f.now.Add(100 * time.Millisecond)
		f.sample(f.now, body, pieces, f.batches)
	}
}

func newKeyFeed() *keyFeed { return &keyFeed{now: time.Unix(1e9, 0)} }

func coldKey(n int) (string, int) { return strconv.Itoa(n), n % 3 }

func oneWhaleInFour(n int) (string, int) {
	if n%4 == 0 {
		return "whale", 2
	}
	return coldKey(n)
}

func TestAHotKeyIsFoundAtAnyRateAndForgottenInSeconds(t *testing.T) {
	hash := selector.Config{Partitioner: selector.Hash}
	for _, tt := range []struct{ hotRate, laterRate int }{{20, 20}, {200, 200}, {50_000, 50_000}, {50_000, 10}, {50_000, 0}} {
		f := newKeyFeed()
		f.run(12, tt.hotRate, oneWhaleInFour)
		if keys := f.top(f.now, hash); len(keys) != 1 || keys[0].Key != "whale" || keys[0].Consumer != 2 || math.Abs(keys[0].Share-0.25) > 0.05 {
			t.Errorf("%+v: got %+v, want the whale with a quarter", tt, keys)
		}
		f.run(10, tt.laterRate, coldKey)
		if keys := f.top(f.now, hash); len(keys) != 0 {
			t.Errorf("%+v: got %+v 10 s after it stopped", tt, keys)
		}
	}
}

func TestAHotKeyHasAConsumerOnlyIfItRoutes(t *testing.T) {
	for _, tt := range []struct {
		partitioner    selector.Partitioner
		channels, want int
	}{
		{selector.Hash, 1, 0}, {selector.Custom, 1, 0}, {selector.Custom, 2, NoConsumer},
		{selector.Rebalance, 2, NoConsumer}, {selector.Broadcast, 1, NoConsumer}, {selector.Forward, 1, NoConsumer},
	} {
		f := newKeyFeed()
		f.run(1, 100, func(n int) (string, int) { return "whale", n % tt.channels })
		if keys := f.top(f.now, selector.Config{Partitioner: tt.partitioner}); len(keys) != 1 || keys[0].Consumer != tt.want {
			t.Errorf("%+v: got %+v", tt, keys)
		}
	}
}

func TestLongAndBinaryHotKeysAreToldApart(t *testing.T) {
	long := strings.Repeat("語", 30)
	keys := []string{long + "a", long + "b", "\xff", "\xfe"}
	f := newKeyFeed()
	f.run(1, 100, func(n int) (string, int) { return keys[n%len(keys)], 0 })
	shown := map[string]bool{}
	for _, k := range f.top(f.now, selector.Config{KeyType: selector.Bytes}) {
		shown[k.Key] = true
		if !strings.HasPrefix(k.Key, long[:63]+"… #") && k.Key != "0xff" && k.Key != "0xfe" {
			t.Errorf("got the key %q", k.Key)
		}
	}
	if len(shown) != len(keys) {
		t.Errorf("got %v, want %d keys", shown, len(keys))
	}
}

// tally samples one batch with each key in turn, at so many seconds.
func (h *hotKeys) tally(seconds int64, keys ...string) {
	for _, key := range keys {
		body := frame.AppendRecord(nil, []byte(key), nil)
		h.sample(time.Unix(seconds, 0), body, []memseg.Piece{{End: uint32(len(body))}}, 0)
	}
}

func (h *hotKeys) shown(seconds int64, t selector.KeyType) string {
	return fmt.Sprint(h.top(time.Unix(seconds, 0), selector.Config{KeyType: t}))
}

func TestHotKeysCoverThisPeriodAndTheLastHottestFirst(t *testing.T) {
	var h hotKeys
	h.tally(0, slices.Repeat([]string{"early"}, 5)...)
	h.tally(5, slices.Repeat([]string{"late", "late", ""}, 5)...)
	check.Equal(t, h.shown(9, selector.Bytes), "[{late 0.5 0} {early 0.25 0}]")
	check.Prints(t, h.shown(10, selector.Bytes), "[{late 0.66* 0}]")
	check.Equal(t, h.shown(20, selector.Bytes), "[]")
}

func TestAHotKeyIsNotCreditedWithTheKeysThatItDisplaced(t *testing.T) {
	var h hotKeys
	for n := range 90 {
		h.tally(0, strconv.Itoa(n))
	}
	h.tally(0, slices.Repeat([]string{"whale"}, 10)...)
	check.Equal(t, h.shown(0, selector.Bytes), "[{whale 0.1 0}]")
}

func TestAHotKeyIsShownAsItsType(t *testing.T) {
	full := strings.Repeat("k", hotKeyBytes)
	for _, tt := range []struct {
		keyType   selector.KeyType
		key, want string
	}{
		{selector.Int32, "\xff\xff\xff\xfe", "-2"}, {selector.Int64, "\x00\x00\x00\x00\x00\x00\x01\x00", "256"},
		{selector.String, "four", "four"}, {selector.String, "eight...", "eight..."}, {selector.String, full, full},
		{selector.Bytes, full[:59] + "\xff" + full, "0x6b*"},
	} {
		var h hotKeys
		h.tally(0, slices.Repeat([]string{tt.key}, 5)...)
		check.Prints(t, h.shown(0, tt.keyType), "[{"+tt.want+" 1 0}]")
	}
}
