package admin

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/rules"
)

// sidecars returns what each of n daemons sees of an exchange that has one producer at each.
func sidecars(n, consumers int) (views []exchange.Status) {
	for i := range n {
		x := flowing(n, consumers)
		x.Producers = x.Producers[i : i+1]
		for other := range n {
			if other != i {
				x.Absent = append(x.Absent, other)
			}
		}
		views = append(views, x)
	}
	return views
}

func jsonOf(t *testing.T, v any) []byte {
	t.Helper()
	body, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

// answersOf has daemons d0, d1 and so on report one view each, through JSON.
func answersOf(t *testing.T, views ...exchange.Status) (answers []answer) {
	t.Helper()
	for i, view := range views {
		a := answer{addr: fmt.Sprint("d", i)}
		if err := json.Unmarshal(jsonOf(t, reportOf(view)), &a.report); err != nil {
			t.Fatal(err)
		}
		answers = append(answers, a)
	}
	return answers
}

func TestMergingNoticesWhatNoOneDaemonCan(t *testing.T) {
	for _, tt := range []struct {
		name   string
		change func(d []exchange.Status)
		cause  Cause
		want   string
	}{
		{"every producer is somewhere", func([]exchange.Status) {}, CauseNone, `In "x", nothing is holding producers back.`},
		{
			"a consumer lacks one daemon", func(d []exchange.Status) { d[1].Consumers[2].State = exchange.StateMissing },
			CauseConsumerMissing, "consumer 2 is missing from d1 but connected elsewhere, so check that its --addr covers every daemon.",
		},
		{
			"a consumer is nowhere", func(d []exchange.Status) {
				for i := range d {
					leave(&d[i], 4, 2)
				}
			},
			CauseConsumerMissing, `In "x", consumer 2 has been disconnected for 4s.`,
		},
		{
			"a consumer lacks a daemon that has no producer yet", func(d []exchange.Status) {
				d[2].State, d[2].Producers, d[2].Consumers = exchange.StateWaiting, nil, d[2].Consumers[:3]
			},
			CauseProducerAbsent, "producer 2, which has not come to any daemon that answered. Consumer 3 is missing from d2, where no producer has come yet.",
		},
		{
			"a consumer has finished and left one daemon first", func(d []exchange.Status) {
				d[0].Consumers[1].State = exchange.StateFinished
				leave(&d[1], 1, 1)
			},
			CauseNone, "nothing is holding producers back.",
		},
		{
			"a barrier waits for a producer at another daemon", func(d []exchange.Status) { d[0].Producers[0].Barrier, d[2].Producers[0].Barrier = 7, 7 },
			CauseBarrier, "behind barrier 7, which producer 1 has not sent.",
		},
		{
			"declarations differ", func(d []exchange.Status) { d[2].Consumers = d[2].Consumers[:3] },
			CauseConflict, "hash with --producers 3 and --consumers 4 at d0, but hash with --producers 3 and --consumers 3 at d2.",
		},
		{
			"producers share an index", func(d []exchange.Status) { d[2].Producers[0].Index, d[2].Absent = 0, []int{1, 2} },
			CauseConflict, `two producers have index 0: "" at d0, and "" at d2. Consumers are waiting for producer 2, which has not come to any daemon that answered.`,
		},
		{
			"consumers share an index", func(d []exchange.Status) { d[1].Consumers[3].Label = "stray" },
			CauseConflict, `two consumers have index 3: "" at d0, and "stray" at d1.`,
		},
		{
			"one daemon has failed the run", func(d []exchange.Status) { d[1] = failed("x", 2) },
			CauseFailed, "the daemon at d1 lists the run as failed, 2s ago: the disk is full.",
		},
		{
			"skew at each daemon evens out", func(d []exchange.Status) {
				for i := range d {
					d[i].Consumers[i].Records *= 2
				}
			},
			CauseNone, "nothing is holding producers back.",
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			views := sidecars(3, 4)
			tt.change(views)
			r := merge(answersOf(t, views...), "")
			if x := r.Exchanges[0]; x.Cause != tt.cause || !strings.Contains(x.Diagnosis, tt.want) || r.ExchangeCount-r.EndedCount != 1 {
				t.Errorf("got %s and\n%s\nwant %s: %s", x.Cause, r.Text(), tt.cause, tt.want)
			}
		})
	}
}

func TestMergingAddsUpFigures(t *testing.T) {
	views := sidecars(2, 2)
	lag(&views[0], 3, 1)
	lag(&views[1], 5, 1)
	views[0].HotKeys = []exchange.HotKey{{Key: "whale", Share: 0.5}}
	r := merge(answersOf(t, views...), "")
	x := r.Exchanges[0]
	if c := x.Consumers[1]; c.Records != 20000 || c.UnconfirmedBytes != 4<<20 || c.LagSeconds != 5 || x.Records != 40000 || x.HotKeys[0].Share != 0.25 {
		t.Errorf("got %+v", x)
	}
	if x.ProducerCount != 2 || x.Producers[1].Daemon != "d1" || x.ConsumerCount != 2 || r.Connections != 12 || r.Pool.TotalBytes != 120<<20 {
		t.Errorf("got %+v", r)
	}
}

