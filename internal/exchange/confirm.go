package exchange

import (
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/selector"
)

// confirm takes in one row of the consumer's producer table.
func (c *consumer) confirm(now time.Time, position frame.Position) error {
	x := c.x
	p := x.producers[position.Incarnation]
	if p == nil {
		c.remember(position)
		x.reap(now)
		return nil
	}
	if p.row(c.index) == nil || position.Next > max(p.received, p.replayed) {
		return frame.Errorf(frame.CodeMalformed, "the consumer confirmed %d batches of %s, which has not sent it that many", position.Next, p)
	}
	c.pressedAt = time.Time{}
	p.update(c, position)
	c.advance(now)
	x.reap(now)
	return nil
}

// remember keeps the End of a producer that is not this daemon's, for whoever may
// replace the consumer after that producer's own daemon has gone.
func (c *consumer) remember(position frame.Position) {
	x := c.x
	if !position.Ended || position.Index >= selector.MaxKeyGroups || x.open() {
		return
	}
	if local := x.byIndex[position.Index]; local != nil && local.id.Started >= position.Started {
		return
	}
	old, ok := c.reported[position.Index]
	if !ok {
		f := x.footprint
		f.reported++
		if x.resize(f) != nil {
			return // only before the declaration, which claims room for every row
		}
		if c.reported == nil {
			c.reported = map[int]frame.Position{}
		}
	}
	if !ok || position.Started >= old.Started {
		c.reported[position.Index] = position
	}
	c.setEnded(position.Index, true)
}

func (c *consumer) forget(index int) {
	if _, ok := c.reported[index]; ok {
		delete(c.reported, index)
		c.x.reported-- // the claim follows at the next resize
	}
}

// update merges what c has confirmed into its row for p.
func (p *producer) update(c *consumer, position frame.Position) {
	r := p.row(c.index)
	if position.Resolved > r.Resolved {
		p.link.touch()
	}
	r.Merge(position)
	if r.Ended && p.finished.Put(c.index, true) {
		p.finishedBy++
		p.consumersChanged = true
		p.link.touch()
		if !p.superseded {
			c.setEnded(p.id.Index, true)
		}
	}
}

// finished reports whether c has confirmed the End of every producer wired to it.
func (c *consumer) finished() bool {
	if !c.x.declared() || c.x.open() {
		return false
	}
	first, end := c.x.routing.Inputs(c.index)
	return c.endedOf == end-first
}

// lingering reports whether c may still be waiting for a producer that this daemon has
// not met to come and learn that its End is confirmed.
func (c *consumer) lingering() bool { return len(c.reported) > 0 && !c.left }

func (c *consumer) setEnded(index int, ended bool) {
	x := c.x
	if !x.declared() || x.open() {
		return
	}
	was := c.finished()
	if first, end := x.routing.Inputs(c.index); index < first || index >= end || !c.ended.Put(index, ended) {
		return
	}
	if ended {
		c.endedOf++
	} else {
		c.endedOf--
	}
	if was {
		x.finished--
	} else if c.finished() {
		x.finished++
	}
}

// advance moves the head of c's log past every run that it has confirmed. That frees
// segments, and with a batch's last run, credit and the producer's copy.
//
// A consumer may confirm what it got on an earlier connection. While it is connected
// that is still sent first, since it may be half written or announced as backlog.
func (c *consumer) advance(now time.Time) {
	var p *producer
	for c.unconfirmedRuns > 0 && !c.x.over {
		run := c.runAt(0)
		if p == nil || p.id.Incarnation != run.Incarnation {
			p = c.x.producers[run.Incarnation]
		}
		size := frame.RunHeaderBytes + run.Length
		if run.Seq >= p.rows[c.index-p.first].Next || c.link != nil && size > c.view.Unconfirmed()-c.view.Backlog() {
			return
		}
		c.view.Confirm(size)
		c.unconfirmedRuns--
		c.confirmed += uint64(run.Count)
		c.progressAt = now
		b := p.inflight.At(int(run.Seq - p.confirmed))
		if b.runs--; b.runs == 0 {
			p.release(now)
		}
	}
}

// release lets go of the oldest batches, as far as all their runs are confirmed.
func (p *producer) release(now time.Time) {
	account := &p.seat.account
	for p.inflight.Len() > 0 && p.inflight.At(0).runs == 0 {
		n := int(p.inflight.Pop().bytes)
		account.Free(n)
		p.freed += n
		p.confirmed++
	}
	p.x.gate.Settle(account)
	p.x.offerReserve()
	if 3*p.freed >= account.Used() { // by quarters, to spare both ends their system calls
		p.link.touch()
	}
	if p.superseded {
		p.x.byIndex[p.id.Index].link.touch() // the seat's credit is now its successor's
	}
	p.retire(now)
}
