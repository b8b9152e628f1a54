package workers

import (
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
)

func TestRelayKeepsLinesOfEveryLength(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	for _, n := range []int{1, relayBytes - 1, relayBytes, relayBytes + 1, 3 * relayBytes} {
		line := strings.Repeat("abcdefg", n)[:n]
		want := line + "\n\nshort\n" + line[1:] + "\n" + line + "\n"
		for _, in := range []string{want, strings.TrimSuffix(want, "\n")} {
			var out strings.Builder
			err := relayLines(outlet{&out, new(sync.Mutex)}, iotest.DataErrReader(strings.NewReader(in)), nil)
			if err != nil || out.String() != want {
				t.Errorf("lines of %d bytes: got %d bytes and %v, want %d bytes", n, out.Len(), err, len(want))
			}
		}
	}
	if left, err := os.ReadDir(os.TempDir()); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestUnfinishedLongLineHoldsNobodyUp(t *testing.T) {
	var out strings.Builder
	shared := outlet{&out, new(sync.Mutex)}
	long := strings.Repeat("x", 3*relayBytes)
	r, w := io.Pipe()
	done := make(chan error)
	go func() { done <- relayLines(shared, r, nil) }()
	if _, err := io.WriteString(w, long); err != nil {
		t.Fatal(err)
	}
	if err := relayLines(shared, strings.NewReader("other\n"), nil); err != nil {
		t.Fatal(err)
	}
	w.Close()
	if err := <-done; err != nil || out.String() != "other\n"+long+"\n" {
		t.Errorf("got %.20q (%d bytes) and %v", out.String(), out.Len(), err)
	}
}
