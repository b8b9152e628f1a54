package main

import (
	"fmt"
	"slices"
	"strings"
)

// markdown returns a table of the throughput rounds, one of the latency round and one of
// the ratios.
func markdown(rep report) string {
	var out strings.Builder
	fmt.Fprintln(&out, rep.method())
	var header []string
	for _, r := range rep.Rounds {
		if next := tableHeader(r.workload); !slices.Equal(header, next) {
			header = next
			fmt.Fprintf(&out, "\n%s| --- | --- |%s\n", tableLine(header), strings.Repeat(" ---: |", len(header)-2))
		}
		for _, e := range r.Entries {
			out.WriteString(tableLine(tableRow(r.workload, e)))
		}
	}
	return out.String() + ratioTable(rep.Rounds)
}

// ratioTable has a row for each pairing that ran, and a column for each round and metric.
func ratioTable(rounds []round) string {
	var columns []string
	rows := map[string]map[string]float64{}
	for _, round := range rounds {
		for _, r := range round.Ratios {
			if !slices.Contains(columns, r.column) {
				columns = append(columns, r.column)
			}
			if rows[r.Label] == nil {
				rows[r.Label] = map[string]float64{}
			}
			rows[r.Label][r.column] = r.Value
		}
	}
	if len(rows) == 0 {
		return ""
	}
	var out strings.Builder
	fmt.Fprintf(&out, "\n%s| --- |%s\n", tableLine(append([]string{"Ratio of medians"}, columns...)), strings.Repeat(" ---: |", len(columns)))
	for _, p := range pairings {
		if row := rows[p.label]; row != nil {
			cells := []string{p.label}
			for _, column := range columns {
				cells = append(cells, optional("%.2f", row[column]))
			}
			out.WriteString(tableLine(cells))
		}
	}
	return out.String()
}

func tableHeader(w workload) []string {
	cells := []string{"Records", "Contender"}
	for _, m := range w.metrics() {
		cells = append(cells, "Median, "+m.unit, "Min to max", subject+" ÷ contender")
	}
	return append(cells, "Server peak RSS, MiB", "With clients")
}

func tableRow(w workload, e entry) []string {
	cells := []string{w.String(), e.Contender}
	for _, m := range w.metrics() {
		s := e.Summaries[m.field]
		cells = append(cells, figure(s.Median/m.scale),
			figure(s.Min/m.scale)+" to "+figure(s.Max/m.scale), optional("%.2f×", s.Ratio))
	}
	return append(cells, optional("%.1f", float64(e.PeakRSSBytes)/(1<<20)), optional("%.1f", float64(e.TotalPeakRSSBytes)/(1<<20)))
}

// optional formats a figure for which 0 means that there is none.
func optional(format string, v float64) string {
	if v == 0 {
		return "–"
	}
	return fmt.Sprintf(format, v)
}

func tableLine(cells []string) string {
	return "| " + strings.Join(cells, " | ") + " |\n"
}
