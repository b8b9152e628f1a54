package admin

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/memseg"
)

// Bounds on a report. What is left out is what has the least to do with any trouble.
const (
	maxExchanges = 64
	maxProducers = 256  // of one exchange
	maxConsumers = 1024 // of one exchange
	maxRows      = 1536 // producers and consumers in all, after which each list gets minRows
	minRows      = 4
)

// Snapshot is a daemon's state, as it hands it over.
type Snapshot struct {
	Time        time.Time
	Draining    bool
	MemoryBytes int
	Connections int
	Pool        memseg.Stats
	Totals      exchange.Totals
	Exchanges   []exchange.Status
}

// Report is the body of /status. docs/operations.md describes its fields.
type Report struct {
	Time          time.Time       `json:"time"`
	Cause         Cause           `json:"cause"`
	Diagnosis     string          `json:"diagnosis"`
	Draining      bool            `json:"draining"`
	MemoryBytes   int             `json:"memory_bytes"`
	Connections   int             `json:"connections"`
	Pool          Pool            `json:"pool"`
	Totals        exchange.Totals `json:"totals"`
	ExchangeCount int             `json:"exchange_count"`
	Exchanges     []Exchange      `json:"exchanges"` // the worst first

	// For metrics, over all exchanges and not only those listed.
	causes             map[Cause]int
	heldProducers      int
	unconfirmedRecords uint64
	lagSeconds         float64
}

// Pool divides the memory for exchanges.
type Pool struct {
	TotalBytes    int `json:"total_bytes"`
	ReservedBytes int `json:"reserved_bytes"`
	LentBytes     int `json:"lent_bytes"`
	ChargedBytes  int `json:"charged_bytes"`
	FreeBytes     int `json:"free_bytes"`
	UsedBytes     int `json:"used_bytes"` // of reserved and lent
}

// Exchange is an exchange's status with its diagnosis.
type Exchange struct {
	exchange.Status
	Cause         Cause      `json:"cause"`
	Diagnosis     string     `json:"diagnosis"`
	Skew          float64    `json:"skew"` // the busiest consumer's records over the mean
	ProducerCount int        `json:"producer_count"`
	ConsumerCount int        `json:"consumer_count"`
	Producers     []Producer `json:"producers"`
	Consumers     []Consumer `json:"consumers"`
}

// Producer is a producer's status and its part in the diagnosis.
type Producer struct {
	exchange.ProducerStatus
	Held bool `json:"held"` // it is waiting because of the cause
}

// Consumer is a consumer's status and its part in the diagnosis.
type Consumer struct {
	exchange.ConsumerStatus
	Blamed bool `json:"blamed"` // it is the cause
}

// newReport diagnoses every exchange, and keeps no more of s than the bounds allow.
func newReport(s Snapshot) *Report {
	p := s.Pool
	r := &Report{
		Time: s.Time, Draining: s.Draining, MemoryBytes: s.MemoryBytes, Connections: s.Connections, Totals: s.Totals,
		Pool:          Pool{TotalBytes: p.Total, ReservedBytes: p.Reserved, LentBytes: p.Lent, ChargedBytes: p.Charged, FreeBytes: p.Free(), UsedBytes: p.InUse},
		ExchangeCount: len(s.Exchanges), Exchanges: []Exchange{}, causes: map[Cause]int{},
	}
	findings := make([]finding, len(s.Exchanges))
	for i := range findings {
		findings[i] = diagnose(&s.Exchanges[i])
		r.count(findings[i])
	}
	slices.SortFunc(findings, func(a, b finding) int {
		return cmp.Or(cmp.Compare(a.cause.rank(), b.cause.rank()), cmp.Compare(b.x.Bytes, a.x.Bytes), cmp.Compare(a.x.Name, b.x.Name))
	})
	rows := maxRows
	for _, f := range findings[:min(len(findings), maxExchanges)] {
		x := f.list(rows)
		rows -= len(x.Producers) + len(x.Consumers)
		r.Exchanges = append(r.Exchanges, x)
	}
	r.summarize()
	return r
}

func (r *Report) count(f finding) {
	r.causes[f.cause]++
	r.heldProducers += len(f.held)
	for _, c := range f.x.Consumers {
		r.unconfirmedRecords += c.Records - c.ConfirmedRecords
		r.lagSeconds = max(r.lagSeconds, c.LagSeconds)
	}
}

// summarize speaks for the daemon: its worst exchange, and what concerns them all.
func (r *Report) summarize() {
	r.Cause, r.Diagnosis = CauseNone, "No exchange is running."
	if len(r.Exchanges) > 0 {
		r.Cause, r.Diagnosis = r.Exchanges[0].Cause, r.Exchanges[0].Diagnosis
	}
	switch others := r.ExchangeCount - r.causes[CauseNone] - 1; {
	case others > 0:
		r.Diagnosis += fmt.Sprintf(" See also %s.", plural(others, "other exchange"))
	case r.Cause == CauseNone && r.ExchangeCount > 1:
		r.Diagnosis = fmt.Sprintf("Nothing is holding back any of the %d exchanges.", r.ExchangeCount)
	}
	if r.Pool.FreeBytes < r.Pool.TotalBytes/10 {
		r.Diagnosis += fmt.Sprintf(" Only %s of the pool's %s is free, so new exchanges may be refused: raise --memory.", size(r.Pool.FreeBytes), size(r.Pool.TotalBytes))
	}
	if r.Draining {
		r.Diagnosis += " The daemon is shutting down."
	}
}

// list returns the exchange with about that many rows at most.
func (f finding) list(rows int) Exchange {
	x := Exchange{Status: *f.x, Cause: f.cause, Diagnosis: f.sentence, Skew: f.skew, ProducerCount: len(f.x.Producers), ConsumerCount: len(f.x.Consumers)}
	x.Status.Producers, x.Status.Consumers, x.Absent, x.Error = nil, nil, nil, clip(x.Error)
	x.Producers, x.Consumers = make([]Producer, x.ProducerCount), make([]Consumer, x.ConsumerCount)
	for i, p := range f.x.Producers {
		x.Producers[i].ProducerStatus = p
	}
	for i, c := range f.x.Consumers {
		x.Consumers[i].ConsumerStatus = c
	}
	for _, i := range f.held {
		x.Producers[i].Held = true
	}
	for _, i := range f.blamed {
		x.Consumers[i].Blamed = true
	}
	producers := max(minRows, min(rows/4, maxProducers))
	x.trim(producers, max(minRows, min(rows-producers, maxConsumers)))
	return x
}

// trim keeps the producers and consumers that matter most, in the order of their indexes.
func (x *Exchange) trim(producers, consumers int) {
	x.Producers = keep(x.Producers, producers, func(p Producer) int { return p.Index }, func(a, b Producer) int {
		return cmp.Or(trueFirst(a.AwaySeconds > 0, b.AwaySeconds > 0), trueFirst(a.Held, b.Held), cmp.Compare(b.Records, a.Records))
	})
	x.Consumers = keep(x.Consumers, consumers, func(c Consumer) int { return c.Index }, func(a, b Consumer) int {
		return cmp.Or(trueFirst(a.Blamed, b.Blamed), cmp.Compare(b.Records, a.Records))
	})
}

func keep[T any](rows []T, n int, index func(T) int, importance func(a, b T) int) []T {
	if len(rows) > n {
		slices.SortStableFunc(rows, importance)
		rows = slices.Clone(rows[:n]) // or the rest could not be collected
	}
	slices.SortStableFunc(rows, func(a, b T) int { return cmp.Compare(index(a), index(b)) })
	return rows
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
