package admin

import (
	"slices"
	"strings"
	"testing"

	"github.com/shuffled-dev/shuffled/internal/exchange"
)

// flowing returns a hash exchange named x in which all is well.
func flowing(producers, consumers int) exchange.Status {
	x := exchange.Status{Name: "x", State: exchange.StateRunning, Partitioner: "hash", DeclaredProducers: producers, AgeSeconds: 30, Records: uint64(consumers) * 10000}
	for i := range producers {
		x.Producers = append(x.Producers, exchange.ProducerStatus{Index: i, State: exchange.StateConnected, LastConsumer: consumers - 1})
	}
	for i := range consumers {
		x.Consumers = append(x.Consumers, exchange.ConsumerStatus{Index: i, State: exchange.StateConnected, Records: 10000, ConfirmedRecords: 10000})
	}
	return x
}

func block(x *exchange.Status, seconds float64, producers ...int) {
	for _, i := range producers {
		x.Producers[i].BlockedSeconds = seconds
	}
}

func lag(x *exchange.Status, seconds float64, consumers ...int) {
	for _, i := range consumers {
		x.Consumers[i].LagSeconds, x.Consumers[i].UnconfirmedBytes, x.Consumers[i].BacklogBytes = seconds, 2<<20, 1<<20
	}
}

func stall(x *exchange.Status, seconds float64, consumer int) {
	lag(x, seconds, consumer)
	x.Consumers[consumer].StalledSeconds = seconds
}

func leave(x *exchange.Status, seconds float64, consumer int) {
	x.Consumers[consumer].State, x.Consumers[consumer].AwaySeconds = exchange.StateAway, seconds
}

func lose(x *exchange.Status, seconds float64, producers ...int) {
	for _, i := range producers {
		x.Producers[i].State, x.Producers[i].AwaySeconds = exchange.StateAway, seconds
	}
}

