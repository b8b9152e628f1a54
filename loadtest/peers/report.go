package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

type report struct {
	Platform    string  `json:"platform"`
	CPUs        int     `json:"cpus"`
	Runs        int     `json:"runs"`
	DurationSec float64 `json:"duration_sec"`
	Rounds      []round `json:"rounds"`
}

func (r report) method() string {
	return fmt.Sprintf("%d producers × %d consumers on %s with %d CPUs. Median and range of %d × %g s.",
		harness.Tasks, harness.Tasks, r.Platform, r.CPUs, r.Runs, r.DurationSec)
}

type round struct {
	workload
	Entries []entry `json:"contenders"`
}

// An entry is one contender's part in a round.
type entry struct {
	Contender string `json:"name"`
	// Summaries is keyed by the metric's field in a run.
	Summaries    map[string]summary `json:"summary"`
	PeakRSSBytes int64              `json:"daemon_peak_rss_bytes"`
	Runs         []harness.Result   `json:"runs"`
}

type summary struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
	// Ratio is shuffled's median over this one. It is 0 for shuffled itself,
	// and when shuffled did not run.
	Ratio float64 `json:"shuffled_ratio,omitempty"`
}

// A metric is a figure that a round compares. It is shown divided by scale.
type metric struct {
	field  string
	unit   string
	scale  float64
	better string
	of     func(harness.Result) float64
}

func (w workload) metrics() []metric {
	if w.paced() {
		return []metric{
			{"latency_p50_us", "µs at p50", 1, "lower", func(r harness.Result) float64 { return r.LatencyP50Micros }},
			{"latency_p99_us", "µs at p99", 1, "lower", func(r harness.Result) float64 { return r.LatencyP99Micros }},
		}
	}
	return []metric{
		{"records_per_sec", "million records/s", 1e6, "higher", func(r harness.Result) float64 { return r.RecordsPerSec }},
	}
}

// newRound takes entries that have at least one run each and summarizes them.
func newRound(w workload, entries []entry) round {
	own := slices.IndexFunc(entries, func(e entry) bool { return e.Contender == subject })
	for i := range entries {
		e := &entries[i]
		e.Summaries = map[string]summary{}
		for _, m := range w.metrics() {
			s := summarize(e.Runs, m)
			if own >= 0 && own != i && s.Median > 0 {
				s.Ratio = summarize(entries[own].Runs, m).Median / s.Median
			}
			e.Summaries[m.field] = s
		}
		for _, run := range e.Runs {
			e.PeakRSSBytes = max(e.PeakRSSBytes, run.DaemonPeakRSSBytes)
		}
	}
	return round{w, entries}
}

func summarize(runs []harness.Result, m metric) summary {
	n := len(runs)
	values := make([]float64, n)
	for i, run := range runs {
		values[i] = m.of(run)
	}
	slices.Sort(values)
	return summary{Median: (values[(n-1)/2] + values[n/2]) / 2, Min: values[0], Max: values[n-1]}
}

// figure formats v with at least three significant digits and no exponent.
func figure(v float64) string {
	if v == 0 {
		return "0"
	}
	decimals := 2 - int(math.Floor(math.Log10(v)))
	return strconv.FormatFloat(v, 'f', max(0, decimals), 64)
}
