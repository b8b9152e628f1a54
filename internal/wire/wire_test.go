package wire_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// golden is a frame that was packed from the tables in docs/protocol.md, without this package.
type golden struct {
	Name, Hex string
	Fields    struct {
		Feature frame.Features
		Plain   string
	}
}

func (g golden) bytes() []byte {
	b, _ := hex.DecodeString(strings.ReplaceAll(g.Hex, " ", ""))
	return b
}

func load(t testing.TB, file string) (cases []golden) {
	text, err := os.ReadFile("../../frame/testdata/" + file)
	if err == nil {
		err = json.Unmarshal(text, &cases)
	}
	if err != nil || len(cases) == 0 {
		t.Fatal(file, err)
	}
	return cases
}

type probe uint64

func (p probe) Append(dst []byte) []byte {
	return append(dst, frame.AppendNumbers(nil, 0, uint64(p))[frame.HeaderBytes:]...)
}

func parse(t frame.Type, payload []byte) (frame.Message, error) {
	switch t {
	case frame.TypeHello, wire.TypeStrictHello:
		return wire.ParseHello(payload)
	case frame.TypeWelcome:
		return wire.ParseWelcome(payload)
	case frame.TypeClose:
		if c := wire.ParseClose(payload); c.Reason.Code != frame.CodeMalformed {
			return c, nil
		}
		return nil, frame.CodeMalformed
	case wire.TypeNotice:
		return wire.ParseNotice(payload)
	case wire.TypeClaim, wire.TypeYield, wire.TypeGranted, wire.TypeDenied, wire.TypeHolding, wire.TypeOrder:
		return wire.ParseNote(payload)
	case wire.TypeInput:
		return wire.ParseInput(payload)
	case wire.TypeLayout:
		return wire.ParseLayout(nil, payload)
	case wire.TypeConfirms:
		return wire.ParseConfirms(nil, payload)
	case wire.TypeJoin:
		return wire.ParseJoin(payload)
	case wire.TypeChunk:
		return wire.ParseChunk(payload)
	case wire.TypePhase:
		return wire.ParsePhase(payload)
	case wire.TypeAttempt:
		return wire.ParseAttempt(payload)
	case wire.TypeRead:
		return wire.ParseRead(payload)
	case wire.TypeOutcome:
		return wire.ParseOutcome(payload)
	case wire.TypeSizes:
		return wire.ParseSizes(payload)
	}
	var n uint64
	err := frame.ParseNumbers(payload, &n)
	return probe(n), err
}

func TestGoldenFrames(t *testing.T) {
	past := wire.History{EndedAt: 17e17 - 1e9, Finished: []uint64{5, 6}, Failed: []uint64{7}}
	base := frame.Hello{
		Features: frame.FeatureEvents | wire.FeatureRuns, Consumer: true, Timeout: time.Second / 2, Grace: 2 * time.Second,
		Exchange: "x", Position: frame.Position{Incarnation: 9, Index: 1, Started: 17e17 + 1},
	}
	cancels := base
	cancels.Features, cancels.Position.Index = wire.FeatureRuns, 0
	const age = 1500 * time.Microsecond
	messages := map[string]frame.Message{
		"hello with evidence": wire.Hello{Hello: base, Age: age, Unanswered: true, Met: []wire.Met{{Index: 0, Incarnation: 11}, {Index: 3, Incarnation: 12}}, History: past},
		"hello with a run id": wire.Hello{Hello: base, Age: age, Required: wire.FeatureRuns, Fresh: true, Run: "mönday"},
		"hello that cancels":  wire.Hello{Hello: cancels, Age: age, Required: wire.FeatureRuns, Cancel: true},
		"welcome":             wire.Welcome{Welcome: frame.Welcome{Features: base.Features, Daemon: 77}, History: past},
		"close to wait":       wire.Close{Reason: frame.Retryf(frame.CodeWait, "soon"), History: past},
		"heartbeat":           probe(123456789),
		"notice":              wire.Notice("other ids"),
	}
	checkGolden(t, load(t, "runs.json"), messages)
}

