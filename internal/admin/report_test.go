package admin

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/memseg"
)

func snapshotOf(exchanges ...exchange.Status) Snapshot {
	return Snapshot{MemoryBytes: 96 << 20, Connections: 6, Pool: memseg.Stats{Total: 60 << 20, Reserved: 10 << 20, InUse: 2 << 20}, Exchanges: exchanges}
}

func reportOf(exchanges ...exchange.Status) *Report { return newReport(snapshotOf(exchanges...), "") }

func failed(name string, secondsAgo float64) exchange.Status {
	return exchange.Status{Name: name, State: exchange.StateFailed, Error: "the disk is full", EndedSeconds: secondsAgo}
}

// healthy returns exchanges named job-1 to job-n.
func healthy(n int) (all []exchange.Status) {
	for i := range n {
		x := flowing(2, 10)
		x.Name = fmt.Sprint("job-", i+1)
		all = append(all, x)
	}
	return all
}

func names(r *Report) (all []string) {
	for _, x := range r.Exchanges {
		all = append(all, x.Name)
	}
	return all
}

// frozen returns an exchange whose last consumer holds producer 0 back.
func frozen(name string, producers, consumers int) exchange.Status {
	x := flowing(producers, consumers)
	x.Name = name
	block(&x, 11, 0)
	stall(&x, 12, consumers-1)
	return x
}

func TestTheDaemonSpeaksOfItsWorstExchange(t *testing.T) {
	full := snapshotOf()
	full.Pool.Lent, full.Draining = 49<<20, true
	for _, tt := range []struct {
		snapshot    Snapshot
		first, last string
	}{
		{snapshotOf(), "No exchange is running.", "running."},
		{snapshotOf(flowing(1, 1), flowing(1, 1)), "Nothing is holding back any of the 2 exchanges.", "exchanges."},
		{snapshotOf(flowing(1, 1), frozen("b", 1, 2)), `In "b", consumer 1 has confirmed nothing`, "credit)."},
		{snapshotOf(frozen("c", 1, 2), flowing(1, 1), frozen("b", 1, 2)), `In "b",`, "See also 1 other exchange."},
		{full, "No exchange is running. Only 1.0 MiB of the pool's 60 MiB is free", "raise --memory. The daemon is shutting down."},
	} {
		if got := newReport(tt.snapshot, "").Diagnosis; !strings.HasPrefix(got, tt.first) || !strings.HasSuffix(got, tt.last) {
			t.Errorf("got %q, want %q ... %q", got, tt.first, tt.last)
		}
	}
}

func TestAHugeDaemonGetsABoundedReportThatKeepsTheCulprit(t *testing.T) {
	var exchanges []exchange.Status
	for i := range 500 {
		x := flowing(50, 50)
		x.Name = strings.Repeat("<", frame.MaxNameBytes-3) + strconv.Itoa(i) // JSON takes six bytes for each <
		for j := range 50 {
			x.Producers[j].Label = strings.Repeat("<", frame.MaxLabelBytes)
			x.Consumers[j].Label = x.Producers[j].Label
		}
		exchanges = append(exchanges, x)
	}
	r := reportOf(append(exchanges, frozen("wide", 2000, 32768))...)
	x := r.Exchanges[0]
	if r.ExchangeCount != 501 || len(r.Exchanges) != MaxExchanges || x.ConsumerCount != 32768 || len(x.Consumers) != maxConsumers || len(x.Producers) != maxProducers {
		t.Errorf("listed %d of %d exchanges, %d producers, and %d of %d consumers", len(r.Exchanges), r.ExchangeCount, len(x.Producers), len(x.Consumers), x.ConsumerCount)
	}
	if last := x.Consumers[len(x.Consumers)-1]; last.Index != 32767 || !last.Blamed || !x.Producers[0].Held {
		t.Errorf("the last consumer listed is %+v, and the first producer %+v", last, x.Producers[0])
	}
	if r.causes[CauseNone] != 500 {
		t.Errorf("metrics count %d healthy exchanges, want 500", r.causes[CauseNone])
	}
	if body, err := json.Marshal(r); err != nil || len(body) > 2<<20 {
		t.Errorf("the report has %d bytes, error %v", len(body), err)
	}
}

