package selector

import (
	"encoding"
	"fmt"
	"strings"
	"testing"
)

func TestPartitionerNamesAndWireValues(t *testing.T) {
	testNames[Partitioner](t, "partitioner", "hash, rebalance, rescale, shuffle, broadcast, forward, global, custom")
}

func TestKeyTypeNamesAndWireValues(t *testing.T) {
	testNames[KeyType](t, "key type", "string, int32, int64, bytes")
}

func testNames[T interface {
	~uint8
	fmt.Stringer
	encoding.TextMarshaler
}, P interface {
	*T
	encoding.TextUnmarshaler
}](t *testing.T, noun, choices string) {
	names := strings.Split(choices, ", ")
	for wire, name := range names {
		if text, err := T(wire).MarshalText(); err != nil || string(text) != name || T(wire).String() != name {
			t.Errorf("%d prints as %v and marshals as %q (%v), want %s", wire, T(wire), text, err, name)
		}
		for _, text := range []string{name, strings.ToUpper(name)} {
			got := T(255)
			if err := P(&got).UnmarshalText([]byte(text)); err != nil || got != T(wire) {
				t.Errorf("%q reads as %d (%v), want %d", text, got, err, wire)
			}
		}
	}

	unknown := T(len(names))
	if got, want := unknown.String(), fmt.Sprintf("%s(%d)", noun, len(names)); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if text, err := unknown.MarshalText(); err == nil {
		t.Errorf("%v marshals as %q, want an error", unknown, text)
	}
	for _, text := range []string{"", "0", "no\nsuch"} {
		want := fmt.Sprintf("unknown %s %q: use one of %s", noun, text, choices)
		if err := P(new(T)).UnmarshalText([]byte(text)); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
