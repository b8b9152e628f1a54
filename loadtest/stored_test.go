package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shuffled-dev/shuffled/loadtest/internal/datadir"
	"github.com/shuffled-dev/shuffled/loadtest/internal/trap"
	"github.com/shuffled-dev/shuffled/server"
)

func TestEveryStoredRecordIsReadBack(t *testing.T) {
	runs := map[string]uint64{
		"--consumers 100 --readers 3 --memory 64MiB":                      5001,
		"--daemons 3 --exchanges 2 --unix --writer":                       5001,
		"--partitioner broadcast --tls --compression s2 --one-by-one":     4 * 5001,
		"--partitioner rescale --consumers 7 --size 16-200:500,70KiB:1":   5001,
		"--partitioner global --rate 1000000 --slow-consumers 1 --zipf 1": 5001,
	}
	if datadir.CanEvict {
		runs["--cold"] = 5001
	}
	for flags, want := range runs {
		dir := t.TempDir()
		r := clean(t, "--store --records 5001 "+flags, "--data-dir", dir)
		if s := r.Stored; r.Sent != 5001 || r.Records != want || *s.DiskBytes < 5001*16 || *s.DaemonPeakOpenFiles < 3 || s.WriteBytesPerSec <= 0 || s.ReadBytesPerSec <= 0 {
			t.Errorf("%s: %d sent and %d arrived, want 5001 and %d, with %+v", flags, r.Sent, r.Records, want, s)
		}
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("%s: the tool left %v (%v)", flags, left, err)
		}
	}
}

func TestRunningDaemonStoresOnlyWithADirectory(t *testing.T) {
	if _, err := try(t, "--store --records 100 --addr", startDaemon(t, "")); err == nil || !strings.Contains(err.Error(), "--data-dir") {
		t.Errorf("got %v", err)
	}
	s, err := server.Start(server.Config{Listen: []string{"127.0.0.1:0"}, DataDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if r := clean(t, "--store --records 100 --addr", s.Addr()); r.Records != 100 || r.Stored.StrayFiles != nil {
		t.Errorf("got %+v, with %+v", r, r.Stored)
	}
}

func TestKillsFallOnEveryStep(t *testing.T) {
	r := clean(t, "--store --chaos --records 20000 --kills 24 --cuts 10 --stalls 0 --half-open 0 --kill-consumers --consumer-kills 5")
	if got := *r.Injected; r.Records != 20000 || got.Kills != 24 || got.Cuts < 10 || got.ConsumerKills != 5 || r.Redelivered == 0 {
		t.Errorf("%d records and %d repeats, with %+v", r.Records, r.Redelivered, got)
	}
	for _, p := range trap.Phases {
		for _, step := range p.Steps() {
			if r.Stored.Kills[p][step.String()] == 0 {
				t.Errorf("no kill while %s, %v", p, step)
			}
		}
	}
}

func TestFewKillsStillReachEveryPhase(t *testing.T) {
	r := clean(t, "--store --chaos --duration 60ms --rate 100000 --timeout 200ms --daemons 2 --tls --kills 1 --cuts 2 --stalls 1 --half-open 1 --flips 1")
	if got := *r.Injected; got.Cuts < 2 || got.Stalls != 1 || got.HalfOpen != 1 || got.Flips < 1 {
		t.Errorf("got %+v", got)
	}
	for _, p := range trap.Phases {
		if n := r.Stored.KillsIn(p); n != 1 {
			t.Errorf("%d kills while %s, want 1", n, p)
		}
	}
}

func TestStrayFileFailsTheRun(t *testing.T) {
	o, err := parse(strings.Fields("--store --records 100 --patience 2s"))
	if err != nil {
		t.Fatal(err)
	}
	w, err := newWorkload(o)
	if err != nil {
		t.Fatal(err)
	}
	ctx, fail := context.WithCancelCause(t.Context())
	defer fail(nil)
	s, err := startStored(o, w, fail)
	if err != nil {
		t.Fatal(err)
	}
	defer s.cluster.stop() //nolint:errcheck // the run has failed already
	const name = "00000000000000000000000000000000-1-0-0000000000000001.part"
	if err := os.WriteFile(filepath.Join(s.cluster.dataDir(0), name), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if r, err := s.run(ctx); err == nil || !strings.Contains(err.Error(), name) || *r.Stored.StrayFiles != 1 {
		t.Errorf("got %v", err)
	}
}

func TestStoredNonsenseIsRefused(t *testing.T) {
	for flags, want := range map[string]string{
		"--cold":                     "--cold needs --store",
		"--store --watermarks 5":     "--store cannot go with --watermarks",
		"--store --readers 0":        "--readers is 0",
		"--store --data-dir missing": "--data-dir",
	} {
		if _, err := try(t, flags); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flags, err, want)
		}
	}
}
