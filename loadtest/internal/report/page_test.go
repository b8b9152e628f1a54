package report

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/shuffled-dev/shuffled/internal/testkit/browser"
)

func TestFiguresAreRounded(t *testing.T) {
	for _, tt := range [][2]string{
		{Short(12_399_999), "12.4 M"}, {Short(999_999), "1 M"}, {Short(999.96), "1 k"}, {Short(199.99), "200"}, {Short(0), "0"},
		{micros(1999), "2 ms"}, {micros(999.9), "1 ms"}, {micros(74.96), "75 µs"}, {micros(1000), "1 ms"}, {micros(0.9999), "1 µs"},
	} {
		if got, want := tt[0], tt[1]; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAFaultyLedgerIsPlainToSee(t *testing.T) {
	r := Result{
		Mode: "chaos", Started: time.Date(2031, 3, 4, 5, 6, 7, 0, time.UTC), ConsumerRecords: make([]uint64, 1000),
		Timeline:     []Point{{}, {time.Second, 125e6}, {2 * time.Second, 125e6}, {4 * time.Second, 400e6}},
		Disturbances: []Disturbance{{time.Second, "daemon kills"}, {2 * time.Second, "cuts"}, {3 * time.Second, "daemon kills"}},
	}
	r.Records, r.ConsumerRecords[0], r.Lost, r.Duplicated = 400e6, 400e6, 3, 1
	r.SetElapsed(4 * time.Second)
	latency := hdrhistogram.New(1, 1e9, 2)
	if err := latency.RecordValues(75_000, 10e6); err != nil {
		t.Fatal(err)
	}
	r.SetLatency(latency)
	path := filepath.Join(t.TempDir(), "report.html")
	if err := r.WritePage(path, []Line{{"--replay", path}}); err != nil {
		t.Fatal(err)
	}

	p := browser.Start(t)
	p.OnEachScreen("file://"+path, func() {
		p.Shows("failed", "2031-03-04 05:06:07", "The ledger is FAULTY: 3 lost, 1 duplicated")
		p.Await(`[document.title, reader.text(".good")]`, "shuffled load test: failed,")
		p.Await(`reader.text(".lane text")`, "daemon kills|cuts")
		p.Await(`[...document.querySelectorAll(".lane .fault")].map((mark) => mark.getAttribute("x1"))`, "25%,75%,50%")
	})
}
