package input

import (
	"errors"
	"fmt"
	"io"
	"runtime"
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
}{
	{"none", Config{}, "", "2024-05-01T10:00:00Z %d 200 %s\n"},
	{"line", Config{Key: "line"}, "", "2024-05-01T10:00:00Z %d 200 %s\n"},
	{"field", Config{Key: "field:2"}, "", "2024-05-01T10:00:00Z %d 200 %s\n"},
	{"field-int64", Config{Key: "field:2", KeyType: selector.Int64}, "", "2024-05-01T10:00:00Z %d 200 %s\n"},
	{"field-delimiter", Config{Key: "field:2", Delimiter: ","}, "", "2024-05-01T10:00:00Z,%d,200,%s\n"},
	{"csv", Config{Key: "csv:id"}, "time,id,status,agent\n", "2024-05-01T10:00:00Z,%d,200,%s\n"},
	{"csv-composite", Config{Key: "csv:id", MoreKeys: texts{"csv:agent"}}, "time,id,status,agent\n", "2024-05-01T10:00:00Z,%d,200,%q\n"},
	{"json", Config{Key: "json:user.id"}, "", `{"user":{"id":%d},"agent":%q}` + "\n"},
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

func TestRecordsDoNotAllocate(t *testing.T) {
	for _, w := range workloads {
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

// allocatedBytes returns all that reading to the end allocates, which bounds its memory.
func allocatedBytes(cfg Config, text string) (uint64, error) {
	var before, after runtime.MemStats
	cfg.Stdin = strings.NewReader(text)
	runtime.ReadMemStats(&before)
	r, err := Open(cfg, nil)
	for err == nil {
		_, _, err = r.Next()
	}
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc, err
}

func TestRowOfDelimitersCostsLittleMoreThanItsText(t *testing.T) {
	const limit = 8 << 20
	for _, cell := range (texts{",", `"",`}) {
		row := "a," + strings.Repeat(cell, limit/len(cell)-2)
		for _, cfg := range []Config{{Key: "csv:k"}, {Key: "csv:1", NoHeader: true}} {
			cfg.MaxRecordBytes = limit
			allocated, err := allocatedBytes(cfg, "k,v\n"+row)
			if checkError(t, err, "line 2:", "fields but"); allocated > 3*limit {
				t.Errorf("cells of %s: allocated %d bytes for a row of %d", cell, allocated, len(row))
			}
		}
	}
}

func TestMemoryDoesNotGrowWithAnArchive(t *testing.T) {
	line := strings.Repeat("x", 999) + "\n"
	for name, compress := range compressors {
		small, _ := allocatedBytes(Config{}, compress(strings.Repeat(line, 10_000)))
		large, err := allocatedBytes(Config{}, compress(strings.Repeat(line, 50_000)))
		if !errors.Is(err, io.EOF) || large > small+1<<20 {
			t.Errorf("%s: allocated %d bytes for 10 MB, and %d for 50 MB: %v", name, small, large, err)
		}
		_, _, err = readText(Config{}, compress(strings.Repeat("x", 4<<20)))
		checkError(t, err, "the line is over")
	}
}
