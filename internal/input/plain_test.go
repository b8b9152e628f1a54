package input

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/shuffled-dev/shuffled/selector"
)

// Input that comes a byte at a time never has a whole row in the buffer, so it takes no short cut.
func TestPlainRowsAreReadAsByTheFullRules(t *testing.T) {
	plain := []string{"1", "42", "-7", "12345678", "123456789012"}
	odd := []string{"", " ", " 1", "1\t", "a", "b", "é", "aéa", "a\xffa", "1\r", "1\r\r", "\uFEFFa", `"1"`, `"1,2"`, "\"1\n2\"", `1"`, "1,2", "1.0", "a,b\n"}
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		columns := []string{"a", "b", "c"}[:1+random.IntN(3)]
		text := strings.Join(columns, ",") + "\n"
		for range 12 {
			row := slices.Clone(columns)
			if random.IntN(40) > 0 { // or it is the header again
				for i := range row {
					if row[i] = plain[random.IntN(len(plain))]; random.IntN(8) == 0 {
						row[i] = odd[random.IntN(len(odd))]
					}
				}
			}
			text += strings.Join(row, ",") + []string{"\n", "\r\n"}[random.IntN(2)]
		}
		cfg := Config{
			Key: "csv:" + columns[random.IntN(len(columns))], KeyType: selector.KeyType(random.IntN(4)), Raw: random.IntN(4) == 0,
			NoQuotes: random.IntN(4) == 0, DefaultKey: []string{"", "0"}[random.IntN(2)], MaxRecordBytes: 30 + random.IntN(100),
		}
		got := fmt.Sprint(readText(cfg, text))
		cfg.Stdin = iotest.OneByteReader(strings.NewReader(text))
		if want := fmt.Sprint(readAll(cfg)); got != want {
			t.Fatalf("seed %d, %q:\ngot  %q\nwant %q", seed, text, got, want)
		}
	}
}

func TestValuesLastUntilBeforeReadHasReturned(t *testing.T) {
	var text strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&text, "%d,\"two\nlines\"\n%[1]d,one\n", i)
	}
	r, err := Open(Config{Key: "csv:1", NoHeader: true, Stdin: strings.NewReader(text.String())}, nil)
	if err != nil {
		t.Fatal(err)
	}
	var views [][]byte
	var got strings.Builder
	r.BeforeRead(func() error {
		for _, view := range views {
			fmt.Fprintf(&got, "%s\n", view)
		}
		views = nil
		return nil
	})
	for err == nil {
		var value []byte
		_, value, err = r.Next()
		views = append(views, value)
	}
	if !errors.Is(err, io.EOF) || got.String() != text.String() {
		t.Errorf("got %v, and %d bytes that are not the input's %d", err, got.Len(), text.Len())
	}
}
