package admin

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/shuffled-dev/shuffled/internal/store"
	"github.com/shuffled-dev/shuffled/internal/testkit/browser"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
)

func snapshotWithStore() Snapshot {
	shot := snapshotOf()
	shot.Store = &store.Status{UsedBytes: 95 << 20, LimitBytes: 100 << 20, Runs: []store.RunStatus{
		{Name: "logs", Run: "<b>1</b>", DeclaredProducers: 4, Committed: 4, Records: 1500, DiskBytes: 90 << 20, ExpiresSeconds: 90},
		{Name: "orders\x1b", DeclaredProducers: 3, Committed: 2, Writing: 1, DamagedCount: 1, Damaged: []uint64{2}, DiskBytes: 5 << 20},
	}}
	return shot
}

func TestStoredRunsAreListedWithTheDamagedFirst(t *testing.T) {
	text := strings.Join(strings.Fields(newReport(snapshotWithStore(), "").Text()), " ")
	check.Prints(t, text, `No exchange is running in memory. The disk holds 2 stored runs. *95 MiB of 100 MiB*raise --disk*"orders\x1b": run producer 2 again.*`+
		`"orders\x1b" damaged 2 of 3 1 0 0 5.0 MiB * "logs" (run "<b>1</b>") idle 4 of 4 0 0 1,500 90 MiB 1m30s`)
	check.Prints(t, newReport(snapshotWithStore(), "logs").Diagnosis, "*holds 1 stored run*")
}

func TestAStoredRunWhoseWriterWasKilledIsNotShownAsWriting(t *testing.T) {
	shot := snapshotOf()
	shot.Store = &store.Status{Runs: []store.RunStatus{{Name: "logs", DeclaredProducers: 2, Committed: 1, Away: 1}}}
	check.Prints(t, strings.Join(strings.Fields(newReport(shot, "").Text()), " "), `*"logs" away 1 of 2 0 0 *`)
}

func TestTheStoresOfSeveralDaemonsAddUp(t *testing.T) {
	var answers []answer
	for addr, shot := range map[string]Snapshot{"a": snapshotWithStore(), "b": snapshotWithStore(), "c": snapshotOf()} {
		body, _ := json.Marshal(newReport(shot, ""))
		report := &Report{}
		check.Equal(t, json.Unmarshal(body, report), nil)
		answers = append(answers, answer{addr: addr, report: report})
	}
	text := merge(answers, "").Text()
	check.Prints(t, text, "*disk: 190 MiB of 200 MiB used by 4 stored runs*")
	check.Prints(t, text, `*The daemon at b cannot read 1 file*"logs" (run "<b>1</b>") at b*`)
}

func TestMetricsCountStoredRunsAndTheirDisk(t *testing.T) {
	page := httptest.NewRecorder()
	metricsHandler(&cache{take: func() (Snapshot, error) { return snapshotWithStore(), nil }}, 0).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	text := page.Body.String()
	check.Prints(t, text, `*shuffled_disk_used_bytes 9.961472e+07*shuffled_stored_runs{state="damaged"} 1*shuffled_stored_runs{state="idle"} 1*`)
	check.Equal(t, strings.Count(text, "\nshuffled_disk_")+strings.Count(text, "\nshuffled_stored_"), 15)
}

func TestThePageShowsStoredRuns(t *testing.T) {
	s, p := newStage(t), browser.Start(t)
	s.Store(new(snapshotWithStore()))
	p.OnEachScreen(s.url, func() {
		p.Shows("95 MiB of 100 MiB used by 2 stored runs", "run producer 2 again")
		p.Await(`reader.text("#stored-runs td:nth-child(-n+3)")`, `orders\x1b|damaged|2 of 3|logs (run <b>1</b>)|idle|4 of 4`)
	})
}
