package session

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/shuffled-dev/shuffled/credit"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/ring"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/valve"
)

// ErrEmpty means that a consumer has nothing to hand out until it is notified.
var ErrEmpty = errors.New("nothing has arrived")

// ErrConfirmNeeded tells a manual consumer's application that producers are blocked.
var ErrConfirmNeeded = errors.New("producers are waiting for this consumer to confirm what it holds")

// Consumer is one incarnation of a consumer, after Flink's InputGate. It reads its
// channel from any number of sources and merges them in the order of arrival.
type Consumer struct {
	// Unresolved says why the driver has found no address, for messages.
	Unresolved string

	greeting frame.Hello
	notify   func()
	sources  []*Source
	budget   credit.Budget
	gate     *credit.Gate // nil until the first declaration

	declaration frame.Declaration
	declaredBy  string

	chunks  ring.Queue[chunk] // received and not begun
	current chunk
	unread  []byte // of current

	remotes    map[uint64]*remote
	known      []*remote // the same, in a repeatable order
	inputs     []*remote // who holds each index wired to this consumer; empty if open
	firstInput int
	ended      int // inputs
	valve      *valve.Valve
	barriers   barriers
	events     ring.Queue[Event]

	touched []*remote // seen beyond what is confirmed
	lastRun struct {
		from  *remote
		seq   uint64
		count int
	}
	holding bool // the application has been handed something that is not confirmed
	pressed bool

	connectedAt time.Time // when a daemon was last connected; zero if the last one left in good order
	doubtSince  time.Time // when it learned that part of its producer table may be lost
	finishedAt  time.Time
	complete    bool // a daemon has said that all its input is confirmed
	leaving     bool
	err         error
}

// NewConsumer returns a consumer with no sources. Hello must be valid. notify is
// called when Next may have something new to say.
func NewConsumer(now time.Time, hello frame.Hello, bufferBytes int, notify func()) *Consumer {
	return &Consumer{greeting: hello, notify: notify, budget: credit.Budget{Bytes: bufferBytes}, remotes: map[uint64]*remote{}, connectedAt: now}
}

// Schema returns the exchange's, once a daemon has declared it.
func (c *Consumer) Schema() (schema string, known bool) { return c.declaration.Schema, c.gate != nil }

// Err returns why the consumer has failed, or nil.
func (c *Consumer) Err() error { return c.err }

func (c *Consumer) declare(d frame.Declaration, by string) error {
	name, index := c.greeting.Exchange, c.greeting.Position.Index
	if c.gate != nil {
		if err := rules.Conflict(name, c.declaration, c.declaredBy, d, by); err != nil {
			return err
		}
		return nil
	}
	if err := rules.CheckDeclaration(d); err != nil {
		return err
	}
	if err := rules.CheckConsumer(name, d, index); err != nil {
		return err
	}
	c.declaration, c.declaredBy = d, by
	c.gate = credit.NewGate(&c.budget, rules.ConsumerCredit, rules.LargestFrame(d))
	c.notify()
	if d.Producers == 0 {
		return nil
	}
	first, end := rules.Routing(d).Inputs(index)
	c.firstInput, c.inputs, c.valve = first, make([]*remote, end-first), valve.New(end-first)
	for _, p := range c.known { // rows that came before any declaration
		if err := c.seat(p); err != nil {
			return err
		}
	}
	return nil
}

// atEnd reports whether all input has been handed out.
func (c *Consumer) atEnd() bool {
	return c.events.Len() == 0 && (c.complete || len(c.inputs) > 0 && c.ended == len(c.inputs))
}

// finish is for a consumer at its end with everything confirmed. It lingers until its
// producers know, because they would have nobody to ask if their daemon died now.
func (c *Consumer) finish(now time.Time) {
	if c.finishedAt.IsZero() {
		c.finishedAt = now
	}
	mayAsk := func(p *remote) bool {
		if p == nil || p.seen.Done || p.source == nil || p.source.retired {
			return false
		}
		// The daemon drops a link that it has not heard for a timeout, and its bytes take less
		// than another. So if it is still heard after two, it has the confirmation.
		patience := p.source.heardAt.Add(-2 * c.greeting.Timeout)
		return p.source.phase != phaseUp || c.finishedAt.After(patience) || p.source.upAt.After(patience)
	}
	if now.Sub(c.finishedAt) > c.greeting.Grace || !slices.ContainsFunc(c.inputs, mayAsk) {
		c.leave(now, frame.Errorf(frame.CodeFinished, "the consumer has confirmed all its input"))
	}
}

