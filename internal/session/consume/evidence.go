package consume

import (
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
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
	for _, p := range c.met() {
		if len(h.Met) < maxEvidence {
			h.Met = append(h.Met, wire.Met{Index: p.Index, Incarnation: p.Incarnation})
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
	for _, p := range c.met() {
		c.checkNotOver(now, s, p.Incarnation)
	}
	for _, p := range slices.Collect(c.rows) { // a member may lose channels meanwhile
		c.checkNotOver(now, s, p.seen.Incarnation)
	}
}

// met returns the producers that hold their indexes, as far as the consumer knows.
func (c *Consumer) met() (all []frame.Position) {
	if c.group != nil {
		return c.group.met
	}
	rows := c.channels[0].inputs
	if c.gate == nil {
		rows = c.channels[0].known
	}
	for _, p := range rows {
		if p != nil {
			all = append(all, p.seen)
		}
	}
	return all
}

// hearOf notes a producer that a daemon has named to a member, which may have no partition yet.
func (g *membership) hearOf(now time.Time, s *Source, p frame.Position) {
	i, found := slices.BinarySearchFunc(g.met, p.Index, func(o frame.Position, index int) int { return o.Index - index })
	if !found {
		g.met = slices.Insert(g.met, i, p)
	} else if rules.Supersedes(p, g.met[i]) {
		g.met[i] = p
	}
	if g.c.checkHistories(now, p.Incarnation); !g.c.open() {
		s.shown.producers[p.Incarnation] = true
	}
}

// shown is what one daemon has told a member of a run in progress, on any connection.
type shown struct {
	declaration bool
	producers   map[uint64]bool // by incarnation
	changes     int             // of the member's coordinator, when the last such connection ended
}

// mayHaveOutlived reports whether the daemon of s has finished the member's run, and the coordinator
// may be serving the name's next one, whose partitions must not pass for ended.
func (g *membership) mayHaveOutlived(s *Source) bool {
	return s.finished && g.c.greeting.Run == "" && s.shown.changes != g.changes
}

// wasIn reports whether the daemon of s had let the member into the run that it now calls finished.
// It would have said so as a success, if the link had been up. A coordinator's word does not count,
// since that may have been about to find the member late.
func (g *membership) wasIn(s *Source) bool {
	named := slices.ContainsFunc(s.history.Finished, func(incarnation uint64) bool { return s.shown.producers[incarnation] })
	return !g.coordinatesAt(s) && s.daemon != g.daemon && (named || g.c.greeting.Run != "" && s.shown.declaration)
}

func (c *Consumer) checkHistories(now time.Time, incarnation uint64) {
	for _, s := range c.sources {
		c.checkNotOver(now, s, incarnation)
	}
}

// checkNotOver fails a consumer that has been let into a run which the daemon of s saw end.
func (c *Consumer) checkNotOver(now time.Time, s *Source, incarnation uint64) {
	switch {
	case c.readToEnd():
	case slices.Contains(s.history.Failed, incarnation):
		c.refused(now, s, frame.Errorf(frame.CodeProducerLost, "this consumer has joined a run of %s that has failed: to start a new one, start it again", c.title()))
	case slices.Contains(s.history.Finished, incarnation) && (!c.hasRead || c.group != nil):
		c.refused(now, s, frame.Errorf(frame.CodeAlreadyFinished, "this consumer has joined a run of %s that finished without it: to start a new one, start it again", c.title()))
	}
}
