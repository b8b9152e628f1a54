package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/internal/testkit/faultproxy"
	"github.com/shuffled-dev/shuffled/loadtest/internal/child"
	"github.com/shuffled-dev/shuffled/loadtest/internal/report"
	"github.com/shuffled-dev/shuffled/server"
)

func TestMain(m *testing.M) {
	child.Main()
	// Under -race, every child would otherwise take a second to exit.
	os.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0")
	m.Run()
}

func try(t *testing.T, flags string, more ...string) (r report.Result, err error) {
	t.Helper()
	var out bytes.Buffer
	err = command(t.Context(), append(strings.Fields("--json "+flags), more...), &out)
	if out.Len() > 0 {
		if err := json.Unmarshal(out.Bytes(), &r); err != nil {
			t.Fatal(err)
		}
	}
	return r, err
}

func clean(t *testing.T, flags string, more ...string) report.Result {
	t.Helper()
	r, err := try(t, flags, more...)
	if err != nil {
		t.Fatalf("%s: %v", flags, err)
	}
	return r
}

func write(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func startDaemon(t *testing.T, token string) string {
	s, err := server.Start(server.Config{Listen: []string{"127.0.0.1:0"}, Token: token})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s.Addr()
}

func TestEveryRecordArrives(t *testing.T) {
	for flags, want := range map[string]uint64{
		"--size 16": 5001,
		"--key-type string --unix --daemons 3 --exchanges 2":            5001,
		"--key-type int32 --size 12 --tls --compression s2":             5001,
		"--key-type bytes --zipf 0.9 --checksum --compression zstd":     5001,
		"--size 16-200:500,70KiB:1 --verify-all --buffer 64KiB":         5001,
		"--consumers 100 --memory 64MiB --loops 1":                      5001,
		"--partitioner broadcast --consumers 3":                         3 * 5001,
		"--partitioner rebalance --buffer-timeout 1ms":                  5001,
		"--partitioner rescale --consumers 7 --barriers 100":            5001,
		"--partitioner shuffle --slow-consumers 2 --freeze 10ms":        5001,
		"--partitioner forward --watermarks 10":                         5001,
		"--partitioner global --rate 1000000":                           5001,
		"--partitioner custom --daemons 2 --watermarks 7 --barriers 99": 5001,
		"--one-by-one --watermarks 300 --barriers 700":                  5001,
		"--one-by-one --size 16-200 --slow-consumers 1":                 5001,
		"--writer --key-type string --verify-all":                       5001,
		"--writer --partitioner broadcast --zipf 1":                     4 * 5001,
		"--delay 0s --daemons 2 --tls":                                  5001,
		"--unix --no-shared-memory":                                     5001,
		"--unix --size 16-200:500,70KiB:1,1MiB:1 --verify-all --writer": 5001,
		"--unix --partitioner broadcast --verify-all --barriers 100":    4 * 5001,
		"--sidecar --partitioner custom --daemons 2 --watermarks 7":     5001,
		"--relay": 5001,
	} {
		if r := clean(t, "--records 5001 "+flags); r.Sent != 5001 || r.Records != want {
			t.Errorf("%s: %d sent and %d arrived, want 5001 and %d", flags, r.Sent, r.Records, want)
		}
	}
}

func TestJSONHasItsFields(t *testing.T) {
	var out bytes.Buffer
	var fields map[string]any
	if err := errors.Join(command(t.Context(), []string{"--duration=100ms", "--vs-relay", "--json"}, &out), json.Unmarshal(out.Bytes(), &fields)); err != nil {
		t.Fatal(err)
	}
	for name := range strings.FieldsSeq("records records_per_sec bytes_per_sec latency_p50_us latency_p99_us daemon_cpu_sec daemon_peak_rss_bytes relay_ratio") {
		if n, _ := fields[name].(float64); n <= 0 {
			t.Errorf("%s is %v", name, fields[name])
		}
	}
	for name := range strings.FieldsSeq("lost duplicated reordered corrupted") {
		if fields[name] != 0.0 {
			t.Errorf("%s is %v", name, fields[name])
		}
	}
}

func TestPacedRunTimesEveryRecordThatIsDue(t *testing.T) {
	// Consumer 0 holds its second record up, and its small buffer the producer. Timed from
	// Send instead of from when they were due, few records would be late.
	r := clean(t, "--rate 2000 --duration 100ms --freeze 200ms --producers 1 --consumers 1 --buffer 1KiB --size 1KiB")
	if r.Records != 200 || r.LatencySamples != 200 || r.LatencyP50Micros < 100_000 {
		t.Errorf("%d records and %d samples, p50 %v µs; want 200 of each, and a p50 over 100 ms", r.Records, r.LatencySamples, r.LatencyP50Micros)
	}
}

func TestDelayHoldsUpBothHops(t *testing.T) {
	if r := clean(t, "--rate 1000 --duration 20ms --delay 40ms"); r.Records != 20 || r.LatencyP50Micros < 40_000 {
		t.Errorf("%d records with a p50 of %v µs, want 20 and half the round trip for each hop", r.Records, r.LatencyP50Micros)
	}
}

func TestIdleRunSendsNothing(t *testing.T) {
	if r := clean(t, "--idle --duration 50ms"); r.Sent != 0 || r.ElapsedSec < 0.05 || r.DaemonCPUPercent == nil {
		t.Errorf("got %+v", r)
	}
}

func TestChaosReachesItsCounts(t *testing.T) {
	const flags = "--chaos --timeout 200ms --kills 2 --cuts 10 --stalls 1 --half-open 1 --watermarks 100 --barriers 2000 "
	for more, want := range map[string]report.Injected{
		"--records 20000 --tls --compression zstd --flips 2 --daemons 2":            {Flips: 2},
		"--records 2000 --writer --delay 1ms --kill-consumers --consumer-kills 2":   {ConsumerKills: 2},
		"--records 50000 --unix --kill-consumers --consumer-kills 3":                {ConsumerKills: 3},
		"--records 50000 --sidecar --writer":                                        {},
		"--duration 100ms --checksum --flips 3 --kill-consumers --consumer-kills 4": {Flips: 3, ConsumerKills: 4},
	} {
		r := clean(t, flags+more)
		got := *r.Injected
		if got.Kills < 2 || got.Cuts < 10 || got.Stalls != 1 || got.HalfOpen != 1 || got.Flips < want.Flips || got.ConsumerKills != want.ConsumerKills || r.Records == 0 {
			t.Errorf("%s: %d records, with %+v", more, r.Records, got)
		}
	}
}

func TestDamageOnTheWireFailsTheRun(t *testing.T) {
	proxy, err := faultproxy.Start(startDaemon(t, ""))
	if err != nil {
		t.Fatal(err)
	}
	defer proxy.Close()
	// Only the consumer's link carries this much, and the bit is deep inside its one record.
	proxy.OnLink(func(l *faultproxy.Link) { l.Flip(faultproxy.ToClient, 8*16_000) })
	r, err := try(t, "--producers 1 --consumers 1 --records 1 --size 30000 --verify-all --addr", proxy.Addr())
	if err == nil || r.Corrupted != 1 {
		t.Errorf("got %+v, %v; want one corrupted record and an error", r.Faults, err)
	}
}

func TestHangFailsTheRun(t *testing.T) {
	proxy, err := faultproxy.Start(startDaemon(t, ""))
	if err != nil {
		t.Fatal(err)
	}
	defer proxy.Close()
	proxy.OnLink(func(l *faultproxy.Link) { l.CutAfter(faultproxy.ToTarget, 10_000) }) // no record fits
	r, err := try(t, "--producers 1 --consumers 1 --records 1 --size 30000 --patience 1s --addr", proxy.Addr())
	if err == nil || !strings.Contains(r.Error, "nothing has arrived") || r.Lost != 1 {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestRunningDaemonTakesATokenAndHasNoFigures(t *testing.T) {
	flags := "--records 100 --addr " + startDaemon(t, "secret")
	if r := clean(t, flags, "--token-file", write(t, "token", "secret\n")); r.Records != 100 || r.DaemonCPUSec != nil || r.DaemonPeakRSSBytes != nil {
		t.Errorf("got %+v", r)
	}
	t.Setenv("SHUFFLED_TOKEN", "wrong")
	if _, err := try(t, flags); !errors.Is(err, client.ErrUnauthorized) {
		t.Errorf("with a wrong token: %v", err)
	}
}

func TestReplayWritesAReportThatKeepsNamesAsText(t *testing.T) {
	file, page := write(t, "<script>.csv", "id,name\n1,ann\n2,bo\n3,cy\n"), filepath.Join(t.TempDir(), "report.html")
	t.Setenv("SHUFFLED_RECORDS", "600")
	if r := clean(t, "--key csv:name --verify-all", "--replay", file, "--report", page); r.Records != 600 {
		t.Errorf("%d records, want 600", r.Records)
	}
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	for part, want := range map[string]int{"<figure": 3, "&lt;script&gt;.csv": 1, "<script": 0, "NaN": 0, "http:": 0, "https:": 0} {
		if got := strings.Count(string(text), part); got != want {
			t.Errorf("the page has %q %d times, want %d", part, got, want)
		}
	}
}

func TestReplayHasTheFlagsThatItAdvises(t *testing.T) {
	for flag, c := range map[string]struct{ key, text string }{
		"--no-header": {"csv:2", "1,ann\n3,bo\n"},
		"--no-quotes": {"csv:id", "id,name\n1,\"ann\n"},
		"--quotes":    {"csv:id", "id\tname\n1\t\"a\n2\tb\"\n"},
	} {
		flags, file := "--records 10 --verify-all --key "+c.key, write(t, "in.csv", c.text)
		if _, err := try(t, flags, "--replay", file); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("got %v, want advice to pass %s", err, flag)
		}
		if r := clean(t, flags, flag, "--replay", file); r.Records != 10 {
			t.Errorf("%s: %d records, want 10", flag, r.Records)
		}
	}
}

func TestInterruptedRunFails(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := command(ctx, nil, new(bytes.Buffer)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestNonsenseIsRefused(t *testing.T) {
	for flags, want := range map[string]string{
		"--size 15":                           "the least is 16",
		"--size 200-100":                      "rising range",
		"--size 100:0":                        "weight",
		"--size 65MiB":                        "64 MiB",
		"--producers 0":                       "--producers is 0",
		"--duration 0s":                       "--duration is 0s",
		"--zipf NaN":                          "--zipf is NaN",
		"--slow-consumers 5":                  "from 0 to 4",
		"--partitioner forward --consumers 3": "forward",
		"--records 5 --duration 1s":           "--records cannot go with --duration",
		"--addr unix:none --memory 1GiB":      "--addr cannot go with --memory",
		"--relay --rate 10":                   "--relay cannot go with --rate",
		"--writer --one-by-one":               "--writer cannot go with --one-by-one",
		"--delay 0s --unix":                   "--delay cannot go with --unix",
		"--delay 2s":                          "--delay is 2s",
		"--kills 5":                           "--kills needs --chaos",
		"--chaos --flips 1":                   "--checksum or --tls",
		"--no-header":                         "--no-header needs --replay",
		"--replay missing":                    "needs --key",
		"--report missing/page.html":          "--report needs a directory",
		"--memory 1MiB":                       "32 MiB",
		"--memory 32MiB --size 10MiB":         "--memory",
	} {
		if _, err := try(t, flags); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flags, err, want)
		}
	}
}
