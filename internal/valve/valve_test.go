package valve

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
)

type step struct {
	In        int
	WM        int64
	Status    string
	OutWM     *int64 `json:"out_wm"`
	OutStatus string `json:"out_status"`
}

func (s step) apply(v *Valve) Output {
	if s.Status != "" {
		return v.SetIdle(s.In, s.Status == "idle")
	}
	return v.Watermark(s.In, s.WM)
}

func (s step) want() Output {
	out := Output{Idle: s.OutStatus == "idle", Active: s.OutStatus == "active"}
	if s.OutWM != nil {
		out.Watermark, out.Advanced = *s.OutWM, true
	}
	return out
}

func TestValveEmitsWhatFlinkDoes(t *testing.T) {
	data, err := os.ReadFile("testdata/watermarks.json")
	if err != nil {
		t.Fatal(err)
	}
	var file struct {
		Cases []struct {
			Name   string
			Inputs int
			Steps  []step
		}
	}
	if err := json.Unmarshal(data, &file); err != nil || len(file.Cases) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, c := range file.Cases {
		t.Run(c.Name, func(t *testing.T) {
			v := New(c.Inputs)
			for i, s := range c.Steps {
				if got := s.apply(v); got != s.want() {
					t.Fatalf("step %d: got %+v, want %+v", i, got, s.want())
				}
			}
		})
	}
}

func TestTournamentOfAnySizeFindsTheLowest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for n := 1; n <= 70; n++ {
		tree, values := newTournament(n, math.MinInt64), slices.Repeat([]int64{math.MinInt64}, n)
		for range 50 * n {
			i := random.IntN(n)
			values[i] = int64(random.Uint64())
			tree.set(i, values[i])
			if got, want := tree.lowest(), slices.Min(values); got != want {
				t.Fatalf("lowest of %v is %d, want %d", values, got, want)
			}
		}
	}
}

func TestStepsDoNotAllocate(t *testing.T) {
	v := New(100)
	var now int64
	allocations := testing.AllocsPerRun(10, func() {
		now++
		for input := range 100 {
			v.Watermark(input, now)
			v.SetIdle(input, true)
			v.SetIdle(input, false)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations, want none", allocations)
	}
}

func BenchmarkWatermark(b *testing.B) {
	for _, inputs := range []int{4, 1024, 32768} {
		b.Run(fmt.Sprintf("inputs=%d", inputs), func(b *testing.B) {
			v := New(inputs)
			for i := 0; b.Loop(); i++ {
				v.Watermark(i%inputs, int64(i))
			}
		})
	}
}
