package consume

import (
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// Daemons do not talk to each other, so a consumer without a run id is what tells each of
// them what the others know: which producers are at work, and which runs are over.

// maxEvidence bounds each list in a Hello.
const maxEvidence = 1024

// addEvidence fills in what the daemon of s needs to tell which run the consumer belongs to.
func (c *Consumer) addEvidence(h *wire.Hello, s *Source) {
	if h.Run != "" {
		return
	}
	rows := c.inputs
	if c.gate == nil {
		rows = c.known
	}
	for _, p := range rows {
		if p != nil && len(h.Met) < maxEvidence {
			h.Met = append(h.Met, wire.Met{Index: p.seen.Index, Incarnation: p.seen.Incarnation})
		}
	}
	h.Unanswered = slices.ContainsFunc(c.names, func(addrs []string) bool { return len(addrs) == 0 })
	for _, o := range c.sources {
		h.Unanswered = h.Unanswered || o != s && !o.Connected() && !o.Waiting() && !o.Retired() && !o.Shadowed()
		past := &h.History
		past.EndedAt = max(past.EndedAt, o.history.EndedAt)
		past.Finished, past.Failed = appendSome(past.Finished, o.history.Finished), appendSome(past.Failed, o.history.Failed)
	}
}

func appendSome(to, more []uint64) []uint64 {
	return append(to, more[:min(len(more), maxEvidence-len(to))]...)
}

// learn takes in a daemon's history of the exchange's name.
func (c *Consumer) learn(now time.Time, s *Source, h wire.History) {
	s.history = h
	for _, p := range c.known {
		c.checkNotOver(now, s, p)
	}
}

// checkNotOver fails a consumer that has been let into a run which the daemon of s saw end.
func (c *Consumer) checkNotOver(now time.Time, s *Source, p *row) {
	switch incarnation := p.seen.Incarnation; {
	case c.hasRead && c.allEnded():
	case slices.Contains(s.history.Failed, incarnation):
		c.refused(now, s, frame.Errorf(frame.CodeProducerLost, "this consumer has joined a run of %s that has failed: to start a new one, start it again", c.title()))
	case slices.Contains(s.history.Finished, incarnation) && !c.hasRead:
		c.refused(now, s, frame.Errorf(frame.CodeAlreadyFinished, "this consumer has joined a run of %s that finished without it: to start a new one, start it again", c.title()))
	}
}
