// Package harness holds what the Go harnesses share, so that each contender gets the same
// records, checks, pacing and measurement. The driver uses its Result too.
package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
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
	ClientPeakRSSBytes int64   `json:"client_peak_rss_bytes"`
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

// Print ends a harness. It prints the result of a run that finished, and fails if any
// record went astray.
func Print(r Result, err error) error {
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(os.Stdout).Encode(r), r.Check())
}
