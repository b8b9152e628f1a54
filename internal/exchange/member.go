package exchange

import (
	"fmt"
	"time"

	"github.com/shuffled-dev/shuffled/credit"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/batching"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/subpartition"
)

// member is one incarnation of a consumer: an identity, a link, and the credit that all
// the channels that it holds share. The first of them is the one that its Hello named.
type member struct {
	client
	run      *run
	channels []*channel
	manual   bool
	fresh    bool
	sending  sending

	confirmRequested bool      // a producer is waiting, and the consumer has not been told
	requestedAt      time.Time // zero once it has confirmed something since
}

// sending is the state of the member's present connection.
type sending struct {
	window    credit.Window
	credited  bool     // it has granted credit
	announced bool     // the size of its next frame has been announced
	from      *channel // of that frame, or of the one being written
	carried   int      // bytes of Data frames
}

func (m *member) String() string    { return fmt.Sprintf("consumer %d (%q)", m.id.Index, m.label) }
func (m *member) identity() *client { return &m.client }

// attach tells a member that has just been welcomed all that the daemon knows.
func (m *member) attach(now time.Time) {
	r := m.run
	m.sending = sending{}
	if r.declared() {
		send(m.link, frame.TypeDeclaration, r.declaration)
	}
	for _, c := range m.channels {
		c.progressAt = now
		for _, report := range c.ends.Reports() {
			send(m.link, frame.TypeProducer, frame.Producer{Position: report})
		}
		for _, p := range r.producers {
			if p.receipts.Cursor(c.index) != nil {
				p.introduce(c, false)
			}
		}
	}
	m.setPresent(true)
}

func (m *member) detach(now time.Time) {
	m.setPresent(false)
	for _, c := range m.channels {
		if c.view != nil {
			c.view.Rewind()
			c.advance(now) // past what it confirmed before it was sent
		}
	}
}

func (m *member) setPresent(present bool) {
	for _, c := range m.channels {
		m.run.present.Put(c.index, present)
	}
	for _, p := range m.run.producers {
		p.told.consumersChanged = true
		p.link.markDirty()
	}
}

// dismiss shuts the member out for good.
func (m *member) dismiss(now time.Time, word *frame.Error) {
	m.run.hub.lastWords.Add(m.id.Incarnation, word)
	m.link.close(now, word)
}

func (m *member) receive(now time.Time, t frame.Type, payload []byte) error {
	switch t {
	case frame.TypeCredit:
		var n uint64
		err := frame.ParseNumbers(payload, &n)
		m.sending.window.Grant(n)
		m.sending.credited = true
		m.link.markDirty()
		return err
	case frame.TypeConfirm:
		position, err := frame.ParsePosition(payload)
		if err != nil {
			return err
		}
		m.requestedAt = time.Time{}
		return m.channels[0].confirm(now, position)
	case frame.TypeClose:
		m.leave(now, frame.ParseError(payload))
		return nil
	}
	return unexpected(t, "consumer")
}

// leave handles the consumer's own last word.
func (m *member) leave(now time.Time, word *frame.Error) {
	r := m.run
	switch {
	case word.Code == frame.CodeCancelled, word.Code == frame.CodeConsumerLost && m.runs, word.Code == frame.CodeProducerLost && r.kind.hasEnd():
		r.fail(word, &m.client)
	case word.Code == frame.CodeFinished:
		for _, c := range m.channels {
			c.left = c.ends.Complete() || !r.declared()
		}
	}
	m.link.close(now, word)
}

// requestGap is how often a consumer that does not confirm is asked again.
const requestGap = 200 * time.Millisecond

// requestConfirm tells a consumer that confirms by hand that a producer is waiting. One
// that is away hears when it returns.
func (m *member) requestConfirm(now time.Time) {
	if m.manual && now.Sub(m.requestedAt) >= requestGap {
		m.confirmRequested, m.requestedAt = true, now
		m.link.markDirty()
	}
}

func (m *member) compose() (*subpartition.View, int) {
	l, s := m.link, &m.sending
	if m.confirmRequested {
		m.confirmRequested = false
		l.queueNumbers(frame.TypeWaiting)
	}
	// Until the first credit, confirmations of what the last connection carried may arrive.
	if s.from = m.nextChannel(); s.from == nil || !s.credited {
		return nil, 0
	}
	n := s.from.nextFrame(min(s.window.Available(), batching.DataFrameBytes(s.carried)))
	if s.announced = !s.window.Spend(n); !s.announced {
		s.carried += n
		return s.from.view, n
	}
	if s.window.Announce() {
		l.queueNumbers(frame.TypeBacklog, uint64(n), uint64(s.from.view.Backlog()))
	}
	return nil, 0
}

// nextChannel returns a channel that has something to send now, or nil.
func (m *member) nextChannel() *channel {
	for _, c := range m.channels {
		if c.view != nil && c.view.Backlog() > 0 && !m.run.hold.Holds(c.view.Backlog()) {
			return c
		}
	}
	return nil
}

// promised reports whether the member is owed the start of its backlog as it stands.
func (m *member) promised() bool { return m.sending.announced || m.link.body > 0 }

func (m *member) sent(now time.Time) { m.sending.from.advance(now) }

// handBack returns the credit of an idle link, for the consumer's other daemons.
func (m *member) handBack() {
	if n := m.sending.window.HandBack(rules.ConsumerCredit); n > 0 {
		m.link.queueNumbers(frame.TypeRelease, uint64(n))
	}
}
