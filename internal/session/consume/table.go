package consume

import (
	"fmt"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
)

// row is what the consumer's table holds for one incarnation of a producer.
type row struct {
	seen      frame.Position // handed to the application, or being handed
	confirmed frame.Position
	suspect   uint64 // batches before this may have been seen by a predecessor

	source     *Source // nil if it is known only from a predecessor's report
	label      string
	grace      time.Duration
	orphanedAt time.Time // since when no connected daemon has called it local

	ahead, unreported bool // it is on those lists
	reportedLost      bool
}

func (p *row) running() bool { return p != nil && !p.seen.Ended }

func (p *row) String() string {
	if p.source == nil {
		return "one that has finished"
	}
	return fmt.Sprintf("%q at the daemon %s", p.label, p.source.Addr)
}

// meet takes in what a daemon says about a producer.
func (c *Consumer) meet(now time.Time, s *Source, info frame.Producer) error {
	p, known := c.rows[info.Position.Incarnation]
	if info.Gone {
		if known && len(c.inputs) == 0 {
			c.reportLost(p)
			c.forget(p)
		}
		return nil
	}
	if !known {
		var err error
		if p, err = c.addRow(now, s, info); err != nil {
			return err
		}
	}
	wasEnded := p.seen.Ended
	p.seen.Merge(info.Position)
	if (p.confirmed.Merge(info.Position) || !known) && p.confirmed.Ended {
		c.spread(p, s)
	}
	c.barriers.adopt(info.Position.Resolved)
	if info.Local {
		p.source, p.label, p.grace, p.orphanedAt, p.reportedLost = s, info.Label, info.Grace, time.Time{}, false
		p.suspect = max(p.suspect, info.Inherited)
		p.confirmed.Resolved = max(p.confirmed.Resolved, c.barriers.confirmed)
		if info.Position.Merge(p.confirmed) { // the daemon is behind
			s.report(p)
			s.Wake()
		}
	}
	if !known {
		return c.assignInput(p)
	}
	c.merge(p, wasEnded)
	return nil
}

// addRow is for a producer that the consumer has not met. Whatever has been confirmed of it
// already, or sent to this index, went to a predecessor.
func (c *Consumer) addRow(now time.Time, s *Source, info frame.Producer) (*row, error) {
	at := info.Position
	p := &row{seen: at, confirmed: at, suspect: info.Replayed, label: info.Label}
	inherits := at.Next > 0 || at.Skip > 0 || at.Ended || info.Inherited > 0
	if inherits && c.greeting.Fresh {
		return nil, frame.Errorf(frame.CodeConflict, "a fresh start (--fresh) on %s was refused, because an earlier consumer has read from producer %d: use a new run id (--run), or end the other run with shuffled cancel", c.title(), at.Index)
	}
	for _, o := range c.sources {
		c.checkNotOver(now, o, p)
	}
	c.rows[at.Incarnation], c.known = p, append(c.known, p)
	if inherits || s.replaced && at.Started < c.greeting.Position.Started {
		c.tell(EventInherited, p)
	}
	if info.Replayed > 0 && at.Next > 0 && !s.replaced {
		c.doubt(now) // the run has a past that neither it nor the daemon remembers
	}
	return p, nil
}

func (c *Consumer) doubt(now time.Time) {
	if c.doubtSince.IsZero() {
		c.doubtSince = now
	}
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
func (c *Consumer) input(p *row) int {
	if i := p.seen.Index - c.firstInput; i >= 0 && i < len(c.inputs) {
		return i
	}
	return -1
}

// assignInput gives a newly met producer its index. If it has been superseded, its records
// are still delivered, but its events no longer count.
func (c *Consumer) assignInput(p *row) error {
	i := c.input(p)
	if i < 0 {
		return nil
	}
	old := c.inputs[i]
	if old != nil && rules.Supersedes(old.seen, p.seen) {
		return nil
	}
	if old != nil && !rules.Supersedes(p.seen, old.seen) {
		return rules.Rivals(c.greeting.Exchange, p.seen.Index, old.String(), p.String())
	}
	if p.seen.Replace && (old != nil || p.seen.Next == 0) {
		c.tell(EventProducerReplaced, p)
	}
	c.inputs[i] = p
	c.merge(p, old != nil && old.seen.Ended)
	return nil
}

// reportLost tells the application that a producer of an open exchange left without its End.
func (c *Consumer) reportLost(p *row) {
	if p.running() && !p.reportedLost {
		p.reportedLost = true
		c.tell(EventProducerLost, p)
	}
}

func (c *Consumer) forget(p *row) {
	delete(c.rows, p.seen.Incarnation)
	c.known = slices.DeleteFunc(c.known, func(q *row) bool { return q == p })
}

// expireRows gives up on producers whose daemon was lost with them.
func (c *Consumer) expireRows(now time.Time) error {
	for i := len(c.known) - 1; i >= 0; i-- {
		p := c.known[i]
		if p.orphanedAt.IsZero() || now.Sub(p.orphanedAt) <= p.grace {
			continue
		}
		s := p.source
		if !c.open() {
			if p.running() && slices.Contains(c.inputs, p) {
				return frame.Errorf(frame.CodeProducerLost, "producer %d (%q) of %s has not been heard of for %v, since the link to %s was lost",
					p.seen.Index, p.label, c.title(), p.grace, s.Describe())
			}
			continue
		}
		// The row is what stops repeats, so it stays while its daemon may yet send some, and
		// well past the time at which the producer gives up.
		c.reportLost(p)
		if now.Sub(p.orphanedAt) > 2*p.grace && (s.Retired() || s.Up() && now.Sub(s.UpAt()) > 2*p.grace) {
			c.forget(p)
		}
	}
	return nil
}