func TestDiagnosis(t *testing.T) {
	const (
		fine  = "nothing is holding producers back."
		bytes = " (2.0 MiB unconfirmed, 1.0 MiB backlog, 0 B credit)."
	)
	for _, tt := range []struct {
		name         string
		change       func(x *exchange.Status)
		cause        Cause
		want         string
		blamed, held []int
	}{
		{name: "at rest", change: func(*exchange.Status) {}, cause: CauseNone, want: fine},
		{
			name: "blocked at full speed", cause: CauseNone, want: fine,
			change: func(x *exchange.Status) { block(x, 20, 0, 1); lag(x, 0.06, 0, 1, 2, 3) },
		},
		{
			name: "one consumer is briefly behind", cause: CauseNone, want: fine,
			change: func(x *exchange.Status) { block(x, 20, 0, 1); lag(x, 0.01, 2) },
		},
		{
			name: "a consumer confirms seldom and nobody waits", cause: CauseNone, want: fine,
			change: func(x *exchange.Status) { stall(x, 5, 2) },
		},
		{
			name: "one slow consumer", cause: CauseConsumerSlow, blamed: []int{2}, held: []int{0, 1},
			change: func(x *exchange.Status) { block(x, 20, 0, 1); lag(x, 0.06, 2) },
			want:   "consumer 2 has fallen 60ms behind, holding back producers 0 and 1 for 20s" + bytes,
		},
		{
			name: "all consumers slow", cause: CauseConsumerSlow, blamed: []int{0, 1, 2, 3}, held: []int{1},
			change: func(x *exchange.Status) { block(x, 3.14, 1); lag(x, 0.4, 0, 1, 2, 3) },
			want:   "all 4 consumers have fallen 400ms behind, holding back producer 1 for 3.1s (8.0 MiB unconfirmed, 4.0 MiB backlog, 0 B credit).",
		},
		{
			name: "frozen consumer", cause: CauseConsumerStalled, blamed: []int{1}, held: []int{0},
			change: func(x *exchange.Status) {
				block(x, 11, 0)
				stall(x, 12, 1)
				x.Consumers[1].Label, x.Producers[0].Label = "worker\x1b[2J", "reader"
			},
			want: `consumer 1 ("worker\x1b[2J") has confirmed nothing for 12s, holding back producer 0 ("reader") for 11s` + bytes,
		},
		{
			name: "frozen for long while nobody waits", cause: CauseConsumerStalled, blamed: []int{1},
			change: func(x *exchange.Status) { stall(x, 90, 1) },
			want:   "consumer 1 has confirmed nothing for 1m30s, though no producer is waiting yet" + bytes,
		},
		{
			name: "only wired producers are held", cause: CauseConsumerStalled, blamed: []int{3}, held: []int{1},
			change: func(x *exchange.Status) {
				x.Partitioner, x.Producers[0].LastConsumer, x.Producers[1].FirstConsumer = "rescale", 1, 2
				block(x, 2, 0, 1)
				stall(x, 2, 3)
			},
			want: "consumer 3 has confirmed nothing for 2s, holding back producer 1 for 2s" + bytes,
		},
		{
			name: "consumer never came", cause: CauseConsumerMissing, blamed: []int{3}, held: []int{0, 1},
			change: func(x *exchange.Status) {
				block(x, 29, 0, 1)
				stall(x, 29, 3)
				x.Consumers[3].State, x.Consumers[3].AwaySeconds = exchange.StateMissing, 30
			},
			want: "consumer 3 has not connected in 30s, holding back producers 0 and 1 for 29s" + bytes,
		},
		{
			name: "consumer left", cause: CauseConsumerMissing, blamed: []int{0},
			change: func(x *exchange.Status) { leave(x, 4, 0) },
			want:   "consumer 0 has been disconnected for 4s.",
		},
		{
			name: "producer left", cause: CauseProducerAway,
			change: func(x *exchange.Status) { lose(x, 7, 1) },
			want:   "producer 1 has been disconnected for 7s; when the grace period ends, the exchange fails.",
		},
		{
			name: "a producer late for a barrier, not the consumer that waits for it", cause: CauseBarrier, held: []int{0},
			change: func(x *exchange.Status) {
				block(x, 5, 0)
				stall(x, 5, 2)
				x.Producers[0].Barrier, x.Consumers[2].BacklogBytes = 7, 0
			},
			want: "producer 0 has waited 5s behind barrier 7, which producer 1 has not sent.",
		},
		{
			name: "a late producer, and a consumer that does not take its records", cause: CauseConsumerStalled, blamed: []int{2}, held: []int{0},
			change: func(x *exchange.Status) { block(x, 5, 0); stall(x, 5, 2); x.Producers[0].Barrier = 7 },
			want: "consumer 2 has confirmed nothing for 5s, holding back producer 0 for 5s" + bytes +
				" Producer 0 has waited 5s behind barrier 7, which producer 1 has not sent.",
		},
		{
			name: "the consumer that keeps a producer from its barrier", cause: CauseConsumerStalled, blamed: []int{2}, held: []int{0, 1},
			change: func(x *exchange.Status) { block(x, 5, 0, 1); stall(x, 5, 2); x.Producers[0].Barrier = 7 },
			want:   "consumer 2 has confirmed nothing for 5s, holding back producers 0 and 1 for 5s" + bytes,
		},
		{
			name: "barrier across daemons", cause: CauseBarrier, held: []int{0, 1},
			change: func(x *exchange.Status) { x.Producers[0].Barrier, x.Producers[1].Barrier, x.Absent = 7, 7, []int{2} },
			want:   "producers 0 and 1 are waiting behind barrier 7, which consumers have not confirmed, or producer 2 (not seen at this daemon) has not sent.",
		},
		{
			name: "one sidecar of many", cause: CauseNone,
			change: func(x *exchange.Status) { x.Absent = []int{2, 3, 4, 5, 6, 7} },
			want:   fine + " Not seen at this daemon: producers 2, 3, 4, 5 and 2 more.",
		},
		{
			name: "only an absent producer is left", cause: CauseProducerAbsent,
			change: func(x *exchange.Status) {
				x.Producers[0].State, x.Producers[1].State, x.Absent = exchange.StateFinished, exchange.StateEnded, []int{2}
			},
			want: "consumers are waiting for producer 2, which has not started or uses another daemon.",
		},
		{
			name: "not declared", cause: CauseProducerAbsent,
			change: func(x *exchange.Status) { x.State, x.Producers = exchange.StateWaiting, nil },
			want:   "no producer has come to this daemon in the 30s that consumers have waited: start one, or check the exchange's name and run id.",
		},
		{
			name: "failed", cause: CauseFailed,
			change: func(x *exchange.Status) {
				*x = exchange.Status{Name: "x", State: exchange.StateFailed, Error: "disk\nfull", EndedSeconds: 12}
			},
			want: `the run failed 12s ago: disk\nfull.`,
		},
		{
			name: "refused", cause: CauseFailed,
			change: func(x *exchange.Status) {
				*x = exchange.Status{Name: "x", State: exchange.StateRefused, Error: "it needs 74 MiB.", EndedSeconds: 3}
			},
			want: "the job was refused 3s ago: it needs 74 MiB.",
		},
		{
			name: "far behind at a rate that blocks nobody", cause: CauseConsumerSlow, blamed: []int{2},
			change: func(x *exchange.Status) { lag(x, 82, 2); x.Consumers[2].StalledSeconds = 0.4 },
			want:   "consumer 2 has fallen 1m22s behind, though no producer is waiting yet" + bytes,
		},
		{
			name: "far behind, and confirming in large steps", cause: CauseConsumerStalled, blamed: []int{2},
			change: func(x *exchange.Status) { lag(x, 82, 2); x.Consumers[2].StalledSeconds = 11 },
			want:   "consumer 2 has confirmed nothing for 11s and is 1m22s behind, though no producer is waiting yet" + bytes,
		},
		{
			name: "one missing and one stalled", cause: CauseConsumerMissing, blamed: []int{1, 3}, held: []int{0},
			change: func(x *exchange.Status) { block(x, 9, 0); stall(x, 12, 1); stall(x, 30, 3); leave(x, 30, 3) },
			want: "consumer 3 has been disconnected for 30s, holding back producer 0 for 9s" + bytes +
				" Consumer 1 has confirmed nothing for 12s, holding back producer 0 for 9s" + bytes,
		},
		{
			name: "a missing consumer that holds nothing comes after the stalled one", cause: CauseConsumerStalled, blamed: []int{1, 3}, held: []int{0},
			change: func(x *exchange.Status) { block(x, 9, 0); stall(x, 12, 1); leave(x, 30, 3) },
			want:   "consumer 1 has confirmed nothing for 12s, holding back producer 0 for 9s" + bytes + " Consumer 3 has been disconnected for 30s.",
		},
		{
			name: "a lost producer and a stalled consumer", cause: CauseConsumerStalled, blamed: []int{1}, held: []int{0},
			change: func(x *exchange.Status) { block(x, 9, 0); stall(x, 12, 1); lose(x, 7, 1) },
			want: "consumer 1 has confirmed nothing for 12s, holding back producer 0 for 9s" + bytes +
				" Producer 1 has been disconnected for 7s; when the grace period ends, the exchange fails.",
		},
		{
			name: "a dead producer, not the consumers that hold nothing", cause: CauseProducerAway,
			change: func(x *exchange.Status) { lose(x, 7, 0, 1); leave(x, 5, 3) },
			want: "producers 0 and 1 have been disconnected for 7s; when the grace period ends, the exchange fails. Consumer 3 has been disconnected for 5s." +
				" If nobody is coming back, end the run with: shuffled cancel --addr ADDR --exchange=x",
		},
		{
			name: "a hot key that routes nothing", cause: CauseNone, want: fine,
			change: func(x *exchange.Status) {
				x.Partitioner, x.HotKeys = "rebalance", []exchange.HotKey{{Key: "whale", Share: 0.4, Consumer: exchange.NoConsumer}}
			},
		},
		{
			name: "hot key", cause: CauseSkew,
			change: func(x *exchange.Status) {
				x.Consumers[2].Records, x.HotKeys = 36667, []exchange.HotKey{{Key: "whale", Share: 0.4, Consumer: 2}}
			},
			want: fine + ` Consumer 2 gets 55% of the records, 2.2 times an even share. Key "whale" is 40% of recent records, and goes to consumer 2.`,
		},
		{
			name: "uneven by chance", cause: CauseNone, want: fine,
			change: func(x *exchange.Status) {
				for i, n := range []uint64{9, 2, 4, 1} {
					x.Consumers[i].Records = n
				}
			},
		},
		{
			name: "uneven by design", cause: CauseNone, want: fine,
			change: func(x *exchange.Status) { x.Partitioner, x.Consumers[0].Records = "global", 1e9 },
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			x := flowing(2, 4)
			tt.change(&x)
			got := reportOf(x).Exchanges[0]
			if want := `In "x", ` + tt.want; got.Cause != tt.cause || got.Diagnosis != want {
				t.Errorf("got  %s: %s\nwant %s: %s", got.Cause, got.Diagnosis, tt.cause, want)
			}
			var blamed, held []int
			for _, c := range where(got.Consumers, func(c *Consumer) bool { return c.Blamed }) {
				blamed = append(blamed, c.Index)
			}
			for _, p := range where(got.Producers, func(p *Producer) bool { return p.Held }) {
				held = append(held, p.Index)
			}
			if !slices.Equal(blamed, tt.blamed) || !slices.Equal(held, tt.held) {
				t.Errorf("blamed %v and held %v, want %v and %v", blamed, held, tt.blamed, tt.held)
			}
		})
	}
}

