package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// The limits.
const (
	leastShare    = 0.7 // of the slower of the file and memory
	mostCostRatio = 1.3 // of a byte of the large run to one of the small
	openFileLimit = 100
)

// rates holds bytes a second, run by run.
type rates struct{ write, read []float64 }

func (r *rates) add(write, read float64) {
	r.write, r.read = append(r.write, write), append(r.read, read)
}

type figures struct {
	file, memory, small, large rates
	peakRSSBytes               int64
	peakOpenFiles              int
}

func median(all []float64) float64 {
	sorted := slices.Sorted(slices.Values(all))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func spread(all []float64) string {
	return fmt.Sprintf("%.0f (%.0f to %.0f)", median(all)/1e6, slices.Min(all)/1e6, slices.Max(all)/1e6)
}

// write prints the figures, and returns an error that names those that are past their limits.
func (f figures) write(to io.Writer) error {
	var text strings.Builder
	var missed []string
	const row = "%-26s %-22s %s\n"
	fmt.Fprintf(&text, row, "MB/s (min to max)", "writing", "reading")
	line := func(name string, r rates) {
		if len(r.write) > 0 {
			fmt.Fprintf(&text, row, name, spread(r.write), spread(r.read))
		}
	}
	line("a plain file", f.file)
	line("in memory, both at once", f.memory)
	line("stored, small", f.small)
	line("stored, large", f.large)
	text.WriteString("\n")
	check := func(name string, value float64, within bool, limit string) {
		if !within {
			limit, missed = limit+": MISSED", append(missed, name)
		}
		fmt.Fprintf(&text, "%-44s %6.4g  (%s)\n", name, float64(int(100*value+0.5))/100, limit)
	}
	judge := func(stage string, of func(rates) []float64) {
		small := median(of(f.small))
		share := small / min(median(of(f.file)), median(of(f.memory)))
		check(stage+", against the slower of the two", share, share >= leastShare, fmt.Sprint("at least ", leastShare))
		if len(of(f.large)) > 0 {
			cost := small / median(of(f.large))
			check(stage+", cost per byte of large to small", cost, cost <= mostCostRatio, fmt.Sprint("at most ", mostCostRatio))
		}
	}
	judge("writing", func(r rates) []float64 { return r.write })
	judge("reading", func(r rates) []float64 { return r.read })
	check("the daemon's peak RSS in MiB", float64(f.peakRSSBytes)/(1<<20), f.peakRSSBytes < memoryBytes, fmt.Sprint("under ", memoryBytes>>20))
	check("its peak of open files", float64(f.peakOpenFiles), f.peakOpenFiles < openFileLimit, fmt.Sprint("under ", openFileLimit))
	if _, err := io.WriteString(to, text.String()); err != nil || len(missed) == 0 {
		return err
	}
	return fmt.Errorf("past its limit: %s", strings.Join(missed, "; "))
}
