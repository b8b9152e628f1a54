package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// scripted returns a contender that is a shell script, with a scratch file in $0.
func scripted(name string, resident bool, script string) contender {
	return contender{name: name, resident: resident, program: &program{
		command: func(b *bench, _ workload) []string {
			return []string{"sh", "-c", script, filepath.Join(b.dir, "scratch")}
		},
	}}
}

func TestContendersTakeTurnsAndAResidentStartsOnce(t *testing.T) {
	b := &bench{options: &options{Runs: 3}, dir: t.TempDir()}
	entries, err := b.takeTurns(t.Context(), workload{Size: 16}, []contender{
		scripted("a", true, `printf start, >>"$0"; while read _; do printf a >>"$0"; echo '{"records":1}'; done`),
		scripted("b", false, `printf b >>"$0"; echo '{"records":2}'`),
	})
	if err != nil {
		t.Fatal(err)
	}
	if order, err := os.ReadFile(filepath.Join(b.dir, "scratch")); string(order) != "start,ababab" {
		t.Errorf("order is %q (%v), want start,ababab", order, err)
	}
	for i, e := range entries {
		if len(e.Runs) != 3 || e.Runs[2].Records != int64(i+1) {
			t.Errorf("%s has the runs %+v", e.Contender, e.Runs)
		}
	}
}

func TestAFaultyRunFailsTheRound(t *testing.T) {
	for script, want := range map[string]string{
		`echo '{"records":9,"lost":1}'`:       "1 records lost",
		`echo '{"records":9,"duplicated":2}'`: "2 duplicated",
		`echo '{"records":9,"reordered":3}'`:  "3 reordered",
		`echo '{"records":9,"corrupted":4}'`:  "4 corrupted",
		`echo '{}'`:                           "no record arrived",
		`echo '{"records":9}'; exit 3`:        "exit status 3",
		`true`:                                "no result",
	} {
		b := &bench{options: &options{Runs: 1}, dir: t.TempDir()}
		_, err := b.takeTurns(t.Context(), workload{Size: 16}, []contender{scripted("a", false, script)})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
}

func TestCancellingKillsAChildAndItsChildren(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	// After its first result the shell never answers, and cat, which also holds
	// the result pipe open, blocks on a FIFO that nobody writes.
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	c := child{resident: true, argv: []string{"sh", "-c", `cat "$0" & echo '{"records":1}'; wait`, fifo}}
	defer c.close()
	if _, err := c.measure(ctx); err != nil {
		t.Fatal(err)
	}
	cancel()
	if _, err := c.measure(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
}

func TestBadFlagsAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"--sizes 100,8":                      "record size is 8: use 16 to 65536",
		"--runs 0":                           "--runs is 0",
		"--rate 0":                           "--rate is 0",
		"--duration 1ms":                     "--duration is 1ms",
		"--contenders kafka":                 `"kafka"`,
		"--contenders relay --no-throughput": "nothing to run",
		"--contenders tool,tool-baseline":    "need each other",
		"--plot missing/chart.svg":           "--plot needs a directory",
	} {
		_, err := newParser(&options{}).Parse(strings.Fields(args))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
