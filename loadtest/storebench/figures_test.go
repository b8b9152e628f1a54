package main

import (
	"io"
	"strings"
	"testing"
)

func TestEachLimitIsJudged(t *testing.T) {
	steady := func(write, read float64) rates { return rates{[]float64{write}, []float64{read}} }
	for want, change := range map[string]func(*figures){
		"":                 func(*figures) {},
		"writing, against": func(f *figures) { f.file = steady(510, 2000) },
		"reading, against": func(f *figures) { f.memory = steady(1010, 1010) },
		"writing, cost":    func(f *figures) { f.large = steady(260, 700) },
		"reading, cost":    func(f *figures) { f.large = steady(355, 540) },
		"RSS":              func(f *figures) { f.peakRSSBytes = memoryBytes },
		"open files":       func(f *figures) { f.peakOpenFiles = 100 },
	} {
		f := figures{file: steady(500, 2000), memory: steady(1000, 1000), small: steady(355, 705), large: steady(280, 550), peakRSSBytes: 100 << 20, peakOpenFiles: 99}
		change(&f)
		if err := f.write(io.Discard); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
