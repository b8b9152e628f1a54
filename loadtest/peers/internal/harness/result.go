// Package harness holds what the driver and the NATS harness share: the
// result of a run, and child processes that do not outlive their parent.
package harness

import (
	"errors"
	"fmt"
)

// Tasks is the number of producers, and of consumers.
const Tasks = 4

// Result is one measurement, in the JSON of the load tool.
type Result struct {
	Records            int64   `json:"records"`
	RecordsPerSec      float64 `json:"records_per_sec"`
	BytesPerSec        float64 `json:"bytes_per_sec"`
	Lost               int64   `json:"lost"`
	Duplicated         int64   `json:"duplicated"`
	Reordered          int64   `json:"reordered"`
	Corrupted          int64   `json:"corrupted"`
	LatencyP50Micros   float64 `json:"latency_p50_us"`
	LatencyP99Micros   float64 `json:"latency_p99_us"`
	DaemonCPUSec       float64 `json:"daemon_cpu_sec"`
	DaemonPeakRSSBytes int64   `json:"daemon_peak_rss_bytes"`
}

// Check returns an error unless records arrived, each once, in order and intact.
func (r Result) Check() error {
	if r.Lost != 0 || r.Duplicated != 0 || r.Reordered != 0 || r.Corrupted != 0 {
		return fmt.Errorf("%d records lost, %d duplicated, %d reordered, %d corrupted",
			r.Lost, r.Duplicated, r.Reordered, r.Corrupted)
	}
	if r.Records == 0 {
		return errors.New("no record arrived")
	}
	return nil
}
