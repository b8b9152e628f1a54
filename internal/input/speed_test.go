package input

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/shuffled-dev/shuffled/selector"
)

// endless reads the same text for ever.
type endless struct {
	text   string
	offset int
}

func repeat(text string) io.Reader { return &endless{text: text} }

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.offset:])
	e.offset = (e.offset + n) % len(e.text)
	return n, nil
}

const (
	benchLines  = 10000
	benchFiller = "Mozilla/5.0_(X11;_Linux_x86_64)_AppleWebKit/537.36_(KHTML)_Chrome/120"
)

// Each line is about 100 bytes, with a key of one to six digits.
var workloads = []struct {
	name           string
	cfg            Config
	header, format string
	allocationFree bool
}{
	{"none", Config{}, "", "2024-05-01T10:00:00Z %d 200 %s\n", true},
	{"line", Config{Key: "line"}, "", "2024-05-01T10:00:00Z %d 200 %s\n", true},
	{"field", Config{Key: "field:2"}, "", "2024-05-01T10:00:00Z %d 200 %s\n", true},
	{"field-int64", Config{Key: "field:2", KeyType: selector.Int64}, "", "2024-05-01T10:00:00Z %d 200 %s\n", true},
	{"field-delimiter", Config{Key: "field:2", Delimiter: ","}, "", "2024-05-01T10:00:00Z,%d,200,%s\n", true},
	{"csv", Config{Key: "csv:id"}, "time,id,status,agent\n", "2024-05-01T10:00:00Z,%d,200,%s\n", false},
	{"json", Config{Key: "json:user.id"}, "", `{"user":{"id":%d},"agent":%q}` + "\n", false},
}

func openEndless(tb testing.TB, cfg Config, header, format string) (r *Reader, lineBytes int64) {
	var text strings.Builder
	for i := range benchLines {
		fmt.Fprintf(&text, format, i*7919%1000000>>(i%3*5), benchFiller)
	}
	cfg.Stdin = io.MultiReader(strings.NewReader(header), repeat(text.String()))
	r, err := Open(cfg, nil)
	if err != nil {
		tb.Fatal(err)
	}
	return r, int64(text.Len() / benchLines)
}

func TestLinesAndFieldsDoNotAllocate(t *testing.T) {
	for _, w := range workloads {
		if !w.allocationFree {
			continue
		}
		r, _ := openEndless(t, w.cfg, w.header, w.format)
		allocs := testing.AllocsPerRun(5, func() {
			for range benchLines {
				if _, _, err := r.Next(); err != nil {
					t.Fatal(err)
				}
			}
		})
		if allocs != 0 {
			t.Errorf("%s: %v allocations in %d records", w.name, allocs, benchLines)
		}
	}
}

func BenchmarkNext(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			r, lineBytes := openEndless(b, w.cfg, w.header, w.format)
			b.SetBytes(lineBytes)
			b.ReportAllocs()
			for b.Loop() {
				if _, _, err := r.Next(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
