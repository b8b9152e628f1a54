package report

import (
	"fmt"
	"math"
	"slices"
)

// The area that data is drawn in, as page.html frames it. Only its width follows the
// screen's, so that labels keep their size.
const (
	plotWidth  = 100 // per cent
	plotHeight = 200 // pixels
)

// headroom keeps the highest value off the top of a plot.
const headroom = 1.1

// mark is a label at some value of an axis or, in a plot, at some coordinate.
type mark struct {
	At    float64
	Label string
}

type axis struct {
	least, most float64
	marks       []mark
}

// linearAxis runs from 0 to most, with a few marks at round values.
func linearAxis(most float64, label func(float64) string) axis {
	a, step := axis{most: most}, roundStep(most/6)
	for n := 0.0; n*step <= most; n++ {
		a.marks = append(a.marks, mark{n * step, label(n * step)})
	}
	return a
}

// roundStep rounds up to 1, 2 or 5 times a power of ten.
func roundStep(v float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(v)))
	for _, factor := range []float64{1, 2, 5} {
		if v <= factor*power {
			return factor * power
		}
	}
	return 10 * power
}

func (a axis) fraction(v float64) float64 { return (v - a.least) / (a.most - a.least) }

// plot is a chart in SVG's coordinates.
type plot struct {
	Title, Caption string
	X, Y           []mark
	Line           []string // the points of a polyline
	Bars           []string // the parts of a path
	Lanes          []lane

	x, y axis
}

// lane marks the events of one kind, under a plot.
type lane struct {
	Label string
	At    []float64
}

func newPlot(title, caption string, x, y axis) plot {
	p := plot{Title: title, Caption: caption, x: x, y: y}
	for _, m := range x.marks {
		p.X = append(p.X, mark{p.across(m.At), m.Label})
	}
	for _, m := range y.marks {
		p.Y = append(p.Y, mark{p.down(m.At), m.Label})
	}
	return p
}

func (p *plot) across(x float64) float64 { return math.Round(100*plotWidth*p.x.fraction(x)) / 100 }

func (p *plot) down(y float64) float64 { return math.Round(100*plotHeight*(1-p.y.fraction(y))) / 100 }

func (p *plot) lineTo(x, y float64) {
	p.Line = append(p.Line, fmt.Sprintf("%g,%g", p.across(x), p.down(y)))
}

// event marks x in the lane with that label. Those of a lane must come in order.
func (p *plot) event(label string, x float64) {
	i := slices.IndexFunc(p.Lanes, func(l lane) bool { return l.Label == label })
	if i < 0 {
		p.Lanes, i = append(p.Lanes, lane{Label: label}), len(p.Lanes)
	}
	l, at := &p.Lanes[i], min(plotWidth, math.Round(10*p.across(x))/10)
	if len(l.At) == 0 || l.At[len(l.At)-1] != at {
		l.At = append(l.At, at)
	}
}

func (p *plot) bar(x, y float64) {
	p.Bars = append(p.Bars, fmt.Sprintf("M%g %dV%gH%gV%[2]dZ", p.across(x-0.4), plotHeight, p.down(y), p.across(x+0.4)))
}