func (c *Consumer) leave(now time.Time, word *frame.Error) {
	c.leaving = true
	for _, s := range c.sources {
		if s.phase >= phaseUp {
			s.leave(now, word)
		} else {
			s.retire()
		}
	}
	c.notify()
}

// Close leaves without confirming anything more. Gone then says when that is done.
func (c *Consumer) Close(now time.Time) {
	if c.err == nil && c.atEnd() && !c.holding {
		c.Confirm(0)
		c.finish(now)
	} else {
		c.Fail(now, ErrClosed)
	}
}

// Gone reports whether the consumer has left every daemon.
func (c *Consumer) Gone() bool {
	return c.leaving && !slices.ContainsFunc(c.sources, func(s *Source) bool { return !s.retired })
}

// Fail ends the consumer with err, unless it has failed or is leaving already.
func (c *Consumer) Fail(now time.Time, err error) {
	if c.err == nil && !c.leaving {
		c.err = err
		c.leave(now, frame.Errorf(frame.CodeLeaving, "%v", err))
	}
}

// exhausted is what Next says when it has nothing to hand out.
func (c *Consumer) exhausted(now time.Time) error {
	switch {
	case c.atEnd() && c.holding:
		return io.EOF
	case c.atEnd():
		if c.finish(now); c.Gone() {
			return io.EOF
		}
	case c.pressed && c.holding:
		c.pressed = false
		return ErrConfirmNeeded
	}
	c.pressed = false
	return ErrEmpty
}

// Tick runs the timers, and returns how soon to call again.
func (c *Consumer) Tick(now time.Time) time.Duration {
	for _, s := range c.sources {
		s.tick(now)
		if s.phase == phaseUp {
			c.connectedAt = now
			if len(s.unreported) > 0 || s.freed > 0 {
				s.wake()
			}
		}
	}
	c.sources = slices.DeleteFunc(c.sources, func(s *Source) bool { return s.retired && !s.listed })
	if !c.finishedAt.IsZero() {
		c.finish(now)
	} else if err := c.overdue(now); err != nil {
		c.Fail(now, err)
	}
	return tickFor(c.greeting.Timeout)
}

// overdue returns an error for whoever has been absent for too long.
func (c *Consumer) overdue(now time.Time) error {
	if c.atEnd() {
		return nil
	}
	if err := c.expireRemotes(now); err != nil {
		return err
	}
	grace := c.greeting.Grace
	if !c.connectedAt.IsZero() && now.Sub(c.connectedAt) > grace && !slices.ContainsFunc(c.inputs, (*remote).running) {
		return fmt.Errorf("%w: gave up on %s after %v", ErrUnavailable, c.WaitingFor(), grace)
	}
	if unmet := c.unmet(); unmet != "" && !c.doubtSince.IsZero() && now.Sub(c.doubtSince) > grace {
		return frame.Errorf(frame.CodeProducerLost,
			"nothing is known of %s of exchange %q after %v: if it has finished, the record of that was lost with this consumer's predecessor", unmet, c.greeting.Exchange, grace)
	}
	return nil
}

func (c *Consumer) unmet() string {
	var indexes []int
	for i, p := range c.inputs {
		if p == nil {
			indexes = append(indexes, c.firstInput+i)
		}
	}
	return list("producer", indexes)
}

// WaitingFor names who is absent, or returns "".
func (c *Consumer) WaitingFor() string {
	if c.leaving {
		return ""
	}
	var absent []string
	connected := slices.ContainsFunc(c.sources, func(s *Source) bool { return s.phase >= phaseUp })
	for _, s := range c.sources {
		needed := !connected || slices.ContainsFunc(c.known, func(p *remote) bool { return p.source == s && p.running() })
		if s.phase < phaseUp && !s.retired && needed && len(absent) < 4 {
			absent = append(absent, s.describe())
		}
	}
	switch unmet := c.unmet(); {
	case !connected && len(absent) == 0:
		return strings.TrimSpace("a daemon " + c.Unresolved)
	case connected && c.gate == nil:
		return "a producer to declare the exchange"
	case unmet != "":
		absent = append(absent, unmet)
	}
	return strings.Join(absent, " and ")
}