func TestNoFaultHidesAnother(t *testing.T) {
	faults := []struct {
		cause     Cause
		condition Condition // of the consumer with the fault's own index
		inject    func(x *exchange.Status)
	}{
		{CauseConsumerStalled, ConditionStalled, func(x *exchange.Status) { stall(x, 20, 0) }},
		{CauseConsumerSlow, ConditionSlow, func(x *exchange.Status) { lag(x, 82, 1) }},
		{CauseConsumerMissing, ConditionAway, func(x *exchange.Status) { leave(x, 5, 2) }},
		{CauseConsumerMissing, ConditionMissing, func(x *exchange.Status) { x.Consumers[3].State = exchange.StateMissing }},
		{CauseProducerAway, ConditionOK, func(x *exchange.Status) { lose(x, 7, 1) }},
		{CauseBarrier, ConditionOK, func(x *exchange.Status) { x.Producers[2].Barrier = 3 }},
		{CauseSkew, ConditionOK, func(x *exchange.Status) { x.Consumers[6].Records *= 5 }},
	}
	for _, blockedSeconds := range []float64{0, 9} {
		for chosen := range 1 << len(faults) {
			x := flowing(3, len(faults))
			block(&x, blockedSeconds, 0)
			var want, named []Cause
			for i, f := range faults {
				if chosen>>i&1 == 1 {
					f.inject(&x)
					want = append(want, f.cause)
				}
			}
			got := reportOf(x).Exchanges[0]
			for _, p := range got.Problems {
				named = append(named, p.Cause)
			}
			if !slices.Equal(slices.Sorted(slices.Values(named)), slices.Sorted(slices.Values(want))) {
				t.Errorf("want %v in: %s", want, got.Diagnosis)
			}
			for i, f := range faults {
				if chosen>>i&1 == 0 {
					f.condition = ConditionOK
				}
				if c := got.Consumers[i].Condition; c != f.condition {
					t.Errorf("with %v, consumer %d is %s, want %s", want, i, c, f.condition)
				}
			}
			if blockedSeconds > 0 && strings.Contains(got.Diagnosis, "no producer is waiting") {
				t.Errorf("a producer is blocked, but: %s", got.Diagnosis)
			}
		}
	}
}

