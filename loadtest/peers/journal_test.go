package main

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"
)

// twoPartitions is a journal up to the moment when member 0 has both, and has had a record of each.
const twoPartitions = "join 0 0 0 0,assigned 0 0 0 0,assigned 0 0 1 0,record 0 0 0 0,record 0 0 1 1,"

func journalOf(t *testing.T, lines string) *journal {
	j := newJournal(strings.NewReader(strings.ReplaceAll(twoPartitions+lines, ",", "\n")), 2)
	if err := j.until(func() bool { return j.settled(1) }); err != nil {
		t.Fatal(err)
	}
	return j
}

func TestPauseRunsFromTheLastRecordToTheNextOwnersFirst(t *testing.T) {
	j := journalOf(t, "record 400000000 0 0 2,record 500000000 0 1 3,"+
		"join 510000000 1 0 0,revoked 520000000 0 1 0,record 600000000 0 0 4,assigned 550000000 1 1 0,record 800000000 1 1 5,"+
		"record 850000000 0 0 6,record 1300000000 0 0 8")
	var p pauses
	if err := p.watch(j, io.Discard, "join", 1); err != nil {
		t.Fatal(err)
	}
	const ms = time.Millisecond
	got, want := slices.Concat(p.before, p.moved, p.stayed, p.handovers), []time.Duration{400 * ms, 500 * ms, 300 * ms, 450 * ms, 30 * ms}
	if !slices.Equal(got, want) || !slices.Equal(p.movedByJoins, []int{1}) {
		t.Errorf("got %v and %v moved, want %v and 1", got, p.movedByJoins, want)
	}
}

func TestJournalRefusesAnUncleanHandover(t *testing.T) {
	for lines, want := range map[string]string{
		"assigned 1 1 0 0":                                "owner is 0",
		"revoked 1 0 0 0,record 2 0 0 2":                  "owner is -1",
		"revoked 1 0 0 0,assigned 2 1 0 0,record 3 1 0 0": "lost, repeated",
		"revoked 1 0 0 0,assigned 2 1 0 0,record 3 1 0 4": "lost, repeated",
		"record 1 0 2 2":                                  "no such partition",
		"record 1 0 0 2":                                  "has ended",
	} {
		if err := journalOf(t, lines).pass(time.Second); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", lines, err, want)
		}
	}
}