func checkGolden(t *testing.T, frames []golden, messages map[string]frame.Message) {
	for _, g := range frames {
		want := g.bytes()
		kind, payload, m := frame.Type(want[0]), want[frame.HeaderBytes:], messages[g.Name]
		if h, ok := m.(wire.Hello); ok && h.Type() != kind {
			t.Errorf("%s has type %d, want %d", g.Name, h.Type(), kind)
		}
		if got := frame.Append(nil, kind, m); !bytes.Equal(got, want) {
			t.Errorf("%s: encoded\n%x, want\n%x", g.Name, got, want)
		}
		for _, later := range []string{"", "a later field"} {
			if got, err := parse(kind, append(bytes.Clone(payload), later...)); err != nil || !reflect.DeepEqual(got, m) {
				t.Errorf("%s with %q: parsed %+v, %v", g.Name, later, got, err)
			}
		}
		for n := range len(payload) {
			got, err := parse(kind, payload[:n])
			if h, ok := got.(wire.Hello); ok && err == nil && h.Features&wire.FeatureRuns == 0 {
				continue // without any of the added fields, it does not offer the feature
			}
			if !errors.Is(err, frame.CodeMalformed) {
				t.Errorf("%s cut to %d bytes: got %v", g.Name, n, err)
			}
		}
	}
}

func TestGoldenPackedFrames(t *testing.T) {
	for _, g := range load(t, "packed.json") {
		from, err := stream.Decompress(bytes.NewReader(g.bytes()), g.Fields.Feature)
		if err != nil {
			t.Fatal(err)
		}
		if plain, err := io.ReadAll(from); err != nil || hex.EncodeToString(plain) != g.Fields.Plain {
			t.Errorf("%s: got %x, %v", g.Name, plain, err)
		}
	}
}

func TestALongMessageIsCutBetweenCharacters(t *testing.T) {
	for pad := range 4 {
		message := strings.Repeat("x", pad) + strings.Repeat("😀", 300)
		got := frame.Errorf(frame.CodeInvalid, "%s", message).Append(nil)[7:]
		if !utf8.Valid(got) || len(got) <= 1024-4 || len(got) > 1024 {
			t.Errorf("after %d bytes, the message became %d bytes that end in %x", pad, len(got), got[len(got)-4:])
		}
	}
}

// FuzzReader checks that a stream gives the same frames however it is split and read, and
// that no payload upsets a parser.
func FuzzReader(f *testing.F) {
	var all []byte
	for _, g := range append(load(f, "golden.json"), load(f, "runs.json")...) {
		all = append(all, g.bytes()...)
		f.Add(g.bytes(), uint8(len(all)))
	}
	f.Add(all, uint8(6))
	f.Fuzz(func(t *testing.T, input []byte, size uint8) {
		var want, pulled, pushed []wire.Frame
		for b := input; ; {
			h, payload, err := frame.Decode(b, 1<<10)
			if err != nil {
				break
			}
			want, b = append(want, wire.Frame{Type: h.Type, Payload: payload}), b[frame.HeaderBytes+len(payload):]
		}
		pull, from := wire.Reader{MaxPayload: 1 << 10}, iotest.OneByteReader(bytes.NewReader(input))
		for f, err := pull.Read(from); err == nil; f, err = pull.Read(from) {
			pulled = append(pulled, f)
		}
		push := wire.Reader{MaxPayload: 1 << 10}
		for b := input; len(b) > 0; {
			n := min(len(b), 1+int(size))
			f, whole, rest, err := push.Feed(b[:n])
			if err != nil {
				break
			}
			if b = b[n-len(rest):]; whole {
				pushed = append(pushed, f)
			}
		}
		if !reflect.DeepEqual(pulled, want) || !reflect.DeepEqual(pushed, want) {
			t.Fatalf("pulled %v and pushed %v, want %v", pulled, pushed, want)
		}
		for kind := range wire.TypeNotice + 1 {
			_, _ = parse(kind, input[min(len(input), frame.HeaderBytes):])
		}
	})
}
