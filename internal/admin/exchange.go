package admin

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/shuffled-dev/shuffled/internal/exchange"
)

// Exchange is the status of one run of an exchange, with its diagnosis.
type Exchange struct {
	exchange.Status
	Cause     Cause     `json:"cause"` // of the first problem
	Diagnosis string    `json:"diagnosis"`
	Problems  []Problem `json:"problems"`
	Notes     []string  `json:"notes,omitempty"`     // the clauses of the diagnosis that are not problems
	Abandoned bool      `json:"abandoned,omitempty"` // its producers are gone
	Command   string    `json:"command,omitempty"`   // ends it, if it is abandoned
	Past      bool      `json:"past,omitempty"`      // it failed a while ago, or has been run again
	Skew      float64   `json:"skew"`                // the busiest consumer's records over the mean

	Declaration Declaration `json:"declaration,omitzero"` // in one daemon's report

	ProducerCount   int        `json:"producer_count"`
	ConsumerCount   int        `json:"consumer_count"`
	Producers       []Producer `json:"producers"`
	Consumers       []Consumer `json:"consumers"`
	AbsentProducers [][2]int   `json:"absent_producers"` // inclusive ranges of Absent

	// Only in a merged report.
	Daemons []string `json:"daemons,omitempty"`
	Partial bool     `json:"partial,omitempty"` // a daemon left out some of its rows

	// Over all rows, and not only those listed.
	load load

	justRefused     bool // a client of the run, for want of room
	failedElsewhere bool // so the producers that came to that daemon are not known
}

// Producer is a producer's status and its part in the diagnosis.
type Producer struct {
	exchange.ProducerStatus
	Condition Condition `json:"condition"`
	Held      bool      `json:"held"`             // it is waiting because of a problem
	Daemon    string    `json:"daemon,omitempty"` // in a merged report
}

// Consumer is a consumer's status and its part in the diagnosis.
type Consumer struct {
	exchange.ConsumerStatus
	Condition Condition `json:"condition"`
	Blamed    bool      `json:"blamed"` // it is the cause of a problem
	// MissingFrom holds the daemons that lack it while others have it, in a merged report.
	MissingFrom []string `json:"missing_from,omitempty"`
}

// load is how much is waiting.
type load struct {
	heldProducers      int
	unconfirmedRecords uint64
	lagSeconds         float64
}

func (l *load) add(o load) {
	*l = load{l.heldProducers + o.heldProducers, l.unconfirmedRecords + o.unconfirmedRecords, max(l.lagSeconds, o.lagSeconds)}
}

func newExchange(s exchange.Status) Exchange {
	x := Exchange{
		Status: s, Cause: CauseNone, Problems: []Problem{}, ProducerCount: len(s.Producers), ConsumerCount: len(s.Consumers),
		Producers: make([]Producer, len(s.Producers)), Consumers: make([]Consumer, len(s.Consumers)),
	}
	for i, p := range s.Producers {
		x.Producers[i].ProducerStatus = p
	}
	for i, c := range s.Consumers {
		x.Consumers[i].ConsumerStatus = c
	}
	x.Status.Producers, x.Status.Consumers, x.Error = nil, nil, clip(s.Error)
	return x
}

// complete diagnoses x, which must have all the rows that are known.
func (x *Exchange) complete(v viewpoint) {
	x.sortRows()
	x.diagnose(v)
	x.load.heldProducers = len(where(x.Producers, func(p *Producer) bool { return p.Held }))
	for _, c := range x.Consumers {
		x.load.add(load{unconfirmedRecords: c.Records - c.ConfirmedRecords, lagSeconds: c.LagSeconds})
	}
	x.AbsentProducers, x.Absent = ranges(x.Absent), nil
}

const maxAbsentRanges = 64

func ranges(indexes []int) [][2]int {
	all := [][2]int{}
	for _, i := range indexes {
		if last := len(all) - 1; last >= 0 && all[last][1] == i-1 {
			all[last][1] = i
		} else if len(all) < maxAbsentRanges {
			all = append(all, [2]int{i, i})
		}
	}
	return all
}

// ended reports whether x has failed or was refused.
func (x *Exchange) ended() bool {
	return x.State == exchange.StateFailed || x.State == exchange.StateRefused
}

func (x *Exchange) title() string {
	if x.Run == "" {
		return quote(x.Name)
	}
	return fmt.Sprintf("%s (run %s)", quote(x.Name), quote(x.Run))
}

// standing orders exchanges by their claim on an operator's attention.
type standing int

const (
	inTrouble standing = iota // and there is still work to save
	abandoned
	justFailed
	underWay
	past
)

func (x *Exchange) standing() standing {
	switch {
	case x.Past:
		return past
	case x.ended():
		return justFailed
	case x.Abandoned:
		return abandoned
	case x.Cause.rank() < CauseProducerAbsent.rank():
		return inTrouble
	}
	return underWay
}

// byUrgency compares lags by their power of ten only, or exchanges would trade places
// every second.
func byUrgency(a, b Exchange) int {
	behind := func(x *Exchange) float64 {
		if x.standing() != inTrouble {
			return 0
		}
		return math.Floor(math.Log10(max(0.1, x.load.lagSeconds)))
	}
	return cmp.Or(
		cmp.Compare(a.standing(), b.standing()), cmp.Compare(a.Cause.rank(), b.Cause.rank()),
		cmp.Compare(behind(&b), behind(&a)), cmp.Compare(a.EndedSeconds, b.EndedSeconds))
}

func byName(a, b Exchange) int {
	return cmp.Or(compareNaturally(a.Name, b.Name), compareNaturally(a.Run, b.Run))
}

func (x *Exchange) sortRows() {
	slices.SortStableFunc(x.Producers, func(a, b Producer) int { return cmp.Compare(a.Index, b.Index) })
	slices.SortStableFunc(x.Consumers, func(a, b Consumer) int { return cmp.Compare(a.Index, b.Index) })
}

// trim keeps the rows in the worst condition and then the busiest, in order of index.
func (x *Exchange) trim(producers, consumers int) {
	x.Producers = keep(x.Producers, producers, func(a, b Producer) int {
		return cmp.Or(cmp.Compare(a.Condition.rank(), b.Condition.rank()), cmp.Compare(b.Records, a.Records))
	})
	x.Consumers = keep(x.Consumers, consumers, func(a, b Consumer) int {
		return cmp.Or(cmp.Compare(a.Condition.rank(), b.Condition.rank()), cmp.Compare(b.Records, a.Records))
	})
	x.sortRows()
	x.trimGroup(min(consumers, maxMembers))
}

// keep returns a copy of the first n rows in that order, so that the rest can be collected.
func keep[T any](rows []T, n int, order func(a, b T) int) []T {
	if len(rows) > n {
		rows = slices.SortedStableFunc(slices.Values(rows), order)[:n]
	}
	return slices.Clone(rows)
}
