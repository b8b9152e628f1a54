package report

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/shuffled-dev/shuffled/loadtest/internal/trap"
)

// Stored is what a run with --store adds to its result. Times are sums over its rounds.
type Stored struct {
	Rounds    int     `json:"rounds"`
	WriteSec  float64 `json:"write_sec"`
	ReadSec   float64 `json:"read_sec"`
	DeleteSec float64 `json:"delete_sec"`

	// The rates count keys and values.
	WriteBytesPerSec float64 `json:"write_bytes_per_sec"`
	ReadBytesPerSec  float64 `json:"read_bytes_per_sec"`

	// These are nil when the daemons are not the tool's own.
	DiskBytes           *int64 `json:"disk_bytes"`
	StrayFiles          *int   `json:"stray_files"`
	DaemonPeakOpenFiles *int   `json:"daemon_peak_open_files"`

	// Kills counts daemon kills by phase, and then by step.
	Kills map[trap.Phase]map[string]int `json:"kills,omitempty"`
}

// KillsIn returns the number that fell in a phase.
func (s *Stored) KillsIn(p trap.Phase) (n int) {
	for _, kills := range s.Kills[p] {
		n += kills
	}
	return n
}

func (s *Stored) summary(add func(name, format string, args ...any)) {
	for _, stage := range []struct {
		name      string
		sec, rate float64
	}{{"writing", s.WriteSec, s.WriteBytesPerSec}, {"reading", s.ReadSec, s.ReadBytesPerSec}} {
		add(stage.name, "%.2f s, %s/s", stage.sec, humanize.Bytes(uint64(stage.rate)))
	}
	add("deleting", "%.2f s", s.DeleteSec)
	if s.DiskBytes != nil {
		add("files", "%s at most, %d stray; a daemon had %d open at most", humanize.Bytes(uint64(*s.DiskBytes)), *s.StrayFiles, *s.DaemonPeakOpenFiles)
	}
	name := "kills"
	for _, p := range trap.Phases {
		var steps []string
		for _, step := range p.Steps() {
			if n := s.Kills[p][step.String()]; n > 0 {
				steps = append(steps, fmt.Sprint(n, " ", step))
			}
		}
		if len(steps) > 0 {
			add(name, "%d while %s: %s", s.KillsIn(p), p, strings.Join(steps, ", "))
			name = ""
		}
	}
}
