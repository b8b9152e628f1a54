package exchange

import (
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// member is one incarnation of a consumer: an identity, a link, and the credit that all
// the channels that it holds share. A fixed consumer holds the one that its Hello named,
// and the member of a group those that it has claimed.
type member struct {
	client
	run        *run
	channels   []*channel
	manual     bool
	fresh      bool
	gone       bool // it has said its last word, or has been given up
	sending    sending
	membership *membership // nil for a fixed consumer

	confirmRequested bool      // a producer is waiting, and the consumer has not been told
	requestedAt      time.Time // zero once it has confirmed something since
}

func (m *member) String() string    { return rules.ConsumerName(m.inGroup(), m.id.Index, m.label) }
func (m *member) identity() *client { return &m.client }

// attach tells a member that has just been welcomed all that the daemon knows.
func (m *member) attach(now time.Time) {
	if m.run.declared() {
		send(m.link, frame.TypeDeclaration, m.run.declaration)
	}
	for _, c := range m.channels {
		if m.link.features&wire.FeatureCheckpoints != 0 {
			send(m.link, wire.TypeGranted, wire.Note{Partition: c.index, Value: c.inheritedMark})
		}
		c.attach(now)
		c.setPresent(true)
	}
}

func (m *member) detach(now time.Time) {
	if m.sending = (sending{}); m.inGroup() {
		m.detachFromGroup(now)
	}
	for _, c := range m.channels {
		c.setPresent(false)
		c.rewind(now)
	}
}

// introduce tells the member about one producer of one of its channels.
func (m *member) introduce(c *channel, p frame.Producer) {
	if m.inGroup() {
		send(m.link, wire.TypeInput, wire.Input{Partition: c.index, Producer: p})
	} else {
		send(m.link, frame.TypeProducer, p)
	}
}

// dismiss shuts the member out for good.
func (m *member) dismiss(now time.Time, word *frame.Error) {
	m.run.hub.lastWords.Add(m.id.Incarnation, word)
	m.link.close(now, word)
}

func (m *member) receive(now time.Time, t frame.Type, payload []byte) error {
	switch {
	case t == frame.TypeCredit:
		var n uint64
		err := frame.ParseNumbers(payload, &n)
		m.sending.window.Grant(n)
		m.sending.credited = true
		m.link.markDirty()
		return err
	case t == frame.TypeClose:
		m.leave(now, frame.ParseError(payload))
		return nil
	case m.inGroup():
		return m.receiveGroup(now, t, payload)
	case t == frame.TypeConfirm:
		confirm, err := wire.ParseConfirm(payload)
		if err != nil {
			return err
		}
		return m.channels[0].confirm(now, m, confirm)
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
	m.gone = !word.Retry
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
