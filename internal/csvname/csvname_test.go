package csvname

import (
	"encoding/json"
	"os"
	"testing"
)

func TestSameHeader(t *testing.T) {
	text, err := os.ReadFile("../../frame/testdata/headers.json")
	if err != nil {
		t.Fatal(err)
	}
	var pairs []struct {
		A, B string
		Same bool
	}
	if err := json.Unmarshal(text, &pairs); err != nil {
		t.Fatal(err)
	}
	for _, p := range pairs {
		if got := SameHeader(p.A, p.B); got != p.Same {
			t.Errorf("%q and %q: same is %t, want %t", p.A, p.B, got, p.Same)
		}
	}
	if SameHeader("caf\xe9", "caf\xe8") || !SameHeader("CAF\xe9 ,x", "caf\xe9,x") {
		t.Error("bytes that are not UTF-8 must stand for themselves")
	}
}
