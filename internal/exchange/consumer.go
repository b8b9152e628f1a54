package exchange

import (
	"fmt"
	"time"

	"github.com/shuffled-dev/shuffled/credit"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/subpartition"
)

// consumer is one consumer's slot. It outlives the incarnations that hold it.
type consumer struct {
	link *Link
	view *subpartition.View // nil until the exchange is declared

	routed, confirmed uint64 // records
	unconfirmedRuns   int
	progressAt        time.Time // when it last confirmed, or last had nothing to confirm

	x          *exchange
	index      int
	holder     frame.Position // zero until the first one connects
	label      string
	replaced   bool
	layerBytes int
	awaySince  time.Time

	window    credit.Window
	pressed   bool      // a producer is waiting, and the consumer has not been told
	pressedAt time.Time // zero once it has confirmed something since

	reported map[int]frame.Position // by index: ended producers that are not this daemon's
	ended    frame.Set              // indexes whose End it has confirmed
	endedOf  int
	left     bool // it has said that it is finished
}

func (c *consumer) String() string { return fmt.Sprintf("consumer %d (%q)", c.index, c.label) }

func (c *consumer) attach(now time.Time, l *Link) {
	c.link, c.window, c.pressed, c.progressAt = l, credit.Window{}, false, now
	c.setPresent(true)
}

func (c *consumer) detach(now time.Time) {
	c.link, c.awaySince = nil, now
	c.setPresent(false)
	if c.view != nil && !c.x.over {
		c.view.Rewind()
		c.advance(now) // past what it confirmed before it was sent
	}
}

func (c *consumer) setPresent(present bool) {
	c.x.present.Put(c.index, present)
	for _, p := range c.x.local {
		p.consumersChanged = true
		p.link.touch()
	}
}

// expect notes that a run of that many records is being added to c's log.
func (c *consumer) expect(now time.Time, records int) {
	if c.unconfirmedRuns == 0 {
		c.progressAt = now
	}
	c.unconfirmedRuns++
	c.routed += uint64(records)
	c.link.touch()
}

func (c *consumer) receive(now time.Time, t frame.Type, payload []byte) error {
	switch t {
	case frame.TypeCredit:
		var n uint64
		err := frame.ParseNumbers(payload, &n)
		c.window.Grant(n)
		c.link.touch()
		return err
	case frame.TypeConfirm:
		position, err := frame.ParsePosition(payload)
		if err != nil {
			return err
		}
		return c.confirm(now, position)
	case frame.TypeClose:
		c.leave(now, frame.ParseError(payload))
		return nil
	}
	return unexpected(t, "consumer")
}

// leave handles the consumer's own last word.
func (c *consumer) leave(now time.Time, word *frame.Error) {
	switch {
	case word.Code == frame.CodeProducerLost && c.x.declared() && !c.x.open():
		c.x.fail(now, word) // it has failed at another daemon
	case word.Code == frame.CodeFinished:
		c.left = c.finished()
		for index := range c.reported {
			if !c.x.declared() { // or they would pass for part of the name's next run
				c.forget(index)
			}
		}
	}
	c.link.close(now, word)
}

func (c *consumer) compose() (*subpartition.View, int) {
	l := c.link
	if c.pressed {
		c.pressed = false
		l.sendNumbers(frame.TypeWaiting)
	}
	if c.view == nil || c.view.Backlog() == 0 || c.held() {
		return nil, 0
	}
	n := c.nextFrame()
	if c.window.Spend(n) {
		return c.view, n
	}
	if c.window.Announce() {
		l.sendNumbers(frame.TypeBacklog, uint64(n), uint64(c.view.Backlog()))
	}
	return nil, 0
}

// nextFrame returns the size of the next Data frame: as many whole runs as credit and
// the frame size allow, and at least one.
func (c *consumer) nextFrame() int {
	backlog, limit := c.view.Backlog(), min(c.window.Available(), rules.DataFrameBytes)
	if backlog <= limit {
		return backlog
	}
	sent, n := c.view.Unconfirmed()-backlog, 0
	for {
		size := frame.RunHeaderBytes + c.runAt(sent+n).Length
		if n+size > limit {
			if n == 0 {
				return size
			}
			return n
		}
		n += size
	}
}

func (c *consumer) runAt(offset int) frame.Run {
	var header [frame.RunHeaderBytes]byte
	c.view.Peek(header[:], offset)
	return frame.RunHeader(&header)
}

func (c *consumer) sent(now time.Time) { c.advance(now) }

// handBack returns the credit of an idle channel, for the consumer's other daemons.
func (c *consumer) handBack() {
	if n := c.window.HandBack(rules.ConsumerCredit); n > 0 {
		c.link.sendNumbers(frame.TypeRelease, uint64(n))
	}
}
