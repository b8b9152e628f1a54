// Command mutants makes small changes to the protocol logic, one at a time, and lists those
// that no test notices. Run it from the repository's root.
//
// It negates conditions, moves boundaries, swaps && with || and + with -, and drops
// statements. One build holds every mutant, and a variable picks one, so each takes
// milliseconds where tools that compile each take seconds.
package main

import (
	_ "embed"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

//go:embed accepted.txt
var acceptedText string

var (
	match = flag.String("match", "", "try only the mutants whose names match this regular expression")
	seeds = flag.Int("seeds", 200, "seeds of the simulator for each mutant that survives the unit tests")
	jobs  = flag.Int("jobs", runtime.NumCPU(), "mutants to try at once")
	all   = flag.Bool("all", false, "also try the mutants in accepted.txt, and list those that a test now kills")
)

func main() {
	flag.Parse()
	if err := run(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "mutants:", err)
		os.Exit(1)
	}
}

// accepted returns the class of each mutant that may survive.
func accepted() map[string]string {
	classes, class := map[string]string{}, ""
	for line := range strings.SplitSeq(acceptedText, "\n") {
		if heading, ok := strings.CutPrefix(line, "## "); ok {
			class = heading
		} else if line != "" && line[0] != '#' {
			classes[line] = class
		}
	}
	return classes
}

func run(packages []string) error {
	chosen, err := regexp.Compile(*match)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "mutants")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	mutations, err := build(dir, packages)
	if err != nil {
		return err
	}
	trials, err := survey(dir, *seeds)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(*jobs)
	classes, counts := accepted(), map[string]int{}
	for i, m := range mutations {
		if !chosen.MatchString(m.name) {
			continue
		}
		group.Go(func() (err error) {
			var killer *trial
			class := classes[m.name]
			if class == "" || *all {
				killer, err = kill(i+1, trials)
			}
			mu.Lock()
			defer mu.Unlock()
			counts[report(m, class, killer)]++
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, outcome := range slices.Sorted(maps.Keys(counts)) {
		fmt.Printf("%5d %s\n", counts[outcome], outcome)
	}
	switch {
	case len(counts) == 0:
		return fmt.Errorf("none of the %d mutants matches %q", len(mutations), *match)
	case counts["survived"] > 0:
		return fmt.Errorf("%d survived: for each, add a test, delete the code, or list it in accepted.txt", counts["survived"])
	}
	return nil
}

// report returns a mutant's outcome, and prints it if it calls for work.
func report(m mutation, class string, killer *trial) string {
	switch {
	case killer == nil && class != "":
		return "accepted: " + class
	case killer == nil:
		fmt.Printf("survived, line %d: %s\n", m.line, m.name)
		return "survived"
	case class != "":
		fmt.Printf("accepted but killed, line %d: %s\n", m.line, m.name)
	}
	if killer.stage == simulation {
		return "killed by the simulator"
	}
	return "killed by a unit test"
}
