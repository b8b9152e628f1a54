package exchange

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/memseg"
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
