package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Line is a name and its value, for people to read.
type Line struct{ Name, Value string }

// WriteSummary writes r as a few lines of text.
func (r *Result) WriteSummary(w io.Writer) error {
	var text strings.Builder
	for _, l := range r.summary() {
		fmt.Fprintf(&text, "%-11s %s\n", l.Name, l.Value)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (r *Result) summary() (lines []Line) {
	add := func(name, format string, args ...any) {
		lines = append(lines, Line{name, fmt.Sprintf(format, args...)})
	}
	add("records", "%s in %.2f s", count(r.Records), r.ElapsedSec)
	if r.Stored != nil {
		r.Stored.summary(add)
	} else if r.Mode != "idle" {
		add("throughput", "%s records/s, %s/s", Short(r.RecordsPerSec), humanize.Bytes(uint64(r.BytesPerSec)))
	}
	if r.RelayRecordsPerSec > 0 {
		add("relay", "%s records/s; shuffled reaches %.2f of it", Short(r.RelayRecordsPerSec), r.RelayRatio)
	}
	if r.LatencySamples > 0 {
		add("latency", "p50 %s, p99 %s, p99.9 %s, max %s (%s samples)", micros(r.LatencyP50Micros), micros(r.LatencyP99Micros),
			micros(r.LatencyP999Micros), micros(r.LatencyMaxMicros), count(uint64(r.LatencySamples)))
	}
	if shares := r.ConsumerRecords; len(shares) > 1 && r.Records > 0 {
		add("shares", "%.3g%% to %.3g%% per consumer", r.share(slices.Min(shares)), r.share(slices.Max(shares)))
	}
	if r.DaemonCPUSec != nil {
		name := "daemon"
		if r.Mode == "relay" {
			name = "relay"
		}
		add(name, "%.2f s of CPU (%.2f%% of a core), peak RSS %s", *r.DaemonCPUSec, *r.DaemonCPUPercent, humanize.IBytes(uint64(*r.DaemonPeakRSSBytes)))
	}
	add("clients", "%.2f s of CPU, peak RSS %s", r.ClientCPUSec, humanize.IBytes(uint64(r.ClientPeakRSSBytes)))
	if r.WatermarksSeen+r.BarriersSeen > 0 {
		add("events", "%s watermarks and %s barriers reached consumers", count(r.WatermarksSeen), count(r.BarriersSeen))
	}
	if i := r.Injected; i != nil {
		add("injected", "%d daemon kills, %d cuts, %d stalls, %d half-open links, %d bit flips, %d consumer kills (--seed %d)",
			i.Kills, i.Cuts, i.Stalls, i.HalfOpen, i.Flips, i.ConsumerKills, r.Seed)
	}
	if i := r.Injected; i != nil && i.Joins+i.MemberKills+i.MemberFreezes > 0 {
		add("members", "%d joins, %d clean leaves, %d kills, %d freezes", i.Joins, i.Leaves, i.MemberKills, i.MemberFreezes)
	}
	if r.Handovers+r.Orphaned > 0 {
		add("partitions", "%s handed over, %s orphaned", count(r.Handovers), count(r.Orphaned))
	}
	if r.Redelivered > 0 && r.Stored != nil {
		add("repeats", "%s, read again by replacements", count(r.Redelivered))
	} else if r.Redelivered > 0 {
		add("repeats", "%s, marked as redelivered", count(r.Redelivered))
	}
	add("ledger", "%s", r.Verdict())
	return lines
}

// Verdict says in a line what the ledger found.
func (r *Result) Verdict() string {
	if r.Clean() {
		return "clean"
	}
	verdict := "FAULTY"
	if r.Error != "" {
		verdict = "UNFINISHED (records in flight count as lost)"
	}
	return fmt.Sprintf("%s: %d lost, %d duplicated, %d reordered, %d corrupted, %d misrouted, %d watermark faults, %d barrier faults, %d ownership faults, %d miscounted",
		verdict, r.Lost, r.Duplicated, r.Reordered, r.Corrupted, r.Misrouted, r.Watermarks, r.Barriers, r.Ownership, r.Miscounted)
}

func (r *Result) share(records uint64) float64 { return 100 * float64(records) / float64(r.Records) }

func count(n uint64) string { return humanize.Comma(int64(n)) }

// Short writes a number with an SI prefix, as in "12.3 M".
func Short(n float64) string {
	if n = rounded(n); n < 1000 {
		return humanize.Ftoa(n)
	}
	return humanize.SI(n, "")
}

func micros(n float64) string { return humanize.SI(rounded(n/1e6), "s") }

// rounded keeps three significant digits. Left to itself, humanize would cut digits off.
func rounded(n float64) float64 {
	n, _ = strconv.ParseFloat(strconv.FormatFloat(n, 'e', 2, 64), 64)
	return n
}
