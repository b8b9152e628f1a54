// Package check holds the assertions of the protocol logic's unit tests.
package check

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// Match reports whether line is pattern, in which each * stands for any text.
func Match(line, pattern string) bool {
	start, rest, wild := strings.Cut(pattern, "*")
	line, ok := strings.CutPrefix(line, start)
	for i := 0; ok && wild && i <= len(line); i++ {
		if Match(line[i:], rest) {
			return true
		}
	}
	return ok && !wild && line == ""
}

// Lines ends the test unless the lines match the patterns, one for one.
func Lines(t testing.TB, lines []string, patterns ...string) {
	t.Helper()
	if !slices.EqualFunc(lines, patterns, Match) {
		t.Fatalf("\n got %q\nwant %q", lines, patterns)
	}
}

// Prints ends the test unless the printed form of got matches the pattern.
func Prints(t testing.TB, got any, pattern string) {
	t.Helper()
	Lines(t, []string{fmt.Sprint(got)}, pattern)
}

// Equal ends the test unless got is want.
func Equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}