func TestMergingKeepsRunsApartAndListsAFailureOnce(t *testing.T) {
	views := []exchange.Status{flowing(1, 1), flowing(1, 1), failed("y", 100), failed("y", 101), failed("y", 500)}
	views[1].Run = "2"
	var got []string
	for _, x := range merge(answersOf(t, views...), "").Exchanges {
		got = append(got, fmt.Sprint(x.Name, x.Run, x.Daemons))
	}
	if want := []string{"x[d0]", "x2[d1]", "y[d3 d2]", "y[d4]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMergingRowsThatWereLeftOutInventsNoProblem(t *testing.T) {
	views := sidecars(2, 3*maxConsumers)
	for i := range maxConsumers { // so that each daemon lists other ones
		views[1].Consumers[maxConsumers/2+i].Records++
	}
	if x := merge(answersOf(t, views...), "").Exchanges[0]; x.Cause != CauseNone || !x.Partial || x.ConsumerCount != 3*maxConsumers {
		t.Errorf("got %d consumers: %s", x.ConsumerCount, x.Diagnosis)
	}
}

func TestMergingFindsTheConflictsThatOneDaemonWouldRefuse(t *testing.T) {
	all := []frame.Declaration{
		{}, {KeyType: 1}, {KeyGroups: 128}, {MaxRecordBytes: 9}, {Unbounded: true}, {Schema: "id,salary"}, {Schema: "ID,salary"}, {CSVHeader: true},
		{CSVHeader: true, Schema: "id,salary"}, {CSVHeader: true, Schema: `"ID", Salary`}, {CSVHeader: true, Schema: "salary,id"},
	}
	for _, a := range all {
		for _, b := range all {
			views := sidecars(3, 1) // the first is of a version that gives no declaration
			views[1].Declared, views[2].Declared = &a, &b
			answers := answersOf(t, views...)
			r := merge(answers, "")
			if (r.Cause == CauseConflict) != (rules.Conflict("x", a, "", b, "") != nil) {
				t.Errorf("%+v and %+v: %s", a, b, r.Diagnosis)
			}
			if body := string(jsonOf(t, []*Report{r, answers[1].report})); strings.Contains(body, "alary") {
				t.Errorf("a header is shown: %s", body)
			}
		}
	}
}

func TestAProducerWhoseDaemonFailedTheRunIsNotCalledAbsent(t *testing.T) {
	for _, tt := range []struct {
		run, state string
		failedAgo  float64
		want       Cause
	}{
		{"", exchange.StateRunning, 2, CauseFailed},
		{"", exchange.StateWaiting, 2, CauseFailed},
		{"7", exchange.StateRunning, 40, CauseFailed},
		{"", exchange.StateRunning, 40, CauseProducerAbsent}, // an earlier run's failure
	} {
		live, ended := sidecars(2, 1)[0], failed("x", tt.failedAgo)
		live.Run, ended.Run, live.State = tt.run, tt.run, tt.state
		r := merge(answersOf(t, live, ended), "")
		if x := where(r.Exchanges, func(x *Exchange) bool { return !x.ended() })[0]; len(x.Problems) != 1 || x.Cause != tt.want {
			t.Errorf("%+v: %s", tt, x.Diagnosis)
		}
	}
}

func TestTheCancelCommandNamesEachDaemonOfTheRun(t *testing.T) {
	views := sidecars(4, 1)
	for i := range views {
		lose(&views[i], 5, 0)
	}
	answers := answersOf(t, append(views, failed("y", 600))...)
	for i, d := range [][]string{
		{"192.0.2.1:7338", "unix:/run/s", "127.0.0.1:1", "[::]:7337"},
		{"[2001:db8::2]:7338", "0.0.0.0:7337"},
		{"127.0.0.1:7338", "127.0.0.1:9000"},
		{"unix:/run/admin", "unix:/run/a,b"},
		{"192.0.2.5:7338", "192.0.2.5:7337"},
	} {
		answers[i].addr, answers[i].report.Listen = d[0], d[1:]
	}
	const want = `shuffled cancel --addr '192.0.2.1:7337,[2001:db8::2]:7337,127.0.0.1:9000,unix:/run/a\,b' --exchange=x`
	if got := merge(answers, "").Exchanges[0].Command; got != want {
		t.Errorf("got %s, want %s", got, want)
	}

	s := snapshotOf(views[0])
	s.Listen = []string{"[::]:7337"}
	if got := newReport(s, "").Diagnosis; !strings.HasSuffix(got, "on the daemon's machine with: shuffled cancel --addr 127.0.0.1:7337 --exchange=x") {
		t.Errorf("got %s", got)
	}
}
