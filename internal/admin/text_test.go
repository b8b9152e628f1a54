package admin

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/shuffled-dev/shuffled/internal/exchange"
)

func TestTextPutsTheSentenceAboveATable(t *testing.T) {
	x := frozen("clicks", 1, 2)
	x.Consumers[1].Label, x.HotKeys = "worker-1", []exchange.HotKey{{Key: "whale", Share: 0.031}}
	x.Consumers[1].Transport = exchange.TransportShared
	const want = `In "clicks", consumer 1 ("worker-1") has confirmed nothing for 12s, holding back producer 0 for 11s (2.0 MiB unconfirmed, 1.0 MiB backlog, 0 B credit).

pool: 10 MiB of 60 MiB claimed, 2.0 MiB in use; 6 connections, 1 exchange

exchange "clicks": hash, 20,000 records in 30s, skew 1.00, using 0 B of 0 B claimed
  CLIENT      STATE        RECORDS  UNCONFIRMED  BACKLOG  CREDIT  LAG  LINK  LABEL
  producer 0  held 11s     0        0 B          -        0 B     0s   -     ` + `
  consumer 1  stalled 12s  10,000   2.0 MiB      1.0 MiB  0 B     12s  shm   worker-1
  consumer 0  connected    10,000   0 B          0 B      0 B     0s   -     ` + `
  hot key "whale": 3.1% of recent records, to consumer 0
`
	if got := reportOf(x).Text(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestTextOfAWideExchangeIsShortAndInert(t *testing.T) {
	const hostile = "\x1b]0;title\a\r\n\t\u009b2J\u202e\xff"
	x := frozen(hostile, 1, 1000)
	x.Consumers[999].Label, x.HotKeys = hostile, []exchange.HotKey{{Key: hostile, Share: 0.5}}
	text := reportOf(x).Text()
	lines := strings.Split(text, "\n")
	if slices.ContainsFunc(lines, func(line string) bool { return line != printable(line) }) {
		t.Errorf("control characters in %q", text)
	}
	if len(lines) > 30 || !strings.Contains(text, "consumer 999  stalled") || !strings.Contains(text, fmt.Sprintf("and %d more consumers", 1000-textConsumers)) {
		t.Errorf("got\n%s", text)
	}
}

func TestAmongManyExchangesOnlyThoseInTroubleGetATable(t *testing.T) {
	all := healthy(50)
	stall(&all[42], 12, 8)
	text := reportOf(all...).Text()
	if strings.Count(text, "CLIENT") != 1 || !strings.Contains(text, "\nexchange \"job-43\"") || strings.Count(text, "\n  \"job-") != 49 {
		t.Errorf("got\n%s", text)
	}
}

// asTyped holds names that must show exactly as they are.
var asTyped = []string{
	`say "hi"`, `C:\jobs`, "می\u200cخواهم", "ශ්\u200dරී", "👩\u200d👩\u200d👧", "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f", "a\u00a0b",
}

// spelledOut holds names that would otherwise steer the display, or look like another.
var spelledOut = map[string]string{"a\u202eb": `a\u202eb`, "a\u200bb": `a\u200bb`, "a\nb": `a\nb`, "a\x1bb": `a\x1bb`, "a\u0085": `a\u0085`}

func TestNamesShowAsTypedUnlessThatWouldMislead(t *testing.T) {
	cases := maps.Clone(spelledOut)
	for _, name := range asTyped {
		cases[name] = name
	}
	for name, want := range cases {
		x := frozen(name, 1, 1)
		x.Consumers[0].Label, x.HotKeys = name, []exchange.HotKey{{Key: name, Share: 0.5}}
		// The name, the label and the key, each in the diagnosis and in the table.
		if text := reportOf(x).Text(); strings.Count(text, want) != 6 {
			t.Errorf("want %s six times in\n%s", want, text)
		}
	}
}

func TestAKeyThatRoutesNothingIsGivenNoConsumer(t *testing.T) {
	x := flowing(1, 2)
	x.Partitioner, x.HotKeys = "rebalance", []exchange.HotKey{{Key: "whale", Share: 0.5, Consumer: exchange.NoConsumer}}
	if text := reportOf(x).Text(); !strings.HasSuffix(text, "hot key \"whale\": 50% of recent records\n") {
		t.Errorf("got\n%s", text)
	}
}