func TestLiveTroubleComesFirstAndNumbersSortAsNumbers(t *testing.T) {
	all := healthy(11)
	lose(&all[3], 30, 0, 1)
	lag(&all[8], 5, 0)
	lag(&all[9], 82, 0)
	r := reportOf(append(all, failed("earlier", 600), failed("just now", 5))...)
	want := []string{"job-10", "job-9", "job-4", "just now", "job-1", "job-2", "job-3", "job-5", "job-6", "job-7", "job-8", "job-11", "earlier"}
	if got := names(r); !slices.Equal(got, want) || r.Cause != CauseConsumerSlow {
		t.Errorf("got %s in %q, want %q", r.Cause, got, want)
	}
}

func TestFailuresStayListedWithoutHidingLiveWork(t *testing.T) {
	rerun := flowing(1, 1)
	for _, tt := range []struct {
		exchanges []exchange.Status
		cause     Cause
		want      string
	}{
		{[]exchange.Status{failed("a", 5)}, CauseFailed, `In "a", the run failed 5s ago: the disk is full.`},
		{[]exchange.Status{failed("a", 600)}, CauseNone, `No exchange is running. In "a", the run failed 10m0s ago: the disk is full.`},
		{[]exchange.Status{failed("x", rerun.AgeSeconds+1), rerun}, CauseNone, `In "x", nothing is holding producers back. In "x", the run failed 31s ago`},
		{[]exchange.Status{failed("a", 600), frozen("b", 1, 1)}, CauseConsumerStalled, "earlier failures:\n  In \"a\", the run failed 10m0s ago"},
	} {
		if r := reportOf(tt.exchanges...); r.Cause != tt.cause || r.EndedCount != 1 || !strings.Contains(r.Text(), tt.want) {
			t.Errorf("got %s and\n%s\nwant %s and %s", r.Cause, r.Text(), tt.cause, tt.want)
		}
	}
	many := append(slices.Repeat([]exchange.Status{failed("a", 5)}, 200), healthy(MaxExchanges)...)
	if r := reportOf(many...); len(r.Exchanges) != MaxExchanges+maxEnded || r.ExchangeCount != len(many) {
		t.Errorf("listed %d of %d", len(r.Exchanges), r.ExchangeCount)
	}
}

func TestAFilterFindsAnExchangeThatIsNotListed(t *testing.T) {
	s := snapshotOf(healthy(100)...)
	if got := names(newReport(s, "job-100")); slices.Contains(names(newReport(s, "")), "job-100") || !slices.Equal(got, []string{"job-100"}) {
		t.Errorf("got %q", got)
	}
}

func TestAFilterThatMatchesNothingOffersOtherNames(t *testing.T) {
	const want = `No exchange is named "Job-7x". Names in use include "job-7", "job-70", "job-71" and "job-72".`
	one := newReport(snapshotOf(healthy(100)...), "Job-7x")
	merged := merge([]answer{{addr: "d0", report: newReport(snapshotOf(healthy(8)...), "Job-7x")}, {addr: "d1", report: one}}, "Job-7x")
	for _, r := range []*Report{one, merged} {
		if text := r.Text(); !strings.HasPrefix(text, want) || strings.Contains(text, "0 exchanges") {
			t.Errorf("got\n%s", text)
		}
	}
	if got, want := newReport(snapshotOf(), "job").Diagnosis, `No exchange named "job" is running.`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnIdleDaemonGivesAFirstStep(t *testing.T) {
	for listen, want := range map[string]string{
		"[::]:7337": "--addr 127.0.0.1:7337 --token-file FILE", "unix:/run/my jobs.sock": "--addr 'unix:/run/my jobs.sock' --token-file FILE",
	} {
		s := snapshotOf(failed("a", 600))
		s.Listen, s.ClientFlags = []string{listen}, []string{"--token-file FILE"}
		if text := newReport(s, "").Text(); !strings.Contains(text, listen) || strings.Count(text, want) != 2 {
			t.Errorf("want %s in\n%s", want, text)
		}
	}
}
