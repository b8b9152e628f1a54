package admin

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

const (
	namedInList   = 4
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

// spans gives "12s", or "200ms to 12s" if the rows differ.
func spans[T any](rows []T, seconds func(T) float64) string {
	least, most := math.Inf(1), 0.0
	for _, row := range rows {
		least, most = min(least, seconds(row)), max(most, seconds(row))
	}
	if span(least) == span(most) {
		return span(most)
	}
	return span(least) + " to " + span(most)
}

// percent words a share, to two significant digits.
func percent(share float64) string {
	if share >= 0.1 {
		return fmt.Sprintf("%.0f%%", 100*share)
	}
	return fmt.Sprintf("%.2g%%", 100*share)
}

// printable leaves text as it was typed, but spells out whatever could steer a terminal,
// reorder a line or hide between ASCII characters. Joiners and the like stay, since many
// scripts and emoji are written with them. page/format.js has the same rule.
func printable(s string) string {
	var out strings.Builder
	for i := 0; i < len(s); {
		r, n := utf8.DecodeRuneInString(s[i:])
		steers := unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp) || r >= '\u202a' && r <= '\u202e' || r >= '\u2066' && r <= '\u206f' || r == '\U000e0001'
		hides := unicode.Is(unicode.Cf, r) && (i == 0 || s[i-1] < utf8.RuneSelf) && (i+n == len(s) || s[i+n] < utf8.RuneSelf)
		if char := s[i : i+n]; steers || hides || !utf8.ValidString(char) {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(char), `"`))
		} else {
			out.WriteString(char)
		}
		i += n
	}
	return out.String()
}

func quote(s string) string { return `"` + printable(s) + `"` }

var plainWord = regexp.MustCompile(`^[\w./:@=+,-]+$`)

// shellWord quotes s for a command that someone may paste into a shell.
func shellWord(s string) string {
	switch {
	case plainWord.MatchString(s):
		return s
	case printable(s) == s:
		return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
	}
	word := "$'"
	for _, b := range []byte(s) {
		word += fmt.Sprintf(`\x%02x`, b)
	}
	return word + "'"
}

// clip shortens an error, part of which a client wrote.
func clip(message string) string {
	if utf8.RuneCountInString(message) <= maxErrorRunes {
		return message
	}
	return fmt.Sprintf("%.*s…", maxErrorRunes-1, message)
}

// sentence makes one of a clause that starts with a word of ours.
func sentence(clause string) string {
	return strings.ToUpper(clause[:1]) + strings.TrimSuffix(clause[1:], ".") + "."
}

func plural(n int, noun string) string { return english.Plural(n, noun, "") }

// list gives "a", "a and b" or "a, b, c, d and 96 more".
func list[T any](items []T) string {
	var words []string
	for _, item := range items[:min(len(items), namedInList)] {
		words = append(words, fmt.Sprint(item))
	}
	if more := len(items) - len(words); more > 0 {
		words = append(words, fmt.Sprintf("%d more", more))
	}
	return english.WordSeries(words, "and")
}

// series gives "producer 3" or "producers 0 and 3".
func series(noun string, indexes []int) string {
	return english.PluralWord(len(indexes), noun, "") + " " + list(indexes)
}

// agree picks the form of a verb that goes with a series.
func agree[T any](items []T, one, many string) string {
	return english.PluralWord(len(items), one, many)
}

func labelled(name, label string) string {
	if label == "" {
		return name
	}
	return fmt.Sprintf("%s (%s)", name, quote(label))
}

// compareNaturally puts job-2 before job-10.
func compareNaturally(a, b string) int {
	for x, y := a, b; x != "" && y != ""; {
		restX, restY := strings.TrimLeft(x, "0123456789"), strings.TrimLeft(y, "0123456789")
		var order int
		if restX != x && restY != y {
			m, n := strings.TrimLeft(x[:len(x)-len(restX)], "0"), strings.TrimLeft(y[:len(y)-len(restY)], "0")
			order, x, y = cmp.Or(cmp.Compare(len(m), len(n)), cmp.Compare(m, n)), restX, restY
		} else {
			order, x, y = cmp.Compare(x[0], y[0]), x[1:], y[1:]
		}
		if order != 0 {
			return order
		}
		if (x == "") != (y == "") {
			return cmp.Compare(x, y)
		}
	}
	return cmp.Compare(a, b)
}
