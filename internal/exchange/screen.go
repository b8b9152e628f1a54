package exchange

import (
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/history"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// Without a run id, a name does not say which run a newcomer belongs to. What this daemon
// holds under the name may be left over from a run whose end it missed. So a newcomer is
// screened, by this evidence, in this order:
//
//  1. Another daemon saw the run end, and the newcomer passes that on. The run ends here too.
//  2. The newcomer's lifetime overlaps those of the run's clients, or it has met one of
//     the run's producers at another daemon. It belongs to the run.
//  3. A later producer claims an index or a declaration that is taken, or a run of this name
//     has ended since these producers started. The leftovers are dropped.
//  4. A later producer is at work, and nothing contradicts the leftovers for a while. The
//     consumer takes them over, and is told what it inherits.
//
// Until one of these holds, a consumer is told to wait.

const (
	// answerTime is how long a consumer that belongs waits for its other daemons to answer.
	answerTime = time.Second
	// maxProbes is how many links are asked at once for proof of life.
	maxProbes = 8
)

// screening is a run's state for that.
type screening struct {
	candidate                 candidate // for the channels that hold nothing
	lifetimes                 history.Lifetimes
	challengedAt              time.Time // when a later producer last contradicted the leftovers
	contradicted              time.Time // when the client that it contradicted started
	strangerSince, strangerAt time.Time // since when consumers that nobody vouches for have kept asking, and when last
	hadConsumer               bool      // one has come, even if it was told to wait
	inherited                 bool      // one has taken leftovers over

	followsInherited bool // that happened in the run before, which has just ended
}

// candidate is the latest of the consumers that are being told to wait for a channel.
type candidate struct {
	client
	since   time.Time // when it last had a reason to wait other than time
	askedAt time.Time
}

// screens reports whether clients are screened, given whether they have the runs feature.
func (r *run) screens(runs bool) bool { return runs && r.key.ID == "" && r.kind.hasEnd() }

// probe asks for proof of life from clients that started before a gap.
func (r *run) probe(now time.Time, newcomer *client) {
	if !r.screens(true) {
		return
	}
	n := 0
	for c := range r.clients {
		switch {
		case c.link == nil:
		case !c.runs: // it cannot answer, so being connected has to do
			r.lifetimes.Add(c.born, now)
		case !c.link.probed && (c == newcomer || n < maxProbes && r.lifetimes.Gap(c.born, newcomer.born)):
			c.link.heartbeat(now)
			n++
		}
	}
}

// screen returns why a client that is new to the run must wait or go, or nil. It may end the run.
func (r *run) screen(now time.Time, c *client, hello wire.Hello) *frame.Error {
	if r.key.ID != "" || !hello.Consumer || r.endIfOver(hello) || !r.screens(c.runs) {
		return nil
	}
	r.hadConsumer = true
	r.probe(now, c)
	left := r.leftovers(c, hello)
	if left.vouched {
		r.lifetimes.Add(left.since, c.born)
	}
	if left.since.IsZero() || left.vouched {
		away := func(c *channel) bool {
			return c.holder != nil && (c.holder.link == nil || c.index == hello.Position.Index && !hello.Member()) || c.holder == nil && c.owner != nil
		}
		if hello.Unanswered && hello.Age < answerTime && slices.ContainsFunc(r.channels, away) {
			return frame.Retryf(frame.CodeWait, "another daemon may know that this run of %s is over", r)
		}
		return nil
	}
	return r.screenStranger(now, c, hello, left)
}

// screenStranger is for a consumer that nobody vouches for.
func (r *run) screenStranger(now time.Time, c *client, hello wire.Hello, left leftovers) *frame.Error {
	if left.contradicted.IsZero() && now.Sub(r.challengedAt) < history.Doubt {
		left.contradicted = r.contradicted
	}
	challenged := !left.contradicted.IsZero()
	if now.Sub(r.strangerAt) > history.Doubt {
		r.strangerSince = now
	}
	r.strangerAt = now
	waited := min(hello.Age, now.Sub(r.strangerSince)) >= history.Doubt
	switch {
	case challenged && (waited || !left.connected):
		word := frame.Errorf(frame.CodeFenced, "a new run of %s has taken the name, while no client of this one could be heard", r)
		r.drop(func(o *client) *frame.Error {
			if r.lifetimes.Gap(o.born, c.born) && !r.lifetimes.Gap(left.contradicted, o.born) {
				return word
			}
			return errRestart
		})
		return nil
	case left.outlived && waited:
		r.drop(everyone(errRestart))
		return nil
	case hello.Fresh && waited && left.concern:
		return r.notFresh("an earlier run has left its progress here")
	}
	if r.undelivered() == 0 {
		r.quietSince = now // it may yet turn out to need what is here
	}
	if r.mayTakeOver(now, c, hello, challenged || left.outlived) {
		r.takeOver(c, left)
		return nil
	}
	return frame.Retryf(frame.CodeWait, "%s holds what earlier clients left, and none of them is alive to say that this consumer belongs with them: waiting for a producer to show whether this is a new run. To be sure of one, use a run id (--run), or shuffled cancel", r)
}

// mayTakeOver reports whether a later producer has been at work for long enough, with
// every daemon answering, that a rival for the leftovers would have shown itself.
func (r *run) mayTakeOver(now time.Time, c *client, hello wire.Hello, doomed bool) bool {
	latest := &r.candidate // none of the leftovers are for it
	if ch, _ := r.channelAt(c.id.Index); ch != nil {
		latest = &ch.candidate
	} else if r.declared() {
		return false
	}
	switch {
	case doomed: // it must not be told if they fail first
		*latest = candidate{}
		return false
	case c.id.Started < latest.id.Started && now.Sub(latest.askedAt) < history.Doubt:
		return false
	}
	atWork := len(hello.Met) > 0 || slices.ContainsFunc(r.producers, func(p *producer) bool {
		return p.link != nil && (hello.Member() || p.receipts.Cursor(c.id.Index) != nil) && !r.lifetimes.Gap(p.born, c.born)
	})
	if latest.id.Incarnation != c.id.Incarnation || !atWork || hello.Unanswered && hello.Age < hello.Grace/2 {
		*latest = candidate{client: *c, since: now}
	}
	latest.askedAt = now
	return now.Sub(latest.since) >= history.Doubt
}

// takeOver joins the leftovers to the newcomer's run. Marking their batches as inherited
// is what makes every consumer tell its application.
func (r *run) takeOver(c *client, left leftovers) {
	for _, p := range r.producers {
		if r.lifetimes.Gap(p.born, c.born) {
			for _, ch := range p.outputs() {
				p.inherit(ch)
			}
		}
	}
	r.lifetimes.Add(left.since, c.born)
	r.inherited = true
	r.log(r.hub.Log.Warn()).Str("client", c.label).Msg("a consumer took over what earlier clients left")
}

func (r *run) notFresh(why string) *frame.Error {
	return frame.Errorf(frame.CodeConflict, "a fresh start (--fresh) on %s was refused, because %s: use a new run id (--run), or end the other run with shuffled cancel", r, why)
}

// leftovers describes what a run holds from before the last gap that precedes a newcomer.
type leftovers struct {
	since        time.Time // when the first of their owners started; zero if there are none
	concern      bool      // some of them are for the newcomer's channel
	connected    bool      // a link from that time is still open
	vouched      bool      // the newcomer has met one of their producers
	contradicted time.Time // it has met another on the index of one that started then; or zero
	outlived     bool      // a run of the name has ended since one of them started
}

func (r *run) leftovers(c *client, hello wire.Hello) (left leftovers) {
	met := make(map[int]uint64, len(hello.Met))
	for _, m := range hello.Met {
		met[m.Index] = m.Incarnation
	}
	add := func(born time.Time, id frame.Position) {
		if left.since.IsZero() || born.Before(left.since) {
			left.since = born
		}
		other, ok := met[id.Index]
		left.vouched = left.vouched || other == id.Incarnation
		if ok && other != id.Incarnation {
			left.contradicted = born
		}
		left.outlived = left.outlived || id.Started <= hello.History.EndedAt
	}
	for _, p := range r.producers {
		if r.lifetimes.Gap(p.born, c.born) {
			add(p.born, p.id)
			left.concern = left.concern || p.receipts.Cursor(c.id.Index) != nil
		}
	}
	for _, ch := range r.channels {
		if ch.ends.ReportCount() > 0 && r.lifetimes.Gap(ch.reportedSince, c.born) {
			left.concern = left.concern || ch.index == c.id.Index
			for _, report := range ch.ends.Reports() {
				add(ch.reportedSince, report)
			}
		}
	}
	for o := range r.clients {
		left.connected = left.connected || o.link != nil && r.lifetimes.Gap(o.born, c.born)
	}
	return left
}

// endIfOver ends the run if the newcomer's history names one of its clients.
func (r *run) endIfOver(hello wire.Hello) bool {
	past := hello.History
	if len(past.Finished)+len(past.Failed) == 0 {
		return false
	}
	states := map[uint64]state{}
	for _, incarnation := range past.Finished {
		states[incarnation] = finished
	}
	for _, incarnation := range past.Failed {
		states[incarnation] = failed
	}
	var s state
	var born time.Time
	match := func(incarnation uint64, at time.Time) {
		if states[incarnation] != waiting && !at.Before(born) {
			s, born = states[incarnation], at
		}
	}
	for c := range r.clients {
		match(c.id.Incarnation, c.born)
	}
	if ch, _ := r.channelAt(hello.Position.Index); ch != nil {
		for _, report := range ch.ends.Reports() {
			match(report.Incarnation, ch.reportedSince)
		}
	}
	if s == waiting {
		return false
	}
	word := r.alreadyFinished()
	if s == failed {
		word = frame.Errorf(frame.CodeProducerLost, "%s has failed at another daemon", r)
	}
	o := outcome{wordFor: func(c *client) *frame.Error {
		switch named := states[c.id.Incarnation]; {
		case named == finished:
			return errFinished
		case named == failed || c.id.Started <= past.EndedAt && !r.lifetimes.Gap(born, c.born):
			return word
		}
		return errRestart
	}}
	o.ending.History.EndedAt = past.EndedAt
	r.log(r.hub.Log.Info()).Msg("dropped a run that ended at another daemon")
	r.end(s, o)
	return true
}

// screenConflict is for a client that is refused because of one that started at since. If
// there is a gap between them, the refusal waits for a consumer to bring evidence.
func (r *run) screenConflict(now time.Time, c *client, hello wire.Hello, since time.Time, refusal *frame.Error) *frame.Error {
	if !r.screens(c.runs) {
		return refusal
	}
	r.probe(now, c)
	if !r.lifetimes.Gap(since, c.born) || !r.hadConsumer && hello.Age >= history.Doubt {
		return refusal
	}
	r.challengedAt, r.contradicted = now, since
	return frame.Retryf(frame.CodeWait, "earlier clients have left their progress here, and this producer is waiting for a consumer to show whether this is a new run (%s)", refusal.Message)
}
