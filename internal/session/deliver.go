package session

import (
	"time"

	"github.com/shuffled-dev/shuffled/frame"
)

// Delivery is a run of records, or else one event.
type Delivery struct {
	Records     []byte // encoded; a view that is valid until the next call of Next
	Count       int
	Producer    int
	Redelivered bool
	Event       Event
}

// Next fills in d with what comes next. Calling it says that the application is done
// with the last delivery. Besides failures it returns ErrEmpty, ErrConfirmNeeded and
// io.EOF. The clock is read only when there is nothing to hand out.
func (c *Consumer) Next(now func() time.Time, d *Delivery) error {
	for c.err == nil {
		if !c.greeting.Manual || !c.holding {
			c.commit(0)
		}
		switch {
		case c.events.Len() > 0:
			*d = Delivery{Event: c.events.Pop()}
			if id := d.Event.Barrier; id > 0 {
				c.barriers.handed, c.holding = max(c.barriers.handed, id), true
			}
			return nil
		case len(c.unread) > 0:
			if ok, err := c.readRun(d); ok {
				return nil
			} else if err != nil {
				c.Fail(now(), err)
			}
		case c.current.buffer != nil:
			c.current.free()
			c.current = chunk{}
		case c.chunks.Len() > 0:
			c.current = c.chunks.Pop()
			c.unread = c.current.buffer.B
		default:
			c.wakeReporters()
			return c.exhausted(now())
		}
	}
	return c.err
}

// More is like Next, but only for records that directly follow the last delivery in
// memory. Earlier views stay valid and nothing is confirmed.
func (c *Consumer) More(d *Delivery) bool {
	for c.err == nil && c.events.Len() == 0 && len(c.unread) > 0 && frame.Kind(c.unread[0]) == frame.KindRecords {
		if ok, err := c.readRun(d); ok || err != nil {
			return ok // Next will come to the same error
		}
	}
	return false
}

// readRun takes one run off the current chunk, and reports whether d is for the
// application.
func (c *Consumer) readRun(d *Delivery) (bool, error) {
	run, body, rest, err := frame.ParseRun(c.unread)
	if err != nil {
		return false, err
	}
	c.unread = rest
	// A run that has been seen is dropped. It is confirmed by the same position as the
	// original, so never before it. A producer is forgotten only when all of it is.
	p := c.remotes[run.Incarnation]
	if p == nil || run.Seq < p.seen.Next {
		return false, nil
	}
	skip := 0
	if run.Seq == p.seen.Next {
		skip = p.seen.Skip
	}
	p.seen.Next, p.seen.Skip = run.Seq+1, 0
	if !p.touched {
		p.touched, c.touched = true, append(c.touched, p)
	}
	if run.Kind != frame.KindRecords {
		wasEnded := p.seen.Ended
		applyEvent(&p.seen, run.Kind, body)
		c.merge(p, wasEnded)
		return false, nil
	}
	for range skip {
		_, _, end := frame.ParseRecord(body)
		body = body[end:]
	}
	*d = Delivery{Records: body, Count: run.Count - skip, Producer: p.seen.Index, Redelivered: run.Seq < p.suspect}
	c.lastRun.from, c.lastRun.seq, c.lastRun.count, c.holding = p, run.Seq, run.Count, true
	return d.Count > 0, nil
}

// Confirm confirms everything handed out but the last left records of the last run.
func (c *Consumer) Confirm(left int) {
	if c.err == nil {
		c.commit(left)
		c.pressed = false
		c.wakeReporters()
	}
}

// Settle is Confirm for when the application asks for more in the middle of a run: it
// confirms only by default, and in no hurry.
func (c *Consumer) Settle(left int) {
	if c.err == nil && !c.greeting.Manual {
		c.commit(left)
	}
}

func (c *Consumer) commit(left int) {
	if b := &c.barriers; b.handed > b.confirmed {
		b.confirmed = b.handed
		for _, p := range c.known {
			c.record(p, p.confirmed)
		}
		c.wakeReporters()
	}
	for _, p := range c.touched {
		position := p.seen
		if left > 0 && p == c.lastRun.from {
			position.Next, position.Skip = c.lastRun.seq, max(0, c.lastRun.count-left)
		}
		p.touched = false
		c.record(p, position)
	}
	c.touched, c.holding = c.touched[:0], left > 0
	if left > 0 {
		c.lastRun.from.touched, c.touched = true, append(c.touched, c.lastRun.from)
	}
}

// record makes position p's confirmed one, and sees that the daemons will hear.
func (c *Consumer) record(p *remote, position frame.Position) {
	wasEnded := p.confirmed.Ended
	position.Resolved = c.barriers.confirmed
	if !p.confirmed.Merge(position) {
		return
	}
	if p.confirmed.Ended && !wasEnded && len(c.inputs) > 0 {
		for _, s := range c.sources { // any of them may outlive the producer's own
			s.report(p)
			s.wake()
		}
	} else if s := p.source; s != nil && p.orphanedAt.IsZero() && !p.unreported {
		p.unreported, s.unreported = true, append(s.unreported, p)
	}
}

func (c *Consumer) wakeReporters() {
	for _, s := range c.sources {
		if len(s.unreported) > 0 {
			s.wake()
		}
	}
}
