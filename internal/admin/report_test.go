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
	"github.com/shuffled-dev/shuffled/memseg"
)

func snapshotOf(exchanges ...exchange.Status) Snapshot {
	return Snapshot{MemoryBytes: 96 << 20, Connections: 6, Pool: memseg.Stats{Total: 60 << 20, Reserved: 10 << 20, InUse: 2 << 20}, Exchanges: exchanges}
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
		if got := newReport(tt.snapshot).Diagnosis; !strings.HasPrefix(got, tt.first) || !strings.HasSuffix(got, tt.last) {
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
	r := newReport(snapshotOf(append(exchanges, frozen("wide", 2000, 32768))...))
	x := r.Exchanges[0]
	if r.ExchangeCount != 501 || len(r.Exchanges) != maxExchanges || x.ConsumerCount != 32768 || len(x.Consumers) != maxConsumers || len(x.Producers) != maxProducers {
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

func TestTextPutsTheSentenceAboveATable(t *testing.T) {
	x := frozen("clicks", 1, 2)
	x.Consumers[1].Label, x.HotKeys = "worker-1", []exchange.HotKey{{Key: "whale", Share: 0.031}}
	const want = `In "clicks", consumer 1 ("worker-1") has confirmed nothing for 12s, holding back producer 0 for 11s (2.0 MiB unconfirmed, 1.0 MiB backlog, 0 B credit).

pool: 10 MiB of 60 MiB claimed, 2.0 MiB in use; 1 exchange, 6 connections

exchange "clicks": hash, 20,000 records in 30s, skew 1.00, using 0 B of 0 B claimed
  CLIENT      STATE        RECORDS  UNCONFIRMED  BACKLOG  CREDIT  LAG  LABEL
  producer 0  held 11s     0        0 B          -        0 B     0s   ` + `
  consumer 0  connected    10,000   0 B          0 B      0 B     0s   ` + `
  consumer 1  stalled 12s  10,000   2.0 MiB      1.0 MiB  0 B     12s  worker-1
  hot key "whale": 3.1% of recent records, to consumer 0
`
	if got := newReport(snapshotOf(x)).Text(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestTextOfAWideExchangeIsShortAndInert(t *testing.T) {
	const hostile = "\x1b]0;title\a\r\n\t\u009b2J\u202e\xff"
	x := frozen(hostile, 1, 1000)
	x.Consumers[999].Label, x.HotKeys = hostile, []exchange.HotKey{{Key: hostile, Share: 0.5}}
	text := newReport(snapshotOf(x)).Text()
	lines := strings.Split(text, "\n")
	if slices.ContainsFunc(lines, func(line string) bool { return line != printable(line) }) {
		t.Errorf("control characters in %q", text)
	}
	if len(lines) > 30 || !strings.Contains(text, "consumer 999  stalled") || !strings.Contains(text, fmt.Sprintf("and %d more consumers", 1000-textConsumers)) {
		t.Errorf("got\n%s", text)
	}
}
