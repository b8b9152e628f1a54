package frame

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
)

// golden returns the frames of testdata/golden.json, which were packed from the tables
// in docs/protocol.md without this package.
func golden(t testing.TB) map[string][]byte {
	text, err := os.ReadFile("testdata/golden.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct{ Name, Hex string }
	if err := json.Unmarshal(text, &cases); err != nil {
		t.Fatal(err)
	}
	frames := map[string][]byte{}
	for _, c := range cases {
		if frames[c.Name], err = hex.DecodeString(strings.ReplaceAll(c.Hex, " ", "")); err != nil {
			t.Fatal(err)
		}
	}
	return frames
}

type numbers []uint64

func (n numbers) Append(dst []byte) []byte {
	return append(dst, AppendNumbers(nil, 0, n...)[HeaderBytes:]...)
}

type batch Batch

func (b batch) Append(dst []byte) []byte {
	header := make([]byte, BatchHeaderBytes)
	Batch(b).PutHeader(header)
	return append(append(dst, header...), b.Body...)
}

type run struct {
	Run
	body []byte
}

type runs []run

func (rs runs) Append(dst []byte) []byte {
	for _, r := range rs {
		header := make([]byte, RunHeaderBytes)
		r.Put(header)
		dst = append(append(dst, header...), r.body...)
	}
	return dst
}

// parse decodes a payload of any type.
func parse(t Type, payload []byte) (Message, error) {
	switch t {
	case TypeHello:
		return ParseHello(payload)
	case TypeWelcome:
		return ParseWelcome(payload)
	case TypeClose:
		if e := ParseError(payload); e.Code != CodeMalformed {
			return e, nil
		}
		return nil, CodeMalformed
	case TypeBatch:
		b, err := ParseBatch(payload)
		return batch(b), err
	case TypeConsumers:
		return ParseConsumers(payload)
	case TypeDone:
		return ParseSet(payload)
	case TypeDeclaration:
		return ParseDeclaration(payload)
	case TypeProducer:
		return ParseProducer(payload)
	case TypeConfirm:
		return ParsePosition(payload)
	case TypeData:
		var rs runs
		for len(payload) > 0 {
			r, body, rest, err := ParseRun(payload)
			if err != nil {
				return nil, err
			}
			rs, payload = append(rs, run{r, body}), rest
		}
		return rs, nil
	}
	n := make(numbers, map[Type]int{TypeCredit: 1, TypeRelease: 1, TypeBacklog: 2, TypeConfirmed: 2}[t])
	var into []*uint64
	for i := range n {
		into = append(into, &n[i])
	}
	return n, ParseNumbers(payload, into...)
}

func goldenMessages() map[string]Message {
	position := Position{Incarnation: 0x1122334455667788, Index: 2, Started: 17e17, Replace: true, Idle: true, Next: 7, Watermark: -5, Barrier: 4, Resolved: 3}
	ended := position
	ended.Replace, ended.Idle, ended.Ended, ended.Done, ended.Skip, ended.Watermark = false, false, true, true, 300, math.MinInt64
	declaration := Declaration{KeyType: 2, Unbounded: true, Producers: 3, Consumers: 10, KeyGroups: 32768, MaxRecordBytes: 1 << 20, Schema: "id,name"}
	records := AppendRecord(AppendRecord(nil, []byte("k"), []byte("v")), nil, bytes.Repeat([]byte("x"), 130))
	return map[string]Message{
		"hello producer": Hello{
			Features: FeatureEvents | FeatureChecksum, Resume: true, Timeout: 10 * time.Second, Grace: time.Minute,
			Exchange: "wörds", Label: "host pid 7", Token: "secret", Position: position, Sent: 9, Finished: Set{1, 2}, Declaration: declaration,
		},
		"hello consumer": Hello{
			Features: FeatureEvents | FeatureZstd, Consumer: true, Manual: true, Timeout: time.Second / 2, Grace: 2 * time.Second,
			Exchange: "x", Position: Position{Incarnation: 9, Index: 1, Started: 17e17 + 1},
		},
		"welcome":   Welcome{Features: FeatureEvents, Daemon: 77, Next: 8, Replaced: true},
		"close":     Retryf(CodeTimeout, "silent"),
		"heartbeat": numbers{}, "waiting": numbers{}, "credit": numbers{65536}, "release": numbers{4096},
		"backlog": numbers{70000, 2 << 20}, "confirmed": numbers{6, 3},
		"batch records":   batch{Count: 2, Seq: 5, First: 1000, Body: records},
		"batch watermark": batch{Kind: KindWatermark, Seq: 6, First: 1002, Body: le.AppendUint64(nil, math.MaxUint64-1)},
		"consumers":       Consumers{Present: Set{6}, Finished: Set{1, 2}},
		"done":            Set{1, 2},
		"declaration":     declaration,
		"producer":        Producer{Position: ended, Local: true, Grace: time.Minute, Replayed: 9, Inherited: 8, Label: "host pid 7"},
		"confirm":         ended,
		"declaration csv header": Declaration{
			Producers: 2, Consumers: 4, KeyGroups: 32768, MaxRecordBytes: 1 << 20, Schema: "ID,Name", CSVHeader: true,
		},
		"data": runs{
			{Run{Count: 2, Length: len(records), Incarnation: 9, Seq: 5}, records},
			{Run{Kind: KindBarrier, Length: 8, Incarnation: 9, Seq: 6}, le.AppendUint64(nil, 4)},
		},
	}
}

func TestGoldenFrames(t *testing.T) {
	messages := goldenMessages()
	for name, want := range golden(t) {
		h, payload, err := Decode(want, 1<<20)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got, err := parse(h.Type, payload); err != nil || !reflect.DeepEqual(got, messages[name]) {
			t.Errorf("%s: parsed %+v, %v; want %+v", name, got, err, messages[name])
		}
		got := Append(nil, h.Type, messages[name])
		if !h.Checksummed {
			Seal(got, h.Type, false)
		}
		if !bytes.Equal(got, want) {
			t.Errorf("%s: encoded\n%x, want\n%x", name, got, want)
		}
	}
}

func TestTruncationAtEveryOffset(t *testing.T) {
	for name, f := range golden(t) {
		for n := range len(f) {
			if _, _, err := Decode(f[:n], 1<<20); !errors.Is(err, ErrIncomplete) {
				t.Errorf("%s, first %d bytes: got %v, want ErrIncomplete", name, n, err)
			}
			if kind := Type(f[0]); n >= HeaderBytes && kind != TypeBatch && kind != TypeData { // theirs end in a body of any length
				if _, err := parse(kind, f[HeaderBytes:n]); !errors.Is(err, CodeMalformed) {
					t.Errorf("%s, payload cut to %d bytes: got %v, want CodeMalformed", name, n-HeaderBytes, err)
				}
			}
		}
	}
}

func TestEveryFlippedBitIsNoticed(t *testing.T) {
	f := golden(t)["data"]
	for i := range 8 * len(f) {
		f[i/8] ^= 1 << (i % 8)
		if _, _, err := Decode(f, 1<<20); !errors.Is(err, CodeCorrupt) {
			t.Fatalf("bit %d: got %v, want CodeCorrupt", i, err)
		}
		f[i/8] ^= 1 << (i % 8)
	}
}

func TestLaterFieldsAreIgnored(t *testing.T) {
	for name, f := range golden(t) {
		if kind := Type(f[0]); kind != TypeBatch && kind != TypeData {
			if got, err := parse(kind, append(f[HeaderBytes:], 1, 2, 3)); err != nil || !reflect.DeepEqual(got, goldenMessages()[name]) {
				t.Errorf("%s: got %+v, %v", name, got, err)
			}
		}
	}
}

func TestOversizedFrameIsRefusedFromItsHeader(t *testing.T) {
	header := make([]byte, HeaderBytes)
	for kind, length := range map[Type]int{TypeBatch: 1<<20 + 1, TypeHello: MaxControlBytes + 1} {
		Header{Type: kind, Length: length}.Put(header)
		if _, _, err := Decode(header, 1<<20); !errors.Is(err, CodeTooLarge) {
			t.Errorf("type %d: got %v, want CodeTooLarge", kind, err)
		}
	}
}

func TestCost(t *testing.T) {
	for _, c := range []struct{ count, body, consumers, want int }{
		{2, 137, 10, 457}, {0, 8, 10, 584}, {100, 65504, 4, 65888}, {1, 65505, 4, 131298},
	} {
		if got := Cost(c.count, c.body, c.consumers); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestPositionsOnlyMoveForward(t *testing.T) {
	early, late := Position{Next: 4, Skip: 9, Idle: true, Watermark: 3, Resolved: 2}, Position{Next: 5, Watermark: 8, Barrier: 2}
	want := Position{Next: 5, Watermark: 8, Barrier: 2, Resolved: 2}
	for _, pair := range [][2]Position{{early, late}, {late, early}} {
		if p := pair[0]; !p.Merge(pair[1]) || p != want || p.Merge(pair[1]) {
			t.Errorf("merging %+v: got %+v", pair, p)
		}
	}
}

func TestPeerTextLosesControlCharacters(t *testing.T) {
	if got := ParseError(Errorf(CodeInvalid, "a\x1b[2Jb\n").Append(nil)).Message; got != "a [2Jb " {
		t.Errorf("got %q", got)
	}
}

func TestHotFramesDoNotAllocate(t *testing.T) {
	frames, buffer := golden(t), make([]byte, 0, 1024)
	allocs := testing.AllocsPerRun(100, func() {
		_, payload, _ := Decode(frames["batch records"], 1<<20)
		b, _ := ParseBatch(payload)
		key, value, end := ParseRecord(b.Body)
		buffer = AppendRecord(buffer[:0], b.Body[key:value], b.Body[value:end])
		_, _, _, _ = ParseRun(frames["data"][HeaderBytes:])
		p, _ := ParsePosition(frames["confirm"][HeaderBytes:])
		buffer = AppendNumbers(Append(buffer, TypeConfirm, p), TypeCredit, p.Next)
		_ = ParseNumbers(frames["credit"][HeaderBytes:], &p.Next)
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

// FuzzPayload covers every decoder: whatever one accepts must survive a round trip.
func FuzzPayload(f *testing.F) {
	for _, g := range golden(f) {
		f.Add(g[0], g[HeaderBytes:])
	}
	f.Fuzz(func(t *testing.T, kind uint8, payload []byte) {
		if h, body, err := Decode(payload, 1<<20); err == nil && len(body) != h.Length {
			t.Fatalf("%+v has %d bytes", h, len(body))
		}
		if key, value, end := ParseRecord(payload); end > 0 {
			again := AppendRecord(nil, payload[key:value], payload[value:end])
			if k, v, e := ParseRecord(again); e != len(again) || !bytes.Equal(again[k:v], payload[key:value]) || !bytes.Equal(again[v:], payload[value:end]) {
				t.Fatalf("record %x became %x", payload[:end], again)
			}
		}
		m, err := parse(Type(kind), payload)
		if err != nil {
			return
		}
		encoded := m.Append(nil)
		if again, err := parse(Type(kind), encoded); err != nil || kind != uint8(TypeClose) && !bytes.Equal(again.Append(nil), encoded) {
			t.Fatalf("%+v became %+v, %v", m, again, err)
		}
	})
}
