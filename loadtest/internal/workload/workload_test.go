package workload

import (
	"bytes"
	"io"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/input"
	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/selector"
)

func newSource(t *testing.T, size string, c Config) *Source {
	t.Helper()
	if err := c.Sizes.UnmarshalText([]byte(size)); err != nil {
		t.Fatal(err)
	}
	w, err := New(c)
	if err != nil {
		t.Fatal(err)
	}
	return NewSource(w.Stream(1, 3))
}

func keyCounts(s *Source, records uint64) map[string]int {
	counts := map[string]int{}
	for seq := range records {
		key, _ := s.Record(seq)
		counts[string(key)]++
	}
	return counts
}

func TestKeysAreUniformAndFitTheirType(t *testing.T) {
	for keyType := selector.String; keyType <= selector.Bytes; keyType++ {
		counts := keyCounts(newSource(t, "16", Config{KeyType: keyType}), Keys)
		if len(counts) != Keys {
			t.Errorf("%v: %d keys, want %d", keyType, len(counts), Keys)
		}
		for key := range counts {
			if width := keyType.Width(); width > 0 && len(key) != width || keyType == selector.String && !utf8.ValidString(key) {
				t.Fatalf("%v: key %q", keyType, key)
			}
		}
	}
}

func TestZipfWeighsKeysByRank(t *testing.T) {
	const records = 100_000
	top := 0
	for _, n := range keyCounts(newSource(t, "16", Config{Zipf: 1}), records) {
		top = max(top, n)
	}
	harmonic := math.Log(Keys) + 0.5772
	if got := float64(top) / records; math.Abs(got*harmonic-1) > 0.05 {
		t.Errorf("the top key has %.4f of the records, want %.4f", got, 1/harmonic)
	}
}

func TestSizesFollowTheirWeights(t *testing.T) {
	s, counts := newSource(t, "100:3,1KiB-1025:1", Config{}), map[int]int{}
	for seq := range uint64(8000) {
		key, value := s.Record(seq)
		counts[len(key)+len(value)]++
	}
	for size, want := range map[int]int{100: 6000, 1024: 1000, 1025: 1000} {
		if got := counts[size]; got < want*9/10 || got > want*11/10 || len(counts) != 3 {
			t.Errorf("sizes %v, want about %d of %d bytes", counts, want, size)
		}
	}
}

func TestVariedRecordsCompressAboutThreefold(t *testing.T) {
	for _, codec := range []frame.Features{frame.FeatureS2, frame.FeatureZstd} {
		for _, size := range []string{"100", "1KiB", "50-500"} {
			var plain, packed bytes.Buffer
			w, err := stream.Compress(&packed, codec)
			if err != nil {
				t.Fatal(err)
			}
			for s, seq := newSource(t, size, Config{KeyType: selector.Int64, Varied: true}), uint64(0); plain.Len() < 1<<19; seq++ {
				key, value := s.Record(seq)
				plain.Write(key)
				plain.Write(value)
			}
			n, err := io.Copy(w, &plain)
			if err != nil || w.Flush() != nil {
				t.Fatal("cannot compress: ", err)
			}
			if ratio := float64(n) / float64(packed.Len()); ratio < 2 || ratio > 5 {
				t.Errorf("codec %v, size %s: the ratio is %.1f", codec, size, ratio)
			}
		}
	}
}

func TestReplayCyclesThroughTheFile(t *testing.T) {
	w, err := Replay(input.Config{Key: "field:2", Stdin: strings.NewReader("a x\nbb yy\n")}, "-")
	if err != nil {
		t.Fatal(err)
	}
	s := NewSource(w.Stream(1, 2))
	for seq, want := range []string{"yy=bb yy", "x=a x", "yy=bb yy"} {
		key, value := s.Record(uint64(seq))
		if got := string(key) + "=" + string(value[StampBytes:]); got != want {
			t.Errorf("record %d is %q, want %q", seq, got, want)
		}
	}
}
