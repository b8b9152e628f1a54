package progress

import (
	"maps"
	"slices"

	"github.com/shuffled-dev/shuffled/frame"
)

// Ends is which producers' Ends one channel's consumer has confirmed. The zero value
// expects none, and is never complete.
//
// It also keeps reports: the last positions of producers that used other daemons. They
// are for whoever may replace the consumer after those daemons have gone.
type Ends struct {
	first, end int
	confirmed  frame.Set
	n          int
	reports    map[int]frame.Position // by producer index
}

// Expect says that the channel's input is the producers from first up to end.
func (e *Ends) Expect(first, end int) {
	e.first, e.end = first, end
	for index := range e.reports {
		e.Set(index, true)
	}
}

// Set records whether the End of the producer on that index is confirmed.
func (e *Ends) Set(index int, confirmed bool) {
	switch {
	case index < e.first || index >= e.end || !e.confirmed.Put(index, confirmed):
	case confirmed:
		e.n++
	default:
		e.n--
	}
}

// Has reports whether the End of the producer on that index is confirmed.
func (e *Ends) Has(index int) bool { return e.confirmed.Has(index) }

// Complete reports whether every expected End is confirmed.
func (e *Ends) Complete() bool { return e.n > 0 && e.n == e.end-e.first }

// Report returns the report for an index.
func (e *Ends) Report(index int) (frame.Position, bool) {
	p, ok := e.reports[index]
	return p, ok
}

// Reports returns all of them, in order of index.
func (e *Ends) Reports() (all []frame.Position) {
	for _, index := range slices.Sorted(maps.Keys(e.reports)) {
		all = append(all, e.reports[index])
	}
	return all
}

// ReportCount is their number.
func (e *Ends) ReportCount() int { return len(e.reports) }

// AddReport keeps a position that has ended, unless a later producer has its index.
func (e *Ends) AddReport(p frame.Position) {
	if e.reports == nil {
		e.reports = map[int]frame.Position{}
	}
	if old, ok := e.reports[p.Index]; !ok || p.Started >= old.Started {
		e.reports[p.Index] = p
	}
	e.Set(p.Index, true)
}

// RemoveReport forgets the report for an index.
func (e *Ends) RemoveReport(index int) { delete(e.reports, index) }

// Unacknowledged reports whether a reported producer may not know that its End is
// confirmed. It could yet come to this daemon to ask.
func (e *Ends) Unacknowledged() bool {
	for _, p := range e.reports {
		if !p.Done {
			return true
		}
	}
	return false
}
