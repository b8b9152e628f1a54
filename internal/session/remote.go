package session

import (
	"fmt"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
)

// remote is one row of a consumer's producer table.
type remote struct {
	seen      frame.Position // handed to the application, or being handed
	confirmed frame.Position
	suspect   uint64 // batches before this may have been seen by a predecessor

	source     *Source // nil if it is known only from a predecessor's table
	label      string
	grace      time.Duration
	orphanedAt time.Time // since when no connected daemon has vouched for it

	touched, unreported, mourned bool
}

func (p *remote) running() bool { return p != nil && !p.seen.Ended }

func (p *remote) String() string {
	if p.source == nil {
		return "one that has finished"
	}
	return fmt.Sprintf("%q at the daemon %s", p.label, p.source.Addr)
}

// meet takes in what a daemon says about a producer.
func (c *Consumer) meet(now time.Time, s *Source, info frame.Producer) error {
	p, known := c.remotes[info.Position.Incarnation]
	if info.Gone {
		if known && len(c.inputs) == 0 {
			c.mourn(p)
			c.forget(p)
		}
		return nil
	}
	if !known {
		p = &remote{seen: info.Position, confirmed: info.Position, suspect: info.Replayed}
		c.remotes[p.seen.Incarnation], c.known = p, append(c.known, p)
		if info.Replayed > 0 && info.Position.Next > 0 && !s.replaced {
			c.doubt(now) // the exchange has a past that neither it nor the daemon remembers
		}
	}
	wasEnded := p.seen.Ended
	p.seen.Merge(info.Position)
	p.confirmed.Merge(info.Position)
	c.barriers.adopt(info.Position.Resolved)
	if info.Local {
		p.source, p.label, p.grace, p.orphanedAt, p.mourned = s, info.Label, info.Grace, time.Time{}, false
		p.suspect = max(p.suspect, info.Inherited)
		p.confirmed.Resolved = max(p.confirmed.Resolved, c.barriers.confirmed)
		if info.Position.Merge(p.confirmed) { // the daemon is behind
			s.report(p)
			s.wake()
		}
	}
	if !known {
		return c.seat(p)
	}
	c.merge(p, wasEnded)
	return nil
}

func (c *Consumer) doubt(now time.Time) {
	if c.doubtSince.IsZero() {
		c.doubtSince = now
	}
}

// input returns p's place among the inputs, or -1.
func (c *Consumer) input(p *remote) int {
	if i := p.seen.Index - c.firstInput; i >= 0 && i < len(c.inputs) {
		return i
	}
	return -1
}

// seat gives a newly met producer its index. If it has been superseded, its records
// are still delivered, but its events no longer count.
func (c *Consumer) seat(p *remote) error {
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
		c.events.Push(Event{Kind: EventProducerReplaced, Producer: p.seen.Index, Label: p.label})
	}
	c.inputs[i] = p
	c.merge(p, old != nil && old.seen.Ended)
	return nil
}

// mourn tells the application that a producer of an open exchange left without its End.
func (c *Consumer) mourn(p *remote) {
	if p.running() && !p.mourned {
		p.mourned = true
		c.events.Push(Event{Kind: EventProducerLost, Producer: p.seen.Index, Label: p.label})
		c.notify()
	}
}

func (c *Consumer) forget(p *remote) {
	delete(c.remotes, p.seen.Incarnation)
	c.known = slices.DeleteFunc(c.known, func(q *remote) bool { return q == p })
}

// expireRemotes gives up on producers whose daemon was lost with them.
func (c *Consumer) expireRemotes(now time.Time) error {
	for i := len(c.known) - 1; i >= 0; i-- {
		p := c.known[i]
		if p.orphanedAt.IsZero() || now.Sub(p.orphanedAt) <= p.grace {
			continue
		}
		s := p.source
		if c.declaration.Producers > 0 {
			if p.running() && slices.Contains(c.inputs, p) {
				return frame.Errorf(frame.CodeProducerLost, "producer %d (%q) of exchange %q has not been heard of for %v, since the link to %s was lost",
					p.seen.Index, p.label, c.greeting.Exchange, p.grace, s.describe())
			}
			continue
		}
		// The row is what stops repeats, so it stays while its daemon may yet send some, and
		// well past the time at which the producer gives up.
		c.mourn(p)
		if now.Sub(p.orphanedAt) > 2*p.grace && (s.retired || s.phase == phaseUp && now.Sub(s.upAt) > 2*p.grace) {
			c.forget(p)
		}
	}
	return nil
}
