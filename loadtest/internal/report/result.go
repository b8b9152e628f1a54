// Package report holds the result of a run, and writes it as text or as a page.
package report

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/shuffled-dev/shuffled/loadtest/internal/ledger"
)

// Result is the outcome of a run. Its JSON is the tool's --json output.
type Result struct {
	// Mode is "shuffle", "chaos", "idle", "store" or "relay".
	Mode string `json:"mode"`
	Seed uint64 `json:"seed"`
	// Started is when the tool was started.
	Started time.Time `json:"started"`
	// Error says why the run ended early, if it did.
	Error string `json:"error,omitempty"`

	ledger.Totals
	ElapsedSec    float64 `json:"elapsed_sec"`
	RecordsPerSec float64 `json:"records_per_sec"`
	BytesPerSec   float64 `json:"bytes_per_sec"`

	LatencySamples    int64   `json:"latency_samples"`
	LatencyP50Micros  float64 `json:"latency_p50_us"`
	LatencyP99Micros  float64 `json:"latency_p99_us"`
	LatencyP999Micros float64 `json:"latency_p999_us"`
	LatencyMaxMicros  float64 `json:"latency_max_us"`

	// The daemon's figures are nil when it is not the tool's own.
	DaemonCPUSec       *float64 `json:"daemon_cpu_sec"`
	DaemonCPUPercent   *float64 `json:"daemon_cpu_percent"`
	DaemonPeakRSSBytes *int64   `json:"daemon_peak_rss_bytes"`
	ClientCPUSec       float64  `json:"client_cpu_sec"`
	ClientPeakRSSBytes int64    `json:"client_peak_rss_bytes"`

	RelayRecordsPerSec float64 `json:"relay_records_per_sec,omitempty"`
	RelayRatio         float64 `json:"relay_ratio,omitempty"`

	Stored   *Stored   `json:"stored,omitempty"`
	Injected *Injected `json:"injected,omitempty"`
	// ConsumerRecords has each consumer index's first arrivals, over all exchanges.
	ConsumerRecords []uint64 `json:"consumer_records,omitempty"`

	Timeline     []Point       `json:"-"`
	Disturbances []Disturbance `json:"-"`
	latency      *hdrhistogram.Histogram
}

// Injected counts the faults that a chaos run caused.
type Injected struct {
	Kills         int `json:"kills"`
	Cuts          int `json:"cuts"`
	Stalls        int `json:"stalls"`
	HalfOpen      int `json:"half_open"`
	Flips         int `json:"flips"`
	ConsumerKills int `json:"consumer_kills"`
	Joins         int `json:"joins,omitempty"`
	Leaves        int `json:"leaves,omitempty"`
	MemberKills   int `json:"member_kills,omitempty"`
	MemberFreezes int `json:"member_freezes,omitempty"`
}

// Disturbance is a fault that the tool caused, at some time after the start.
type Disturbance struct {
	At   time.Duration
	Kind string // in the plural
}

// Point is the number of records that had arrived at some time after the start.
type Point struct {
	At      time.Duration
	Records uint64
}

// SetElapsed sets the run's length, and the rates that follow from its totals.
func (r *Result) SetElapsed(d time.Duration) {
	r.ElapsedSec = d.Seconds()
	r.RecordsPerSec, r.BytesPerSec = float64(r.Records)/r.ElapsedSec, float64(r.Bytes)/r.ElapsedSec
}

// SetLatency takes the latency figures from a histogram of nanoseconds.
func (r *Result) SetLatency(h *hdrhistogram.Histogram) {
	micros := func(percentile float64) float64 { return float64(h.ValueAtPercentile(percentile)) / 1e3 }
	r.latency, r.LatencySamples = h, h.TotalCount()
	r.LatencyP50Micros, r.LatencyP99Micros, r.LatencyP999Micros, r.LatencyMaxMicros = micros(50), micros(99), micros(99.9), micros(100)
}

// SetDaemon sets what the daemons used. It comes after SetElapsed.
func (r *Result) SetDaemon(cpu time.Duration, peakRSSBytes int64) {
	r.DaemonCPUSec, r.DaemonCPUPercent, r.DaemonPeakRSSBytes = new(cpu.Seconds()), new(100*cpu.Seconds()/r.ElapsedSec), &peakRSSBytes
}

// Clean reports whether the run finished with no fault.
func (r *Result) Clean() bool { return r.Error == "" && r.Faults == ledger.Faults{} }
