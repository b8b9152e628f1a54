package checkpoint

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash/crc32"
	"math"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
)

// golden returns bytes that were packed from the tables in docs/protocol-groups.md, without this
// package. Those of version 1 must never change: applications have stored tokens like them.
func golden(t testing.TB) map[string][]byte {
	var cases []struct{ Name, Hex string }
	text, err := os.ReadFile("../../frame/testdata/checkpoints.json")
	if err = errors.Join(err, json.Unmarshal(text, &cases)); err != nil {
		t.Fatal(err)
	}
	all := map[string][]byte{}
	for _, c := range cases {
		if all[c.Name], err = hex.DecodeString(c.Hex); err != nil {
			t.Fatal(err)
		}
	}
	return all
}

var tokens = map[string]Token{
	"empty token": {Exchange: "x", Watermark: math.MinInt64},
	"token": {Exchange: "clicks", Run: "mönday", Partition: 513, Mark: 50_000, Watermark: -7, Barrier: 3, Rows: []Row{
		{frame.Position{Incarnation: 11, Index: 2, Started: 17e17, Idle: true, Next: 5, Skip: 3, Watermark: -7, Barrier: 4, Resolved: 3}, 6, time.Minute},
		{frame.Position{Incarnation: 12, Started: 1, Ended: true, Done: true, Next: 9, Watermark: math.MinInt64}, 0, time.Second},
	}},
}

func TestGoldenTokens(t *testing.T) {
	for name, want := range tokens {
		b := golden(t)[name]
		if got, err := Decode(b, want.Exchange, want.Run, want.Partition); err != nil || !reflect.DeepEqual(got, want) || !bytes.Equal(want.Encode(), b) {
			t.Errorf("%s: got %+v, %v, and encoded %x", name, got, err, want.Encode())
		}
	}
}

func TestGoldenParcels(t *testing.T) {
	all := golden(t)
	for name, want := range map[string]Parcel{
		"parcel":               {Since: 17e14, Doubt: true, State: []byte("state"), Token: all["token"]},
		"parcel with no state": {Since: 17e14, Token: all["empty token"]},
	} {
		b := all[name]
		if got, err := DecodeParcel(b); err != nil || !reflect.DeepEqual(got, want) || !bytes.Equal(want.Encode(), b) || StateBytes(b[:13]) != len(want.State) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
		for n := range len(b) {
			if _, err := DecodeParcel(b[:n]); err == nil {
				t.Errorf("%s passes when cut to %d bytes", name, n)
			}
		}
	}
}

func TestAnyCutOrFlippedBitIsFound(t *testing.T) {
	want, b := tokens["token"], golden(t)["token"]
	for i := range 8 * len(b) {
		flipped := bytes.Clone(b)
		flipped[i/8] ^= 1 << (i % 8)
		for _, damaged := range [][]byte{flipped, b[:i/8]} {
			if _, err := Decode(damaged, want.Exchange, want.Run, want.Partition); !errors.Is(err, ErrBad) {
				t.Fatalf("%x: got %v", damaged, err)
			}
		}
	}
}

func sealed(body []byte) []byte { return le.AppendUint32(bytes.Clone(body), crc32.ChecksumIEEE(body)) }

func TestALaterVersionIsNamed(t *testing.T) {
	if _, err := Decode(sealed([]byte("shck\x02whatever follows")), "x", "", 0); !errors.Is(err, ErrBad) || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("got %v", err)
	}
}

// FuzzDecode gives each input a right checksum, so that it reaches the fields.
func FuzzDecode(f *testing.F) {
	for _, b := range golden(f) {
		f.Add(b[:len(b)-4])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		_, _ = DecodeParcel(body) // it must only not panic
		token, err := Decode(sealed(body), "clicks", "mönday", 513)
		if again, errAgain := Decode(token.Encode(), "clicks", "mönday", 513); err == nil && (errAgain != nil || !reflect.DeepEqual(again, token)) {
			t.Errorf("%+v became %+v, %v", token, again, errAgain)
		}
	})
}
