package selector

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestSelectRefusesKeysOfTheWrongWidth(t *testing.T) {
	for keyType, width := range map[KeyType]int{String: 0, Int32: 4, Int64: 8, Bytes: 0} {
		if got := keyType.Width(); got != width {
			t.Errorf("%s has width %d, want %d", keyType, got, width)
		}
		for n := range 17 {
			want := 0
			if width != 0 && n != width {
				want = -1
			}
			if got := route(keyType, make([]byte, n), MaxKeyGroups, 1); got != want {
				t.Errorf("%s key of %d bytes: got %d, want %d", keyType, n, got, want)
			}
		}
	}
}

// A replay through a newer daemon must go where the original went, so what a
// seed means is fixed.
func TestSeededRoutesNeverChange(t *testing.T) {
	for p, want := range map[Partitioner][]int{
		Rebalance: {998, 999, 0, 1},
		Shuffle:   {177, 434, 126, 227},
		Broadcast: {-1, -1, -1, -1},
		Custom:    {-1, -1, -1, -1},
	} {
		s := New(Config{Partitioner: p, Consumers: 1000, KeyGroups: 1}, 0, 123998)
		var got []int
		for number := range uint64(len(want)) {
			got = append(got, s.Select(number, nil))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", p, got, want)
		}
	}
}

func TestShuffleIsUniformAndUncorrelated(t *testing.T) {
	const (
		consumers = 7
		expected  = 1000 // samples in each cell
		limit     = 110  // chance exceeds this chi-squared (48 degrees of freedom) about once in a million
	)
	c := Config{Partitioner: Shuffle, Consumers: consumers, KeyGroups: 1}
	s, other := New(c, 0, 0), New(c, 0, 1)
	for name, pair := range map[string]func(n uint64) (int, int){
		"successive records": func(n uint64) (int, int) { return s.Select(2*n, nil), s.Select(2*n+1, nil) },
		"adjacent seeds":     func(n uint64) (int, int) { return s.Select(n, nil), other.Select(n, nil) },
	} {
		var cells [consumers * consumers]float64
		for n := range uint64(expected * len(cells)) {
			a, b := pair(n)
			cells[a*consumers+b]++
		}
		var chiSquared float64
		for _, count := range cells {
			chiSquared += (count - expected) * (count - expected) / expected
		}
		if chiSquared > limit {
			t.Errorf("%s: chi-squared is %.0f, limit %d", name, chiSquared, limit)
		}
	}
}

var workloads = []struct {
	partitioner Partitioner
	keyType     KeyType
	key         string
}{
	{Hash, Int32, "1234"},
	{Hash, Int64, "12345678"},
	{Hash, String, "user-42"},
	{Hash, String, "123e4567-e89b-12d3-a456-426614174000"},
	{Hash, String, strings.Repeat("long", 64)},
	{Hash, String, "Ångström-東京-😀"},
	{Hash, Bytes, "user-42"},
	{Hash, Bytes, "123e4567-e89b-12d3-a456-426614174000"},
	{Rebalance, String, ""},
	{Rescale, String, ""},
	{Shuffle, String, ""},
}

var sink int

func TestSelectDoesNotAllocate(t *testing.T) {
	for _, w := range workloads {
		s, key := New(Config{w.partitioner, w.keyType, 3, 10, MaxKeyGroups}, 1, 1), []byte(w.key)
		if n := testing.AllocsPerRun(100, func() { sink += s.Select(9, key) }); n != 0 {
			t.Errorf("%+v: %v allocations", w, n)
		}
	}
}

func BenchmarkSelect(b *testing.B) {
	for _, w := range workloads {
		b.Run(fmt.Sprintf("%s/%s/%dB", w.partitioner, w.keyType, len(w.key)), func(b *testing.B) {
			s, key := New(Config{w.partitioner, w.keyType, 3, 10, MaxKeyGroups}, 1, 1), []byte(w.key)
			for number := uint64(0); b.Loop(); number++ {
				s.Select(number, key)
			}
		})
	}
}

func BenchmarkSelectInt64(b *testing.B) {
	s := New(Config{Hash, Int64, 3, 10, MaxKeyGroups}, 1, 1)
	sum := 0
	for key := range int64(b.N) {
		sum += s.SelectInt64(key)
	}
	sink = sum
}
