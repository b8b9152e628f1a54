package main

import (
	"bytes"
	"os"
	"os/exec"
	"testing"
)

func TestOutputEqualsSorts(t *testing.T) {
	spec, err := os.ReadFile("../../docs/protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range [][]byte{nil, []byte("b\n\né\nB\na\tb\na\nb"), bytes.Repeat(spec, 20)} {
		sort := exec.Command("sort")
		sort.Env, sort.Stdin = []string{"LC_ALL=C"}, bytes.NewReader(text)
		want, err := sort.Output()
		if err != nil {
			t.Fatal(err)
		}
		var got bytes.Buffer
		if err := run(text, &got); err != nil || !bytes.Equal(got.Bytes(), want) {
			t.Errorf("%.40q: got %.80q, %v; want %.80q", text, got.Bytes(), err, want)
		}
	}
}
