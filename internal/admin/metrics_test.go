package admin

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

// scrape returns the daemon's own samples by name and labels.
func scrape(t *testing.T, addr string) map[string]string {
	t.Helper()
	body, err := get(t.Context(), addr, "/metrics", "")
	if err != nil {
		t.Fatal(err)
	}
	samples := map[string]string{}
	for line := range strings.Lines(string(body)) {
		if space := strings.LastIndex(line, " "); strings.HasPrefix(line, "shuffled_") {
			samples[line[:space]] = strings.TrimSpace(line[space:])
		}
	}
	return samples
}

func TestMetricsAreAFixedAndDocumentedSet(t *testing.T) {
	const documented = 30
	idle := scrape(t, serve(t, Config{}))
	busy := scrape(t, serve(t, Config{}, frozen("a", 9, 900), frozen("b", 1, 2), flowing(3, 3), failed("now", 1), failed("earlier", 600)))
	if len(idle) != documented || len(busy) != documented {
		t.Errorf("%d series when idle and %d when busy, want %d", len(idle), len(busy), documented)
	}
	for name, want := range map[string]string{
		`shuffled_exchanges{cause="consumer_stalled"}`: "2", `shuffled_exchanges{cause="none"}`: "1", "shuffled_held_producers": "2", "shuffled_lag_seconds": "12",
		`shuffled_exchanges{cause="failed"}`: "1",
	} {
		if busy[name] != want {
			t.Errorf("%s is %q, want %s", name, busy[name], want)
		}
	}
	docs, err := os.ReadFile("../../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	for series := range scrape(t, serve(t, Config{ExchangeMetrics: 1}, frozen("a", 1, 1))) {
		if name, _, _ := strings.Cut(series, "{"); !strings.Contains(string(docs), "`"+name) {
			t.Errorf("docs/operations.md does not list %s", name)
		}
	}
}

func TestTheWorstExchangesGetSeriesOfTheirOwnOnRequest(t *testing.T) {
	all := healthy(100)
	all[42] = frozen("a \"b\"\xff", 1, 2)
	all[42].Run = "7"
	leave(&all[42], 5, 0)
	samples := scrape(t, serve(t, Config{ExchangeMetrics: 3}, append(all, failed("twice", 1), failed("twice", 2))...))
	const labels = `exchange="a \"b\"\\xff",run="7"}`
	for name, want := range map[string]string{
		`shuffled_exchange_problem{cause="consumer_stalled",` + labels:      "1",
		`shuffled_exchange_problem{cause="consumer_missing",` + labels:      "1",
		`shuffled_exchange_lag_seconds{` + labels:                           "12",
		`shuffled_exchange_held_producers{` + labels:                        "1",
		`shuffled_exchange_problem{cause="failed",exchange="twice",run=""}`: "1",
		"shuffled_exchanges_without_series":                                 "98",
	} {
		if samples[name] != want {
			t.Errorf("%s is %q, want %s", name, samples[name], want)
		}
	}
	if want := 30 + 1 + 3*4 + 3; len(samples) != want {
		t.Errorf("%d series, want %d", len(samples), want)
	}
}

func TestTheAlertsUseOnlySeriesAndLabelsThatExist(t *testing.T) {
	rules, err := os.ReadFile("../../deploy/prometheus/rules.yaml")
	if err != nil {
		t.Fatal(err)
	}
	series := fmt.Sprint(scrape(t, serve(t, Config{ExchangeMetrics: 1}, frozen("a", 1, 1))))
	used := regexp.MustCompile(`\b(shuffled|consumer|producer)_\w+`).FindAllString(string(rules), -1)
	if len(used) == 0 {
		t.Error("the rules use no metric")
	}
	for _, name := range used {
		if !regexp.MustCompile(`\b` + name + `\b`).MatchString(series) {
			t.Errorf("no series has %s", name)
		}
	}
}
