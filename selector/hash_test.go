package selector

import (
	"strings"
	"testing"
	"unicode/utf16"
)

func FuzzStringHashFollowsItsDefinition(f *testing.F) {
	// Each kind of character at each offset of the fast path. The last four
	// are invalid: a stray byte, a cut emoji, a surrogate and an overlong NUL.
	for _, text := range []string{"", "\x00", "é", "\uffff", "😀", "\x80", "\xf0\x9f\x98", "\xed\xa0\x80", "\xc0\x80"} {
		for n := range 18 {
			f.Add(strings.Repeat("\x7f", n) + text)
			f.Add("abcdefghijklmnopq"[:n] + text + "012345678")
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		var want uint32
		for _, unit := range utf16.Encode([]rune(text)) {
			want = want*31 + uint32(unit)
		}
		if got := javaStringHash([]byte(text)); got != want {
			t.Errorf("%q hashes to %d, want %d", text, got, want)
		}
	})
}
