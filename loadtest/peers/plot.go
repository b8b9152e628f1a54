package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"strings"
)

// The plot's layout, in pixels. The template holds the rest.
const (
	plotTop         = 44
	plotBarsWidth   = 520
	plotRowHeight   = 24
	plotTitleHeight = 24
	plotGroupGap    = 18
)

//go:embed plot.svg.tmpl
var plotSource string

var plotTemplate = template.Must(template.New("plot").Parse(plotSource))

type plotGroup struct {
	Y           int
	Title, Unit string
	Bars        []plotBar
}

type plotBar struct {
	Y                int
	Name, Label      string
	Subject          bool
	Median, Min, Max int
}

// plot draws a group of bars for each round and metric. Rates differ a
// hundredfold between record sizes, so each group has its own scale from zero.
func plot(rep report) ([]byte, error) {
	var groups []plotGroup
	y := plotTop
	for _, r := range rep.Rounds {
		for _, m := range r.metrics() {
			groups = append(groups, plotGroup{
				Y:     y,
				Title: r.String(),
				Unit:  fmt.Sprintf("%s, %s is better", m.unit, m.better),
				Bars:  plotBars(r.Entries, m),
			})
			y += plotTitleHeight + len(r.Entries)*plotRowHeight + plotGroupGap
		}
	}
	var svg bytes.Buffer
	err := plotTemplate.Execute(&svg, map[string]any{"Method": rep.method(), "Height": y, "Groups": groups})
	return svg.Bytes(), err
}

func plotBars(entries []entry, m metric) []plotBar {
	longest := 1.0
	for _, e := range entries {
		longest = max(longest, e.Summaries[m.field].Max)
	}
	pixels := func(v float64) int { return int(v/longest*plotBarsWidth + 0.5) }
	bars := make([]plotBar, len(entries))
	for i, e := range entries {
		s := e.Summaries[m.field]
		bars[i] = plotBar{
			Y:       plotTitleHeight + i*plotRowHeight,
			Name:    e.Contender,
			Label:   figure(s.Median / m.scale),
			Subject: strings.HasPrefix(e.Contender, subject),
			Median:  pixels(s.Median),
			Min:     pixels(s.Min),
			Max:     pixels(s.Max),
		}
	}
	return bars
}
