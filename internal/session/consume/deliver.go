package consume

import (
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session"
)

// Advance is for when no records are left at hand. It moves on to the next fragment of
// records and returns the zero Event, or returns the next event. Calling it says that the
// application is done with all that it was handed. Besides failures it returns ErrEmpty,
// ErrConfirmNeeded and io.EOF. The clock is seldom read while there are records.
func (c *Consumer) Advance(now func() time.Time) (Event, error) {
	c.reading.unfinished.Store(0)
	c.group.finishEvent()
	for c.err == nil {
		if !c.greeting.Manual || !c.holding {
			c.commit(0)
		}
		switch {
		case c.events.Len() > 0:
			if e, ok := c.nextEvent(); ok {
				return e, nil
			}
		case len(c.unread) > 0:
			if ok, err := c.readFragment(); ok {
				c.watchReading(now)
				return Event{}, nil
			} else if err != nil {
				c.Fail(now(), err)
			}
		case !c.nextSpan():
			c.wakeReporters()
			return Event{}, c.exhausted(now())
		}
	}
	return Event{}, c.err
}

// nextSpan takes a step towards the next span to read, and reports whether there was one to take.
func (c *Consumer) nextSpan() bool {
	switch {
	case len(c.rest) > 0:
		s := c.spans.Pop()
		c.from, c.unread, c.rest = s.channel, c.rest[:s.bytes], c.rest[s.bytes:]
	case c.current.buffer != nil:
		c.current.free()
		c.current = chunk{}
	case c.chunks.Len() > 0:
		c.current = c.chunks.Pop()
		c.rest = c.current.buffer.B
	default:
		return false
	}
	return true
}

// more is like Advance, but only for records that directly follow the last ones in
// memory. Earlier views stay valid and nothing is confirmed.
func (c *Consumer) more() bool {
	for c.err == nil && c.events.Len() == 0 {
		if len(c.unread) == 0 && len(c.rest) > 0 {
			c.nextSpan()
		}
		if len(c.unread) == 0 || frame.Kind(c.unread[0]) != frame.KindRecords {
			break
		}
		if ok, err := c.readFragment(); ok || err != nil {
			return ok // Advance will come to the same error
		}
	}
	return false
}

// readFragment takes one off the current span, and reports whether it has records for
// the application.
func (c *Consumer) readFragment() (bool, error) {
	ch := c.from
	if ch == nil || ch.over {
		c.unread = nil
		return false, nil
	}
	f, body, rest, err := frame.ParseRun(c.unread)
	if err != nil {
		return false, err
	}
	c.unread = rest
	// A fragment that has been seen is dropped. It is confirmed by the same position as the
	// original, so never before it. A producer is forgotten only when all of it is.
	p := ch.row(f.Incarnation)
	if p == nil || f.Seq < p.seen.Next {
		return false, nil
	}
	skip := 0
	if f.Seq == p.seen.Next {
		skip = min(p.seen.Skip, f.Count)
	}
	p.seen.Next, p.seen.Skip, c.hasRead = f.Seq+1, 0, true
	c.current.source.Progressed()
	c.markAhead(p)
	if f.Kind != frame.KindRecords {
		wasEnded := p.seen.Ended
		session.ApplyEvent(&p.seen, f.Kind, body)
		ch.merge(p, wasEnded)
		return false, nil
	}
	for range skip {
		_, _, end := frame.ParseRecord(body)
		body = body[end:]
	}
	r := &c.reading
	r.body, r.at, r.left, r.producer, r.redelivered = body, 0, f.Count-skip, p.seen.Index, f.Seq < p.suspect
	r.from, r.seq, r.count, r.partition, c.holding = p, f.Seq, f.Count, ch.partition, true
	ch.marks.hand(r.left)
	return r.left > 0, nil
}

func (c *Consumer) markAhead(p *row) {
	if !p.ahead {
		p.ahead, c.ahead = true, append(c.ahead, p)
	}
}

// Confirm confirms everything that has been handed out.
func (c *Consumer) Confirm() {
	if c.err == nil {
		c.reading.unfinished.Store(0)
		c.commit(c.reading.left)
		c.confirmRequested = false
		c.wakeReporters()
	}
}

// commit confirms all that has been seen, but the last left records of the last fragment.
func (c *Consumer) commit(left int) {
	if len(c.atBarrier) > 0 {
		for _, ch := range c.atBarrier {
			ch.commitBarrier(ch.barriers.handed)
		}
		c.atBarrier = slices.Delete(c.atBarrier, 0, len(c.atBarrier))
		c.wakeReporters()
	}
	for _, p := range c.ahead {
		p.ahead = false
		c.commitRow(p, left)
	}
	if c.ahead, c.holding = c.ahead[:0], left > 0; left > 0 {
		c.markAhead(c.reading.from)
	}
}

func (ch *channel) commitBarrier(id uint64) {
	ch.barriers.confirmed = max(ch.barriers.confirmed, id)
	for _, p := range ch.known {
		ch.c.record(p, p.confirmed)
	}
}

func (c *Consumer) commitRow(p *row, left int) {
	p.channel.marks.confirmed = max(p.channel.marks.confirmed, c.markBefore(p.channel, left))
	c.record(p, c.positionBefore(p, left))
}

// positionBefore returns how far p has been seen, but for the last left records of the last fragment.
func (c *Consumer) positionBefore(p *row, left int) frame.Position {
	position := p.seen
	if r := &c.reading; left > 0 && p == r.from {
		position.Next, position.Skip = r.seq, r.count-left
	}
	return position
}

// record makes position p's confirmed one, and sees that the daemons will hear.
func (c *Consumer) record(p *row, position frame.Position) {
	wasEnded := p.confirmed.Ended
	position.Resolved = p.channel.barriers.confirmed
	if p.channel.over || !p.confirmed.Merge(position) {
		return
	}
	if p.confirmed.Ended && !wasEnded && !c.open() {
		c.spread(p, nil)
	} else if s := p.source; s != nil && p.orphanedAt.IsZero() && !p.unreported {
		p.unreported, s.unreported = true, append(s.unreported, p)
	}
}

func (c *Consumer) wakeReporters() {
	for _, s := range c.sources {
		if len(s.unreported) > 0 {
			s.Wake()
		}
	}
}