func TestAnAbandonedRunComesWithTheCommandThatEndsIt(t *testing.T) {
	x := flowing(1, 1)
	x.Name, x.Run = "Ann's $job", "7"
	lose(&x, 7, 0)
	s := snapshotOf(x)
	s.Listen = []string{"127.0.0.1:9000"}
	const want = ` shuffled cancel --addr 127.0.0.1:9000 --exchange='Ann'\''s $job' --run=7`
	if got := newReport(s, "").Exchanges[0]; !got.Abandoned || !strings.HasSuffix(got.Diagnosis, want) {
		t.Errorf("got %s", got.Diagnosis)
	}
}

func TestARunIsAbandonedOnlyWhenNoProducerWaitsForIt(t *testing.T) {
	for _, tt := range []struct {
		producer, consumer string
		declared           int
		want               bool
	}{
		{exchange.StateAway, exchange.StateConnected, 2, true},
		{exchange.StateFinished, exchange.StateAway, 2, true},
		{exchange.StateLeft, exchange.StateMissing, 0, true},
		{exchange.StateAway, exchange.StateConnected, 0, false},
		{exchange.StateConnected, exchange.StateAway, 2, false},
		{exchange.StateEnded, exchange.StateMissing, 2, false},
		{exchange.StateFinished, exchange.StateConnected, 2, false},
		{exchange.StateFinished, exchange.StateFinished, 1, false},
	} {
		x := flowing(1, 1)
		x.Producers[0].State, x.Consumers[0].State, x.DeclaredProducers = tt.producer, tt.consumer, tt.declared
		if got := reportOf(x).Exchanges[0]; got.Abandoned != tt.want {
			t.Errorf("%+v: got %s", tt, got.Diagnosis)
		}
	}
}

func TestConsumersThatWaitUnderAnotherRunIDAreTold(t *testing.T) {
	sending, waiting := flowing(1, 1), flowing(0, 1)
	sending.Run, waiting.Run, waiting.State = "monday", "sunday", exchange.StateWaiting
	const want = `Producers are sending to this name under the run id "monday".`
	if got := reportOf(sending, waiting).Diagnosis; !strings.HasPrefix(got, `In "x" (run "sunday"), no producer`) || !strings.HasSuffix(got, want) {
		t.Errorf("got %s", got)
	}
}

func TestConsumersOfARefusedJobAreNotToldToStartAProducer(t *testing.T) {
	waiting := flowing(0, 1)
	waiting.State = exchange.StateWaiting
	for refusedRun, want := range map[string]string{"": "the rest of the job has been refused", "other": "start one"} {
		refused := exchange.Status{Name: "x", Run: refusedRun, State: exchange.StateRefused, Error: "it needs 74 MiB.", EndedSeconds: 1}
		if got := reportOf(refused, waiting).Exchanges[1].Diagnosis; !strings.Contains(got, want) {
			t.Errorf("with run %q refused, got %s", refusedRun, got)
		}
	}
}
