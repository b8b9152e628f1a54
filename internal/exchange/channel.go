package exchange

import (
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/progress"
	"github.com/shuffled-dev/shuffled/internal/ring"
	"github.com/shuffled-dev/shuffled/internal/subpartition"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// channel is one consumer index of a run: its log, and the Ends that it has had. It
// outlives the members that hold it.
type channel struct {
	holder *member            // nil until the first one comes, and while a group has none for it
	view   *subpartition.View // nil until the run is declared

	fragments         int                // in its log
	headers           ring.Queue[header] // of the first of them
	routed, confirmed uint64             // records
	progressAt        time.Time          // when it last confirmed, or last had nothing to confirm
	queued            bool               // it is waiting for its turn with the holder
	owed              owed

	// A mark counts confirmed records as the holders do, for their checkpoints.
	mark, inheritedMark uint64 // the highest, and the highest before the present holder came
	ownership
	vacantSince time.Time // when a member of a group last let go of it

	run       *run
	index     int
	layers    layers
	replaced  bool // it has had more than one holder
	left      bool // its holder has said that it is finished
	candidate candidate

	ends          progress.Ends
	reportedSince time.Time // when the first member that reported an End here started
}

// link returns the holder's, or nil.
func (c *channel) link() *Link {
	if c.holder == nil {
		return nil
	}
	return c.holder.link
}

// added notes that a fragment has been appended to the log.
func (c *channel) added(now time.Time, h header) {
	if c.fragments == 0 {
		c.progressAt = now
	}
	c.remember(h)
	c.fragments++
	c.routed += uint64(h.records)
	c.offer()
	c.link().markDirty()
}

// attach tells a holder that is connected all that the daemon knows of the channel.
func (c *channel) attach(now time.Time) {
	c.progressAt = now
	for _, report := range c.ends.Reports() {
		c.holder.introduce(c, frame.Producer{Position: report})
	}
	for _, p := range c.run.producers {
		if p.receipts.Cursor(c.index) != nil {
			p.introduce(c, false)
		}
	}
	if c.fragments > 0 {
		c.offer()
	}
}

// rewind makes all that is unconfirmed backlog again, for the next connection or holder.
func (c *channel) rewind(now time.Time) {
	if c.withdraw(); c.view != nil {
		c.view.Rewind()
		c.advance(now) // past what was confirmed before it was sent
	}
}

func (c *channel) setPresent(present bool) {
	c.run.present.Put(c.index, present)
	for _, p := range c.run.producers {
		p.told.consumersChanged = true
		p.link.markDirty()
	}
}

// inherit notes that an earlier holder may have seen whatever is unconfirmed.
func (c *channel) inherit() {
	for _, p := range c.run.producers {
		p.inherit(c)
	}
}

// fragmentAt returns the header that lies so far after the log's head.
func (c *channel) fragmentAt(offset int) frame.Run {
	var header [frame.RunHeaderBytes]byte
	c.view.Peek(header[:], offset)
	return frame.RunHeader(&header)
}

// nextFrame returns the size of the next Data frame: as many whole fragments as fit the
// limit, and at least one if there is any.
func (c *channel) nextFrame(limit int) int {
	backlog := c.view.Backlog()
	if backlog <= limit {
		return backlog
	}
	sent, n := c.view.Unconfirmed()-backlog, 0
	for {
		size := frame.RunHeaderBytes + c.fragmentAt(sent+n).Length
		if n+size > limit {
			if n == 0 {
				return size
			}
			return n
		}
		n += size
	}
}

// confirm takes in how far a member has got with one producer.
func (c *channel) confirm(now time.Time, by *member, confirm wire.Confirm) error {
	position := confirm.Position
	c.mark, by.requestedAt = max(c.mark, confirm.Mark), time.Time{}
	p := c.run.byIncarnation[position.Incarnation]
	switch {
	case p == nil:
		c.addReport(now, by, position)
	case p.receipts.Cursor(c.index) == nil || position.Next > p.mayHaveReached():
		return frame.Errorf(frame.CodeMalformed, "the consumer confirmed %d batches of %s, which has not sent it that many", position.Next, p)
	default:
		p.confirm(c, position)
		c.advance(now)
	}
	return nil
}

// addReport keeps the End of a producer that is not this daemon's.
func (c *channel) addReport(now time.Time, by *member, position frame.Position) {
	r := c.run
	if !position.Ended || position.Index >= selector.MaxKeyGroups || !r.kind.hasEnd() {
		return
	}
	if local := r.kind.holder(position.Index); local != nil && local.id.Started >= position.Started {
		return
	}
	if _, ok := c.ends.Report(position.Index); !ok {
		shape := r.claim.Shape()
		shape.Reports++
		if r.claim.Grow(now, shape) != nil {
			return // only before the declaration, which claims room for every cursor
		}
	}
	if c.ends.ReportCount() == 0 {
		c.reportedSince = by.born
	}
	c.ends.AddReport(position)
	if c.ends.Complete() { // it may have been the last channel to finish
		r.changed()
	}
}

// lingering reports whether the consumer may still be waiting for a producer that this
// daemon has not met to come and learn that its End is confirmed.
func (c *channel) lingering() bool { return !c.left && c.ends.Unacknowledged() }

// advance moves the head of the log past every fragment that the consumer has confirmed.
// That can be one from an earlier connection, which is then not sent again, unless it is
// already half written or has been announced.
func (c *channel) advance(now time.Time) {
	for c.fragments > 0 {
		h := c.oldest()
		p, size := h.producer, int(h.bytes)
		if h.seq >= p.receipts.Cursor(c.index).Next || c.owed != owedNothing && size > c.view.Unconfirmed()-c.view.Backlog() {
			return
		}
		c.headers.Pop()
		c.view.Confirm(size)
		if c.fragments--; c.fragments == 0 {
			c.view.Restart()
		}
		c.confirmed += uint64(h.records)
		c.progressAt = now
		if bytes := p.retention.Pass(h.seq); bytes > 0 {
			p.freed(bytes)
		}
	}
}
