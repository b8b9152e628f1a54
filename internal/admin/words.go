package admin

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

const (
	namedIndexes  = 4
	maxErrorRunes = 400
)

// size words a number of bytes.
func size(bytes int) string { return humanize.IBytes(uint64(max(0, bytes))) }

// span words a number of seconds.
func span(seconds float64) string {
	d, unit := time.Duration(seconds*float64(time.Second)), time.Millisecond
	if d >= 10*time.Second {
		unit = time.Second
	} else if d >= time.Second {
		unit = 100 * time.Millisecond
	}
	return d.Round(unit).String()
}

// percent words a share, to two significant digits.
func percent(share float64) string {
	if share >= 0.1 {
		return fmt.Sprintf("%.0f%%", 100*share)
	}
	return fmt.Sprintf("%.2g%%", 100*share)
}

// printable replaces whatever could steer a terminal or reorder a line.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if strconv.IsPrint(r) {
			return r
		}
		return '\uFFFD'
	}, s)
}

// clip shortens an error, part of which a client wrote.
func clip(message string) string { return fmt.Sprintf("%.*s", maxErrorRunes, message) }

func plural(n int, noun string) string { return english.Plural(n, noun, "") }

// series gives "producer 3", "producers 0 and 3" or "producers 0, 1, 2, 3 and 96 more".
func series(noun string, indexes []int) string {
	var words []string
	for _, i := range indexes[:min(len(indexes), namedIndexes)] {
		words = append(words, strconv.Itoa(i))
	}
	if more := len(indexes) - len(words); more > 0 {
		words = append(words, fmt.Sprintf("%d more", more))
	}
	return english.PluralWord(len(indexes), noun, "") + " " + english.WordSeries(words, "and")
}

// agree picks the form of a verb that goes with a series.
func agree(indexes []int, one, many string) string {
	return english.PluralWord(len(indexes), one, many)
}

func labelled(name, label string) string {
	if label == "" {
		return name
	}
	return fmt.Sprintf("%s (%q)", name, label)
}
