package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestCountsAndSnapshots(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	lengths, counts := []int{3500, 2200}, map[string]int{}
	var files, want []string
	for i, length := range lengths {
		var text strings.Builder
		for n := range length {
			at, key := 1_700_000_000+n/10+random.IntN(latenessSeconds+1), fmt.Sprint("page", random.IntN(20))
			fmt.Fprintln(&text, at, key)
			counts[fmt.Sprint(at-at%windowSeconds, " ", key)]++
		}
		files = append(files, filepath.Join(dir, fmt.Sprint(i, ".log")))
		if err := os.WriteFile(files[i], []byte(text.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var out strings.Builder
	if err := run(files, dir, &out); err != nil {
		t.Fatal(err)
	}

	for window, count := range counts {
		want = append(want, fmt.Sprintln(window, count))
	}
	if slices.Sort(want); !slices.Equal(slices.Sorted(strings.Lines(out.String())), want) {
		t.Errorf("want each window once, with its whole count; got\n%s", &out)
	}
	for barrier := 1; barrier <= 3; barrier++ {
		open, printed := 0, 0
		for i := range workers {
			var w worker
			state, err := os.ReadFile(filepath.Join(dir, fmt.Sprintf("%d-%d.json", barrier, i)))
			if err != nil || json.Unmarshal(state, &w) != nil {
				t.Fatalf("%v: %s", err, state)
			}
			printed += w.Printed
			for _, window := range w.Open {
				for _, count := range window {
					open += count
				}
			}
		}
		if before := barrier*barrierLines + min(barrier*barrierLines, lengths[1]); open+printed != before || printed == 0 {
			t.Errorf("barrier %d: %d events open and %d closed by watermarks, want %d in all", barrier, open, printed, before)
		}
	}
}
