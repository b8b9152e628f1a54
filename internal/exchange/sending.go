package exchange

import (
	"time"

	"github.com/shuffled-dev/shuffled/credit"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/batching"
	"github.com/shuffled-dev/shuffled/internal/ring"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// sending is the state of a member's present connection.
type sending struct {
	window   credit.Window
	credited bool // it has granted credit
	surplus  bool // it may have granted credit for a fragment that will not come
	carried  int  // bytes of Data frames

	ready   ring.Queue[*channel] // have a backlog, and take turns
	frame   []*channel           // in the frame that is being written
	payload payload              // of that frame
}

// owed is what a channel's holder has been promised of its backlog as it stands.
type owed uint8

const (
	owedNothing   owed = iota
	owedAnnounced      // the size of the first fragment has been announced
	owedWriting        // part of it is in the frame that is being written
)

// offer gives a channel that has a backlog its turn.
func (c *channel) offer() {
	if l := c.link(); l != nil && !c.queued {
		c.queued = true
		c.holder.sending.ready.Push(c)
		l.markDirty()
	}
}

// withdraw takes a channel that is not being written out of its holder's turns.
func (c *channel) withdraw() {
	s := &c.holder.sending
	for n := s.ready.Len(); c.queued && n > 0; n-- {
		if o := s.ready.Pop(); o != c {
			s.ready.Push(o)
		}
	}
	if c.owed == owedAnnounced && c.link() != nil {
		s.window.Spend(0) // so that the next item is announced in its turn
		s.surplus = true
		c.link().queueNumbers(frame.TypeBacklog, 0, 0)
		c.link().markDirty()
	}
	c.queued, c.owed = false, owedNothing
}

func (m *member) compose() payload {
	l, s := m.link, &m.sending
	if m.confirmRequested {
		m.confirmRequested = false
		l.queueNumbers(frame.TypeWaiting)
	}
	// Until the first credit, confirmations of what the last connection carried may arrive.
	if !s.credited || m.held() {
		return nil
	}
	s.payload = s.payload[:0]
	layout := m.run.hub.layout[:0]
	for room := min(s.window.Available(), batching.DataFrameBytes(s.carried)); s.ready.Len() > 0 && len(s.frame) < maxSpans; {
		c := *s.ready.At(0)
		n := c.nextFrame(room)
		if n > room && len(s.frame) > 0 {
			break
		}
		if n > 0 && !s.window.Spend(n) {
			m.announce(c, n)
			break
		}
		if s.ready.Pop(); n == 0 {
			c.queued = false
			continue
		}
		c.queued, c.owed, room, s.carried = false, owedWriting, max(0, room-n), s.carried+n
		s.frame, s.payload, layout = append(s.frame, c), append(s.payload, span{c.view, n}), append(layout, wire.Span{Partition: c.index, Bytes: n})
	}
	if m.run.hub.layout = layout; m.inGroup() && len(layout) > 0 {
		l.queued = frame.Append(l.queued, wire.TypeLayout, layout)
	}
	if s.surplus && s.ready.Len() == 0 && len(s.frame) == 0 {
		s.window.HandBack(s.window.Available()) // it now counts as idle
		m.handBack()
	}
	return s.payload
}

func (m *member) announce(c *channel, cost int) {
	s := &m.sending
	if c.owed = owedAnnounced; s.window.Announce() {
		s.surplus = false
		m.link.queueNumbers(frame.TypeBacklog, uint64(cost), uint64(m.backlog()))
	}
}

func (m *member) backlog() (bytes int) {
	for i := range m.sending.ready.Len() {
		bytes += (*m.sending.ready.At(i)).view.Backlog()
	}
	return bytes
}

// held reports whether the member's next frame must wait to be fuller.
func (m *member) held() bool { return m.run.hold.Holds(0) && m.run.hold.Holds(m.backlog()) }

func (m *member) sent(now time.Time) {
	s := &m.sending
	for _, c := range s.frame {
		if c.owed = owedNothing; c.moving {
			c.move(now)
		}
		if c.advance(now); c.view.Backlog() > 0 {
			c.offer()
		}
	}
	s.frame = s.frame[:0]
}

// handBack returns the credit of an idle link, for the consumer's other daemons.
func (m *member) handBack() {
	if n := m.sending.window.HandBack(rules.ConsumerCredit); n > 0 {
		m.link.queueNumbers(frame.TypeRelease, uint64(n))
	}
}
