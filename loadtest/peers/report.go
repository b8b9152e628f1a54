package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

type report struct {
	Platform string `json:"platform"`
	CPUs     int    `json:"cpus"`
	// PrivateNetwork says that every contender had the same congestion control.
	PrivateNetwork bool    `json:"private_network"`
	Runs           int     `json:"runs"`
	DurationSec    float64 `json:"duration_sec"`
	Rounds         []round `json:"rounds"`
}

func (r report) method() string {
	congestion := "mixed congestion control"
	if r.PrivateNetwork {
		congestion = "Reno for all"
	}
	return fmt.Sprintf("%d producers × %d consumers on %s with %d CPUs, %s. Median and range of %d × %g s.",
		harness.Tasks, harness.Tasks, r.Platform, r.CPUs, congestion, r.Runs, r.DurationSec)
}

type round struct {
	workload
	Entries []entry `json:"contenders"`
	Ratios  []ratio `json:"ratios"`
}

// An entry is one contender's part in a round.
type entry struct {
	Contender string `json:"name"`
	// Summaries is keyed by the metric's field in a run.
	Summaries    map[string]summary `json:"summary"`
	PeakRSSBytes int64              `json:"daemon_peak_rss_bytes"`
	// TotalPeakRSSBytes adds the clients' peak to the server's.
	TotalPeakRSSBytes int64            `json:"total_peak_rss_bytes"`
	Runs              []harness.Result `json:"runs"`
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
	name   string
	field  string
	unit   string
	scale  float64
	better string
	of     func(harness.Result) float64
}

var (
	throughput = metric{"Rate", "records_per_sec", "million records/s", 1e6, "higher", func(r harness.Result) float64 { return r.RecordsPerSec }}
	latencyP50 = metric{"Paced p50", "latency_p50_us", "µs at p50", 1, "lower", func(r harness.Result) float64 { return r.LatencyP50Micros }}
	latencyP99 = metric{"Paced p99", "latency_p99_us", "µs at p99", 1, "lower", func(r harness.Result) float64 { return r.LatencyP99Micros }}
)

func (w workload) metrics() []metric {
	if w.paced() {
		return []metric{latencyP50, latencyP99}
	}
	return []metric{throughput}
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
			e.TotalPeakRSSBytes = max(e.TotalPeakRSSBytes, run.DaemonPeakRSSBytes+run.ClientPeakRSSBytes)
		}
	}
	return round{w, entries, ratios(w, entries)}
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
