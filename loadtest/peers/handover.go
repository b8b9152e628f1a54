package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	partitions = 64
	// A group has this many members, and one more between a join and the next leave.
	restingMembers = 3
	// calmTime is watched before each change, and after it.
	calmTime = 500 * time.Millisecond
	// changeLimit is the longest that a start, a join or a leave may take.
	changeLimit = time.Minute
)

// A grouper is a contender in the handover comparison.
type grouper struct {
	name    string
	program program
	// warmup comes before the first change. Heartbeat is the period of any timer that moves partitions.
	// A change comes at a random point of it.
	warmup, heartbeat time.Duration
}

var groupers = []grouper{
	{name: "kafka", warmup: 5 * time.Second, heartbeat: 5 * time.Second, program: program{
		build: mavenBuild("kafka"),
		command: func(b *bench, w workload) []string {
			return []string{
				"java", "-Djava.io.tmpdir=" + b.dir, fmt.Sprint("-Dpartitions=", partitions), fmt.Sprint("-Drate=", w.Rate), fmt.Sprint("-Dsize=", w.Size),
				"-cp", "kafka/target/classes:kafka/target/dependency/*", "peers.Main",
			}
		},
	}},
	{name: subject, program: program{
		build: shuffledBuild("./members"),
		command: func(b *bench, w workload) []string {
			return []string{
				filepath.Join(b.dir, "harness"), "--server", filepath.Join(b.dir, "shuffled"), fmt.Sprint("--partitions=", partitions),
				fmt.Sprint("--rate=", w.Rate), fmt.Sprint("--size=", w.Size), fmt.Sprint("--duration=", b.turnLimit()),
			}
		},
	}},
}

// pauses holds a figure for each partition at each change.
type pauses struct {
	moved, stayed, before []time.Duration // the longest time between two records
	handovers             []time.Duration
	movedByJoins          []int
}

func (b *bench) turnLimit() time.Duration { return time.Duration(1+2*b.Joins) * changeLimit }

// compareHandovers measures the groupers in turn, and returns a table.
func (b *bench) compareHandovers(ctx context.Context) (string, error) {
	for _, g := range groupers {
		if err := b.buildProgram(ctx, g.name, &g.program); err != nil {
			return "", err
		}
	}
	w, all := workload{Size: b.LatencySize, Rate: b.Rate}, make([]pauses, len(groupers))
	random := rand.New(rand.NewPCG(1, 1))
	for run := 1; run <= b.Runs; run++ {
		for i, g := range groupers {
			turn := fmt.Sprintf("handovers, run %d of %d, %s", run, b.Runs, g.name)
			log.Print(turn)
			if err := b.churn(ctx, g, w, random, &all[i]); err != nil {
				return "", fmt.Errorf("%s: %w", turn, err)
			}
		}
	}
	method := fmt.Sprintf("%v over %d partitions; %d runs in turn, each with %d joins and %[4]d clean leaves.\n\n", w, partitions, b.Runs, b.Joins)
	return method + pauseTable(all), nil
}

// churn starts a harness, and has a new member join and the oldest leave, over and over.
func (b *bench) churn(ctx context.Context, g grouper, w workload, random *rand.Rand, into *pauses) error {
	c := child{argv: b.onNetwork(g.program.command(b, w)...)}
	if err := c.start(); err != nil {
		return err
	}
	defer c.close()
	ctx, cancel := context.WithTimeout(ctx, b.turnLimit())
	defer cancel()
	kill := c.cmd.Cancel
	defer context.AfterFunc(ctx, func() { _ = kill() })()

	j := newJournal(c.output, partitions)
	for member := range restingMembers {
		fmt.Fprintln(c.requests, "join", member) // if this fails, so does the journal
	}
	if err := j.until(func() bool { return j.settled(restingMembers) }); err != nil {
		return err
	}
	rest := g.warmup
	for i := range 2 * b.Joins {
		command, member := "join", restingMembers+i/2
		if i%2 == 1 {
			command, member = "leave", i/2
		}
		if err := j.pass(rest + time.Duration(random.Float64()*float64(g.heartbeat))); err != nil {
			return err
		}
		if err := into.watch(j, c.requests, command, member); err != nil {
			return err
		}
		rest = 0
	}
	return nil
}

// watch makes one change, and enters what it did to each partition.
func (p *pauses) watch(j *journal, requests io.Writer, command string, member int) error {
	j.reset()
	if err := j.pass(calmTime); err != nil {
		return err
	}
	for _, partition := range j.partitions {
		p.before = append(p.before, partition.pause)
	}
	j.reset()
	members := len(j.shares) - 1
	if command == "join" {
		members += 2
	}
	fmt.Fprintln(requests, command, member)
	if err := j.until(func() bool { return j.settled(members) }); err != nil {
		return err
	}
	if err := j.pass(calmTime); err != nil {
		return err
	}
	for _, partition := range j.partitions {
		if partition.moved {
			p.moved = append(p.moved, partition.pause)
		} else {
			p.stayed = append(p.stayed, partition.pause)
		}
	}
	if p.handovers = append(p.handovers, j.handovers...); command == "join" {
		p.movedByJoins = append(p.movedByJoins, len(j.handovers))
	}
	return nil
}

func percentile(all []time.Duration, percent int) float64 {
	return slices.Sorted(slices.Values(all))[(len(all)-1)*percent/100].Seconds() * 1e3
}

// pauseTable has a row for each grouper, and ends with the ratio of the last to the first.
func pauseTable(all []pauses) string {
	var out strings.Builder
	header := []string{"ms, p50 and p99", "Pause of a partition that moves", "Of one that stays", "With no change", "From revoked to assigned", "Most moved by a join"}
	fmt.Fprintf(&out, "%s| --- |%s\n", tableLine(header), strings.Repeat(" ---: |", len(header)-1))
	for i, p := range all {
		cells := []string{groupers[i].name}
		for _, figures := range [][]time.Duration{p.moved, p.stayed, p.before, p.handovers} {
			cells = append(cells, figure(percentile(figures, 50))+" and "+figure(percentile(figures, 99)))
		}
		out.WriteString(tableLine(append(cells, fmt.Sprint(slices.Max(p.movedByJoins)))))
	}
	ours, theirs := all[len(all)-1].moved, all[0].moved
	fmt.Fprintf(&out, "\nAt p99, a moved partition pauses for 1/%.0f as long with %s as with %s (%d and %d moves).\n",
		percentile(theirs, 99)/percentile(ours, 99), subject, groupers[0].name, len(ours), len(theirs))
	return out.String()
}
