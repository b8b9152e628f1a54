package compat

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var (
	releases = flag.String("releases", "", "the commits or tags to compare with, oldest first, separated by spaces")
	apidiff  = flag.String("apidiff", "apidiff", "the apidiff program")
	python   = flag.String("python", "python3", "a Python that has griffe")
)

// checks each return what a user of the release would miss in today's tree.
var checks = map[string]func(t *testing.T, release, today *tree) []string{
	"Go":       goBreaks,
	"Python":   pythonBreaks,
	"flags":    flagBreaks,
	"admin":    adminBreaks,
	"loadtest": loadReportBreaks,
	"wire":     wireBreaks,
}

func releaseNames(t *testing.T) []string {
	names := strings.Fields(*releases)
	if len(names) == 0 {
		t.Skip("run by make compat")
	}
	return names
}

func TestReleasesKeepWorking(t *testing.T) {
	names := releaseNames(t)
	text, err := os.ReadFile("accepted.txt")
	must(t, err)
	accepted := strings.Split(string(text), "\n")
	today := build(t, "today", repository(t))
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			release := build(t, name, unpack(t, name))
			for kind, check := range checks {
				t.Run(kind, func(t *testing.T) {
					t.Parallel()
					for _, problem := range check(t, release, today) {
						if !slices.Contains(accepted, problem) {
							t.Error(problem)
						}
					}
				})
			}
		})
	}
}

// facts are short statements of what a tree offers, such as "shuffled send has --key".
type facts map[string]bool

// lost lists the facts that no longer hold.
func (f facts) lost(today facts) (problems []string) {
	for fact := range f {
		if !today[fact] {
			problems = append(problems, "no longer true: "+fact)
		}
	}
	slices.Sort(problems)
	return problems
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
