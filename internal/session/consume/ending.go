package consume

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// atEnd reports whether all input has been handed out.
func (c *Consumer) atEnd() bool { return c.events.Len() == 0 && c.inputEnded() }

// inputEnded reports whether nothing more will come. For a member, that is of the whole group.
func (c *Consumer) inputEnded() bool {
	if c.group != nil {
		return c.group.ended()
	}
	return c.channels[0].exhausted()
}

// readToEnd reports whether the consumer has itself read part of an input that has ended.
func (c *Consumer) readToEnd() bool { return c.hasRead && c.group == nil && c.channels[0].allEnded() }

// exhausted is what Advance says when it has nothing to hand out.
func (c *Consumer) exhausted(now time.Time) error {
	c.group.reportEnds(now)
	requested := c.confirmRequested
	c.confirmRequested = false
	switch {
	case c.atEnd() && c.holding:
		return c.endOfInput()
	case c.atEnd():
		if c.finish(now); c.Gone() {
			return c.endOfInput()
		}
	case requested && c.holding:
		return ErrConfirmNeeded
	}
	return ErrEmpty
}

func (c *Consumer) endOfInput() error {
	c.toldEnd = true
	return io.EOF
}

// finish is for a consumer at its end with everything confirmed. It leaves once nobody can need it.
func (c *Consumer) finish(now time.Time) {
	if c.finishedAt.IsZero() {
		c.finishedAt = now
	}
	free := c.group == nil && !c.channels[0].lingers(now) || c.group != nil && c.group.dismissed()
	if free || now.Sub(c.finishedAt) > c.greeting.Grace {
		c.leave(now, frame.Errorf(frame.CodeFinished, "the consumer has confirmed all its input"))
	}
}

// lingers is for a channel whose input is all confirmed. It must be kept until its producers
// know, because they would have nobody to ask if their daemon died now.
func (ch *channel) lingers(now time.Time) bool {
	c := ch.c
	if ch.finishedAt.IsZero() {
		ch.finishedAt = now
	}
	// A daemon drops a link that it has not heard for a timeout, and its bytes take less than
	// another. So if it is still heard after two, it has the confirmation.
	mayNotKnow := func(s *Source) bool {
		patience := s.HeardAt().Add(-2 * c.greeting.Timeout)
		return !s.Retired() && (ch.finishedAt.After(patience) || !s.HeardSince(patience))
	}
	mayAsk := func(p *row) bool {
		switch {
		case p == nil || p.seen.Done:
			return false
		case p.source == nil: // its End was inherited, and any daemon may be its own
			return slices.ContainsFunc(c.sources, mayNotKnow)
		}
		return mayNotKnow(p.source)
	}
	// A consumer that has only inherited may yet hear that the run was over before it came.
	unheard := !c.hasRead && slices.ContainsFunc(c.sources, func(s *Source) bool { return !s.Tried() && !s.Retired() })
	return now.Sub(ch.finishedAt) <= c.greeting.Grace && (unheard || slices.ContainsFunc(ch.inputs, mayAsk))
}

// leave says word to every daemon. One that fails the run is worth connecting for.
func (c *Consumer) leave(now time.Time, word *frame.Error) {
	if c.farewell != nil {
		return
	}
	c.farewell = word
	for _, s := range c.sources {
		if s.Connected() || rules.FailsRun(word.Code) && !s.Retired() {
			s.Leave(now, word)
		} else {
			s.Retire()
		}
	}
	c.notify()
}

// Close leaves without confirming the record that was handed out last. Gone then says
// when that is done.
func (c *Consumer) Close(now time.Time) {
	c.stopReading()
	for c.unread = nil; c.nextSpan(); { // their memory may be about to go
		c.unread = nil
	}
	if c.err == nil && c.atEnd() && !c.holding {
		c.finish(now)
	} else {
		c.Fail(now, session.ErrClosed)
	}
}

// Gone reports whether the consumer has left every daemon.
func (c *Consumer) Gone() bool {
	return c.farewell != nil && !slices.ContainsFunc(c.sources, func(s *Source) bool { return !s.Retired() })
}

// Fail ends the consumer with err, unless it has failed or is leaving already. The run goes
// on, for a replacement.
func (c *Consumer) Fail(now time.Time, err error) {
	c.failWith(now, err, frame.Errorf(frame.CodeLeaving, "%v", err))
}

func (c *Consumer) failWith(now time.Time, err error, word *frame.Error) {
	if c.farewell == nil {
		c.err = err
		c.leave(now, word)
	}
}

// Abort fails the whole run, unless the consumer has failed or finished already. It reports whether
// it did.
func (c *Consumer) Abort(now time.Time, reason string) bool {
	if c.stopReading(); c.farewell != nil || !c.finishedAt.IsZero() {
		return false
	}
	c.failWith(now, fmt.Errorf("%w: %s", session.ErrClosed, reason),
		frame.Errorf(frame.CodeConsumerLost, "%s of %s failed: %s", rules.ConsumerName(c.greeting.Member(), c.greeting.Position.Index, c.greeting.Label), c.title(), reason))
	return true
}

// AbortErr says, once the consumer is gone, why its abort has not failed the run.
func (c *Consumer) AbortErr() error {
	err := fmt.Errorf("%w: no daemon could be told, so producers will wait for their grace period", session.ErrUnavailable)
	for _, s := range c.sources {
		switch {
		case s.Answered() && s.Features()&wire.FeatureRuns != 0:
			return nil
		case errors.Is(s.LastErr(), frame.CodeStored): // no producer waits for a reader
			return nil
		case s.Answered():
			err = frame.Errorf(frame.CodeUnsupported, "the daemon at %s is too old to let a consumer fail the job (it lacks the runs feature), so producers will wait for their grace period", s.Addr)
		}
	}
	return err
}

// refused handles a daemon's final word.
func (c *Consumer) refused(now time.Time, s *Source, word *frame.Error) {
	err := fmt.Errorf("daemon at %s: %w", s.Addr, word)
	switch {
	case c.group != nil && (word.Code == frame.CodeFinished || word.Code == frame.CodeAlreadyFinished):
		c.group.runFinished(now, s, word)
	case word.Code == frame.CodeFinished && c.gate == nil: // all that came before that word was lost
		c.Fail(now, frame.Errorf(frame.CodeAlreadyFinished, "an earlier consumer had read all the input of this one's index, and %s is over", c.title()))
	case word.Code == frame.CodeFinished, word.Code == frame.CodeAlreadyFinished && c.readToEnd():
		c.channels[0].finishedAccordingTo(s)
	case word.Code == frame.CodeCancelled, rules.FailsRun(word.Code) && !c.open():
		c.failWith(now, err, word) // so that the other daemons' producers hear why
	default:
		c.Fail(now, err)
	}
}

// finishedAccordingTo handles a daemon's word that the channel's holders have confirmed the
// End of every producer. That is news only if it was a predecessor that confirmed them.
func (ch *channel) finishedAccordingTo(s *Source) {
	for _, p := range ch.known {
		if p.source == s && !p.seen.Done {
			if p.seen.Done, p.confirmed.Done = true, true; p.confirmed.Ended {
				ch.c.spread(p, s)
			}
		}
	}
	if ch.complete || slices.ContainsFunc(ch.inputs, func(p *row) bool { return p.running() && p.source != s }) {
		return
	}
	ch.complete = true
	for i, p := range ch.inputs {
		if p == nil { // the word about it was lost with a connection
			ch.tell(EventInherited, &row{seen: frame.Position{Index: ch.firstInput + i, Ended: true}})
		}
	}
}
