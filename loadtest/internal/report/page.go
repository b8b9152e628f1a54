package report

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
)

//go:embed page.html
var pageText string

var page = template.Must(template.New("page").Parse(pageText))

// WritePage writes r to path, as one HTML page that needs no script or other file. A
// result with no timeline gives a page with only its error.
func (r *Result) WritePage(path string, settings []Line) error {
	var summary []Line
	var plots []plot
	if len(r.Timeline) > 0 {
		summary, plots = r.summary(), []plot{r.throughputPlot()}
	}
	if r.LatencySamples > 0 {
		plots = append(plots, r.latencyPlot())
	}
	if len(r.ConsumerRecords) > 0 && r.Records > 0 {
		plots = append(plots, r.sharePlot())
	}
	var text bytes.Buffer
	err := page.Execute(&text, map[string]any{
		"Result": r, "Summary": summary, "Plots": plots, "Settings": settings,
		"Machine": fmt.Sprintf("%s/%s, %d processors, %s", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version()),
	})
	if err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o666)
}

// maxSteps bounds the intervals of the throughput plot.
const maxSteps = 300

func (r *Result) throughputPlot() plot {
	var edges, rates []float64
	last, stride := len(r.Timeline)-1, len(r.Timeline)/maxSteps+1
	for from, to := 0, 0; from < last; from = to {
		if to = from + stride; to+stride >= last { // the last interval alone may be a sliver
			to = last
		}
		a, b := r.Timeline[from], r.Timeline[to]
		edges, rates = append(edges, b.At.Seconds()), append(rates, float64(b.Records-a.Records)/(b.At-a.At).Seconds())
	}
	x := linearAxis(r.ElapsedSec, func(v float64) string { return fmt.Sprintf("%.4g s", v) })
	caption := "Records a second that reached consumers, over time."
	if r.Stored != nil {
		caption = "Records a second that were written, and then read, over time."
	}
	p := newPlot("Throughput", caption, x, linearAxis(headroom*max(1, slices.Max(rates)), Short))
	left := 0.0
	for i, right := range edges {
		p.lineTo(left, rates[i])
		p.lineTo(right, rates[i])
		left = right
	}
	for _, d := range r.Disturbances {
		p.event(d.Kind, d.At.Seconds())
	}
	return p
}

// latencyPlot stretches the tail: a unit of x is a further nine in the percentile, and a
// unit of y a factor of ten.
func (r *Result) latencyPlot() plot {
	logMicros := func(percentile float64) float64 {
		return math.Log10(float64(max(1, r.latency.ValueAtPercentile(percentile))) / 1e3)
	}
	const first = 10 // percentile
	nines := max(2, math.Floor(math.Log10(float64(r.LatencySamples))))
	x := axis{most: nines, marks: []mark{{-math.Log10(0.5), "50%"}}}
	for n := 1.0; n <= nines; n++ {
		x.marks = append(x.marks, mark{n, strconv.FormatFloat(100-math.Pow(10, 2-n), 'f', max(0, int(n)-2), 64) + "%"})
	}
	y := axis{least: math.Floor(logMicros(first)), most: math.Floor(logMicros(100)) + 1}
	for n := y.least; n <= y.most; n++ {
		y.marks = append(y.marks, mark{n, micros(math.Pow(10, n))})
	}
	p := newPlot("Latency", "From send to arrival, by percentile. A paced record is timed from when it was due.", x, y)
	for n := -math.Log10(1 - first/100.0); n <= nines; n += nines / 400 {
		p.lineTo(n, logMicros(100-math.Pow(10, 2-n)))
	}
	return p
}

func (r *Result) sharePlot() plot {
	n := len(r.ConsumerRecords)
	x := axis{least: -0.5, most: float64(n) - 0.5}
	for i := 0; i < n; i += max(1, int(roundStep(float64(n)/12))) {
		x.marks = append(x.marks, mark{float64(i), strconv.Itoa(i)})
	}
	y := linearAxis(headroom*r.share(slices.Max(r.ConsumerRecords)), func(v float64) string { return fmt.Sprintf("%.3g%%", v) })
	p := newPlot("Consumers", "Each consumer's share of the records, by index.", x, y)
	for i, records := range r.ConsumerRecords {
		p.bar(float64(i), r.share(records))
	}
	return p
}
