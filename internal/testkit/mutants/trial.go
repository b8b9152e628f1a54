package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	simulator     = "./internal/testkit/sim"
	seedsPerTrial = 10
	slowTest      = 25 * time.Millisecond
)

// The stages that a mutant goes through, until one kills it.
const (
	quickTests = iota
	slowTests
	simulation
)

// trial is one test, or a few seeds of the simulator.
type trial struct {
	binary, test string
	args         []string
	stage        int
	took         time.Duration
	reaches      map[int]bool // the mutants that could change what it does
}

// run reports a failure as an [exec.ExitError]. That includes using a GiB of memory, or many
// times the usual processor time, since mutants often loop.
func (t trial) run(variable string) (out []byte, cpu time.Duration, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	limits := fmt.Sprintf(`ulimit -t %d; ulimit -d 1048576; exec "$@"`, 1+4*t.took/time.Second)
	if t.took == 0 {
		limits = `exec "$@"`
	}
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", limits, "sh", t.binary, "-test.failfast", "-test.run", "^(" + t.test + ")$"}, t.args...)...)
	cmd.Env = append(os.Environ(), variable, "GOMAXPROCS=1", "GOTRACEBACK=none")
	if out, err = cmd.CombinedOutput(); cmd.ProcessState != nil {
		cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	return out, cpu, err
}

// survey runs each trial in dir with no mutant, to learn what it reaches.
func survey(dir string, seeds int) (trials []trial, err error) {
	binaries, _ := filepath.Glob(filepath.Join(dir, "*.test"))
	for _, binary := range binaries {
		if filepath.Base(binary) == filepath.Base(simulator)+".test" {
			for from := 1; from <= seeds; from += seedsPerTrial {
				trials = append(trials, trial{binary: binary, test: "TestSeeds", stage: simulation, args: strings.Fields(fmt.Sprint("-from ", from, " -seeds ", seedsPerTrial))})
			}
			continue
		}
		names, err := exec.Command(binary, "-test.list", "^(Test|Fuzz)").Output()
		if err != nil {
			return nil, err
		}
		for name := range strings.FieldsSeq(string(names)) {
			trials = append(trials, trial{binary: binary, test: name})
		}
	}
	for i := range trials {
		t, log := &trials[i], filepath.Join(dir, "log")
		out, cpu, err := t.run("MUTANT_LOG=" + log)
		if err != nil {
			return nil, fmt.Errorf("%s fails with no mutant: %w\n%s", t.test, err, out)
		}
		if t.took, t.reaches = cpu, map[int]bool{0: true}; cpu > slowTest {
			t.stage = max(t.stage, slowTests)
		}
		ids, err := os.ReadFile(log)
		if err != nil {
			return nil, err
		}
		for text := range strings.FieldsSeq(string(ids)) {
			id, _ := strconv.Atoi(text)
			t.reaches[id] = true
		}
	}
	slices.SortStableFunc(trials, func(a, b trial) int { return a.stage - b.stage })
	if killer, err := kill(0, trials); err != nil {
		return nil, err
	} else if killer != nil {
		return nil, fmt.Errorf("%s fails with no mutant, under the limits on memory and time", filepath.Base(killer.binary))
	}
	return trials, nil
}

// kill runs the trials that reach a mutant, and returns the first that fails, or nil.
func kill(id int, trials []trial) (*trial, error) {
	var plan []trial
	for _, t := range trials {
		switch n := len(plan) - 1; {
		case !t.reaches[id]:
		case n >= 0 && t.stage == quickTests && t.binary == plan[n].binary: // these share a process
			plan[n].test, plan[n].took = plan[n].test+"|"+t.test, plan[n].took+t.took/4
		default:
			plan = append(plan, t)
		}
	}
	for _, t := range plan {
		_, _, err := t.run(fmt.Sprint("MUTANT=", id))
		if _, failed := errors.AsType[*exec.ExitError](err); failed {
			return &t, nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, nil
}
