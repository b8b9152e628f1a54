package consume

import (
	"fmt"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
)

// row is what a channel's table holds for one incarnation of a producer.
type row struct {
	seen      frame.Position // handed to the application, or being handed
	confirmed frame.Position
	suspect   uint64 // batches before this may have been seen by a predecessor

	channel    *channel
	source     *Source // nil if it is known only from a predecessor's report
	label      string
	grace      time.Duration
	orphanedAt time.Time // since when no connected daemon has called it local

	ahead, unreported bool // it is on those lists
	reportedLost      bool
	expected          bool  // it lies dormant, and is known to be of this run
	tokenWatermark    int64 // of the token that it lies dormant from
}

func (p *row) running() bool { return p != nil && !p.seen.Ended }

// mayRepeat reports whether p's daemon may hold, as unconfirmed, a record that has been handed out.
func (p *row) mayRepeat() bool { return p.suspect > p.confirmed.Next || !p.orphanedAt.IsZero() }

func (p *row) String() string {
	if p.source == nil {
		return "one that has finished"
	}
	return fmt.Sprintf("%q at the daemon %s", p.label, p.source.Addr)
}

// meet takes in what a daemon says about a producer.
func (ch *channel) meet(now time.Time, s *Source, g grant, info frame.Producer) error {
	p, known := ch.rows[info.Position.Incarnation]
	if info.Gone {
		if known && len(ch.inputs) == 0 {
			ch.reportLost(p)
			ch.forget(p)
		}
		ch.wake(info.Position.Incarnation)
		return nil
	}
	if !known {
		var err error
		if p, err = ch.addRow(now, g, info); err != nil {
			return err
		}
	}
	wasEnded := p.seen.Ended
	p.seen.Merge(info.Position)
	if (p.confirmed.Merge(info.Position) || !known) && p.confirmed.Ended {
		ch.c.spread(p, s)
	}
	ch.adoptBarrier(info.Position.Resolved)
	if info.Local {
		p.source, p.label, p.grace, p.orphanedAt, p.reportedLost = s, info.Label, info.Grace, time.Time{}, false
		p.suspect = max(p.suspect, info.Inherited)
		p.confirmed.Resolved = max(p.confirmed.Resolved, ch.barriers.confirmed)
		if info.Position.Merge(p.confirmed) { // the daemon is behind
			s.report(p)
			s.Wake()
		}
	}
	if !known {
		return ch.assignInput(p)
	}
	ch.merge(p, wasEnded)
	return nil
}

// addRow is for a producer that the consumer has not met. Whatever has been confirmed of it
// already, or sent to this index, went to a predecessor.
func (ch *channel) addRow(now time.Time, g grant, info frame.Producer) (*row, error) {
	at := info.Position
	if p := ch.wake(at.Incarnation); p != nil {
		p.label, p.suspect = info.Label, max(p.suspect, info.Replayed)
		ch.insert(now, p)
		ch.adoptEvents(p.tokenWatermark, p.seen.Resolved)
		return p, nil
	}
	p := &row{seen: at, confirmed: at, channel: ch, suspect: info.Replayed, label: info.Label}
	inherits := at.Next > 0 || at.Skip > 0 || at.Ended || info.Inherited > 0
	if inherits && ch.c.greeting.Fresh {
		return nil, frame.Errorf(frame.CodeConflict, "a fresh start (--fresh) on %s was refused, because an earlier consumer has read from producer %d: use a new run id (--run), or end the other run with shuffled cancel", ch.c.title(), at.Index)
	}
	ch.insert(now, p)
	if inherits || g.suspect && at.Started < ch.c.greeting.Position.Started {
		ch.tell(EventInherited, p)
	}
	if info.Replayed > 0 && at.Next > 0 && !g.replaced {
		ch.doubt(now) // the run has a past that neither it nor the daemon remembers
	}
	return p, nil
}

func (ch *channel) insert(now time.Time, p *row) {
	ch.c.checkHistories(now, p.seen.Incarnation)
	ch.rows[p.seen.Incarnation] = p
	ch.setKnown(append(ch.known, p))
}

// spread tells every daemon but one, which may be nil, of a producer's End. Any of them may
// outlive the producer's own, and that one may have missed what a predecessor told another.
// Once the End is done, neither they nor a replacement wait for the producer to come and ask.
func (c *Consumer) spread(p *row, except *Source) {
	for _, s := range c.sources {
		if s != except && !c.open() {
			s.report(p)
			s.Wake()
		}
	}
}

// input returns p's place among the inputs, or -1.
func (ch *channel) input(p *row) int {
	if i := p.seen.Index - ch.firstInput; i >= 0 && i < len(ch.inputs) {
		return i
	}
	return -1
}

// assignInput gives a newly met producer its index. If it has been superseded, its records
// are still delivered, but its events no longer count.
func (ch *channel) assignInput(p *row) error {
	i := ch.input(p)
	if i < 0 {
		return nil
	}
	old := ch.inputs[i]
	if old != nil && rules.Supersedes(old.seen, p.seen) {
		return nil
	}
	if old != nil && !rules.Supersedes(p.seen, old.seen) {
		return rules.Rivals(ch.c.greeting.Exchange, p.seen.Index, old.String(), p.String())
	}
	if p.seen.Replace && (old != nil || p.seen.Next == 0) {
		ch.tell(EventProducerReplaced, p)
	}
	ch.inputs[i] = p
	ch.merge(p, old != nil && old.seen.Ended)
	return nil
}

// reportLost tells the application that a producer of an open exchange left without its End.
func (ch *channel) reportLost(p *row) {
	if p.running() && !p.reportedLost {
		p.reportedLost = true
		ch.tell(EventProducerLost, p)
	}
}

func (ch *channel) forget(p *row) {
	delete(ch.rows, p.seen.Incarnation)
	ch.setKnown(slices.DeleteFunc(ch.known, func(q *row) bool { return q == p }))
}

// expireRows gives up on producers whose daemon was lost with them.
func (ch *channel) expireRows(now time.Time) error {
	for i := len(ch.known) - 1; i >= 0; i-- {
		p := ch.known[i]
		if p.orphanedAt.IsZero() || now.Sub(p.orphanedAt) <= p.grace {
			continue
		}
		s := p.source
		if !ch.c.open() {
			if p.running() && slices.Contains(ch.inputs, p) {
				return frame.Errorf(frame.CodeProducerLost, "producer %d (%q) of %s has not been heard of for %v, since the link to %s was lost",
					p.seen.Index, p.label, ch.c.title(), p.grace, s.Describe())
			}
			continue
		}
		// The row is what stops repeats, so it stays while its daemon may yet send some, and
		// well past the time at which the producer gives up.
		ch.reportLost(p)
		if now.Sub(p.orphanedAt) > 2*p.grace && (s.Retired() || s.Up() && now.Sub(s.UpAt()) > 2*p.grace) {
			ch.forget(p)
		}
	}
	return nil
}
