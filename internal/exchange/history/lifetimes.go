package history

import (
	"slices"
	"time"
)

// maxSpans bounds a Lifetimes. Forgetting a span can only make two clients look unrelated.
const maxSpans = 64

// Lifetimes is when a run's clients are proven to have been alive. Clients whose lifetimes
// overlap, directly or through others, belong to one run. After a gap in which nobody was
// alive, the next client may as well belong to a rerun. The zero value is ready.
type Lifetimes struct{ spans []span } // in order, with a gap after each

type span struct{ from, to time.Time }

// Add records that a client was alive from one time to another.
func (l *Lifetimes) Add(from, to time.Time) {
	if to.Before(from) {
		return
	}
	i := 0
	for i < len(l.spans) && l.spans[i].to.Before(from) {
		i++
	}
	end := i
	for ; end < len(l.spans) && !l.spans[end].from.After(to); end++ {
		if s := l.spans[end]; s.from.Before(from) {
			from = s.from
		}
		if s := l.spans[end]; s.to.After(to) {
			to = s.to
		}
	}
	if l.spans = slices.Replace(l.spans, i, end, span{from, to}); len(l.spans) > maxSpans {
		l.spans = slices.Delete(l.spans, 0, 1)
	}
}

// Around returns the unbroken time around t in which some client was alive.
func (l *Lifetimes) Around(t time.Time) (from, to time.Time) {
	for _, s := range l.spans {
		if !t.Before(s.from) && !t.After(s.to) {
			return s.from, s.to
		}
	}
	return t, t
}

// Gap reports whether a gap lies between a client that started at earlier and one that
// started at later. It is false if they started in the other order.
func (l *Lifetimes) Gap(earlier, later time.Time) bool {
	from, _ := l.Around(later)
	return earlier.Before(from)
}
