package main

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"slices"
	"strings"
	"testing"

	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

// rates returns an entry whose nth run has the nth rate and n MiB of peak RSS, and
// half a MiB in its clients.
func rates(name string, perSec ...float64) entry {
	e := entry{Contender: name}
	for i, rate := range perSec {
		e.Runs = append(e.Runs, harness.Result{RecordsPerSec: rate, DaemonPeakRSSBytes: int64(i+1) << 20, ClientPeakRSSBytes: 1 << 19})
	}
	return e
}

func sampleReport() report {
	return report{Platform: "linux/amd64", CPUs: 2, PrivateNetwork: true, Runs: 3, DurationSec: 4, Rounds: []round{
		newRound(workload{Size: 16}, []entry{rates("flink", 12e6, 8e6, 10e6), rates(subject, 25e6, 40e6, 20e6)}),
		newRound(workload{Size: 1024}, []entry{rates("nats", 460e3)}),
		newRound(workload{Size: 100, Rate: 10000}, []entry{
			{Contender: "nats", Runs: []harness.Result{{LatencyP50Micros: 120, LatencyP99Micros: 1000}}},
			{Contender: subject, Runs: []harness.Result{{LatencyP50Micros: 60, LatencyP99Micros: 1250}}},
		}),
	}}
}

func TestSummaryIsMedianAndRange(t *testing.T) {
	for _, tc := range []struct {
		values []float64
		want   summary
	}{
		{[]float64{7}, summary{Median: 7, Min: 7, Max: 7}},
		{[]float64{9, 1, 100, 3, 2}, summary{Median: 3, Min: 1, Max: 100}},
		{[]float64{8, 1, 2, 4}, summary{Median: 3, Min: 1, Max: 8}},
	} {
		if got := summarize(rates("", tc.values...).Runs, workload{}.metrics()[0]); got != tc.want {
			t.Errorf("%v: got %+v, want %+v", tc.values, got, tc.want)
		}
	}
}

func TestFigureKeepsThreeDigits(t *testing.T) {
	for v, want := range map[float64]string{0: "0", 0.04567: "0.0457", 1: "1.00", 14.14: "14.1", 12345.6: "12346"} {
		if got := figure(v); got != want {
			t.Errorf("figure(%v) = %q, want %q", v, got, want)
		}
	}
}

func TestMarkdownHasOneTableForEachKindOfRound(t *testing.T) {
	const want = `4 producers × 4 consumers on linux/amd64 with 2 CPUs, Reno for all. Median and range of 3 × 4 s.

| Records | Contender | Median, million records/s | Min to max | shuffled ÷ contender | Server peak RSS, MiB | With clients |
| --- | --- | ---: | ---: | ---: | ---: | ---: |
| 16 B | flink | 10.0 | 8.00 to 12.0 | 2.50× | 3.0 | 3.5 |
| 16 B | shuffled | 25.0 | 20.0 to 40.0 | – | 3.0 | 3.5 |
| 1024 B | nats | 0.460 | 0.460 to 0.460 | – | 1.0 | 1.5 |

| Records | Contender | Median, µs at p50 | Min to max | shuffled ÷ contender | Median, µs at p99 | Min to max | shuffled ÷ contender | Server peak RSS, MiB | With clients |
| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |
| 100 B at 10000 records/s | nats | 120 | 120 to 120 | 0.50× | 1000 | 1000 to 1000 | 1.25× | – | – |
| 100 B at 10000 records/s | shuffled | 60.0 | 60.0 to 60.0 | – | 1250 | 1250 to 1250 | – | – | – |

| Ratio of medians | 16 B | Paced p50 | Paced p99 |
| --- | ---: | ---: | ---: |
| A call per record, against Flink | 2.50 | – | – |
| A call per record, against NATS | – | 0.50 | 1.25 |
`
	if got := markdown(sampleReport()); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestEveryPairingHasARatioWhenAllRun(t *testing.T) {
	var entries []entry
	for i, c := range contenders {
		entries = append(entries, entry{Contender: c.name, Runs: []harness.Result{{RecordsPerSec: 1, LatencyP99Micros: float64(i + 1)}}})
	}
	got := ratios(workload{Size: 100}, entries)
	if len(got) != len(pairings) {
		t.Fatalf("%d ratios for %d pairings: %+v", len(got), len(pairings), got)
	}
	for _, r := range got {
		if (r.Metric == latencyP99.field) != (r.Value < 1) {
			t.Errorf("%+v is not of its metric", r)
		}
	}
}

func TestJSONHasWorkloadAndSummary(t *testing.T) {
	got, err := json.Marshal(sampleReport().Rounds[0])
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"size":16,"rate":0,"contenders":[{"name":"flink","summary":{"records_per_sec":` +
		`{"median":10000000,"min":8000000,"max":12000000,"shuffled_ratio":2.5}}`
	if !strings.HasPrefix(string(got), want) {
		t.Errorf("got %s, want it to begin with %s", got, want)
	}
}

func TestPlotScalesEachGroupToItsLongestWhisker(t *testing.T) {
	svg, err := plot(sampleReport())
	if err != nil {
		t.Fatal(err)
	}
	var doc struct {
		Bars []struct {
			Width int `xml:"width,attr"`
		} `xml:"g>g>rect"`
	}
	if err := xml.Unmarshal(svg, &doc); err != nil {
		t.Fatal(err)
	}
	var widths []int
	for _, bar := range doc.Bars {
		widths = append(widths, bar.Width)
	}
	if want := []int{130, 325, 520, 520, 260, 416, 520}; !slices.Equal(widths, want) {
		t.Errorf("bar widths are %v, want %v", widths, want)
	}
	if whisker := `d="M260 4v10m0 -5H520m`; !bytes.Contains(svg, []byte(whisker)) {
		t.Errorf("no whisker %s in:\n%s", whisker, svg)
	}
}
