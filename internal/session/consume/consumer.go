// Package consume is a consumer's protocol logic: credit, deduplication, confirmation and
// the merging of events.
package consume

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/shuffled-dev/shuffled/credit"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/ring"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// ErrEmpty means that a consumer has nothing to hand out until it is notified.
var ErrEmpty = errors.New("nothing has arrived")

// ErrConfirmNeeded tells a manual consumer's application that producers are blocked.
var ErrConfirmNeeded = errors.New("producers are waiting for this consumer to confirm what it holds")

// Consumer is one incarnation of a consumer, after Flink's InputGate. It reads its
// channels from any number of sources and merges them in the order of arrival.
type Consumer struct {
	reading reading

	// Unresolved says why the driver has found no address, for messages.
	Unresolved string

	greeting      wire.Hello
	startAt       time.Time
	notify, hurry func()
	sources       []*Source
	names         [][]string // the addresses behind each name that it was given
	budget        credit.Budget
	gate          *credit.Gate // nil until the first declaration

	declaration frame.Declaration
	declaredBy  string

	chunks  ring.Queue[chunk] // received and not begun
	spans   ring.Queue[span]  // of those, and the rest of current
	current chunk
	rest    []byte   // of current, after the span that is being read
	unread  []byte   // of that span
	from    *channel // whose span it is

	channels []*channel // that it holds: one, unless it is a member
	group    *membership
	events   ring.Queue[Event]
	untold   [EventInherited + 1]int

	ahead            []*row     // seen beyond what is confirmed
	atBarrier        []*channel // have resolved a barrier that is not confirmed
	holding          bool       // the application has been handed something that is not confirmed
	hasRead          bool       // it has read something itself, and not only inherited
	confirmRequested bool

	connectedAt time.Time // when a daemon was last connected
	relieved    bool      // the last one left in good order, after a producer of its own had ended
	finishedAt  time.Time
	toldEnd     bool         // the application has had io.EOF
	farewell    *frame.Error // set once it is leaving
	err         error
}

// New returns a fixed consumer with no sources. Hello must be valid.
func New(now time.Time, hello wire.Hello, bufferBytes int, driver session.Driver) *Consumer {
	c := newConsumer(now, hello, bufferBytes, driver)
	c.addChannel(now, hello.Position.Index)
	return c
}

func newConsumer(now time.Time, hello wire.Hello, bufferBytes int, driver session.Driver) *Consumer {
	return &Consumer{
		greeting: hello, startAt: now, notify: driver.Notify, hurry: driver.Hurry,
		budget: credit.Budget{Bytes: bufferBytes}, connectedAt: now,
	}
}

// Err returns why the consumer has failed, or nil.
func (c *Consumer) Err() error { return c.err }

func (c *Consumer) title() string { return rules.Title(c.greeting.Exchange, c.greeting.Run) }

func (c *Consumer) declare(now time.Time, d frame.Declaration, by string) error {
	name, index := c.greeting.Exchange, c.greeting.Position.Index
	if err := rules.CheckDeclaration(d); err != nil {
		return err
	}
	if c.gate != nil {
		if err := rules.Conflict(name, c.declaration, c.declaredBy, d, by); err != nil {
			return err
		}
		if rules.Completes(d, c.declaration) {
			c.declaration, c.declaredBy = d, by
			c.notify()
		}
		return nil
	}
	if err := rules.CheckConsumer(name, d, index); err != nil {
		return err
	}
	c.declaration, c.declaredBy = d, by
	c.gate = credit.NewGate(&c.budget, rules.ConsumerCredit, rules.LargestFrame(d))
	c.notify()
	for _, ch := range c.channels {
		if err := ch.wire(now); err != nil {
			return err
		}
	}
	return nil
}

// open reports whether the exchange is known to be an open one.
func (c *Consumer) open() bool { return c.gate != nil && c.declaration.Producers == 0 }

// rows yields those of every channel.
func (c *Consumer) rows(yield func(*row) bool) {
	for _, ch := range c.channels {
		for _, p := range ch.known {
			if !yield(p) {
				return
			}
		}
	}
}

func (c *Consumer) anyRow(matches func(*row) bool) bool {
	for p := range c.rows {
		if matches(p) {
			return true
		}
	}
	return false
}

// Tick runs the timers, and returns how soon to call again.
func (c *Consumer) Tick(now time.Time) time.Duration {
	next := min(c.followReading(now), session.TickFor(c.greeting.Timeout))
	for _, s := range c.sources {
		s.CheckTimers(now)
		if s.Up() {
			c.connectedAt = now
			if len(s.unreported) > 0 || s.freed > 0 {
				s.Wake()
			}
		}
	}
	c.dropUnlisted()
	c.group.tick(now)
	if !c.finishedAt.IsZero() {
		c.finish(now)
	} else if err := c.overdue(now); err != nil {
		c.Fail(now, err)
	}
	return next
}

// overdue returns an error for whoever has been absent for too long.
func (c *Consumer) overdue(now time.Time) error {
	if c.inputEnded() { // however long the application takes over its last events
		return nil
	}
	for _, ch := range c.channels {
		if err := ch.overdue(now); err != nil {
			return err
		}
	}
	grace := c.greeting.Grace
	if now.Sub(c.connectedAt) > grace && !slices.ContainsFunc(c.channels, (*channel).running) && !c.expectsAnotherDaemon() {
		var last error
		for _, s := range c.sources {
			last = errors.Join(last, s.LastErr())
		}
		return session.Unavailable(c.WaitingFor(), grace, last)
	}
	return nil
}

// expectsAnotherDaemon reports whether the daemons so far were sidecars that have done their
// work, and the consumer has been given a name at which the next has yet to start.
func (c *Consumer) expectsAnotherDaemon() bool {
	return c.relieved && slices.ContainsFunc(c.names, func(addrs []string) bool {
		return !slices.ContainsFunc(c.sources, func(s *Source) bool { return s.Welcomed() && slices.Contains(addrs, s.Addr) })
	})
}

// WaitingFor names who is absent, or returns "".
func (c *Consumer) WaitingFor() string {
	if c.farewell != nil {
		return ""
	}
	var absent []string
	connected := slices.ContainsFunc(c.sources, (*Source).Connected)
	for _, s := range c.sources {
		needed := !connected || s.Waiting() || c.group.coordinatesAt(s) || c.anyRow(func(p *row) bool { return p.source == s && p.running() })
		if !s.Connected() && !s.Retired() && needed && len(absent) < 4 {
			absent = append(absent, s.Describe())
		}
	}
	producers := ""
	for _, ch := range c.channels {
		producers = cmp.Or(producers, ch.unmet())
	}
	switch {
	case !connected && len(absent) == 0:
		return strings.TrimSpace("a daemon " + c.Unresolved)
	case connected && c.gate == nil:
		producers = "a producer to declare the exchange"
	}
	for _, s := range c.sources {
		if explained := s.Explain(producers); explained != producers {
			producers = explained
			break
		}
	}
	if producers != "" {
		absent = append(absent, producers)
	}
	return strings.Join(absent, " and ")
}
