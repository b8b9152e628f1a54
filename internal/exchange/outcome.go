package exchange

import (
	"cmp"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/history"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// endingMemory is the least time for which a run's ending is remembered, room allowing.
const endingMemory = time.Hour

var (
	errFinished = frame.Errorf(frame.CodeFinished, "all is confirmed")
	errRestart  = frame.Retryf(frame.CodeWait, "the daemon has dropped what an earlier run left under this name")
)

// outcome is what is to be said and remembered when a run that has ended is freed.
type outcome struct {
	// wordFor returns a client's last word. One with the retry flag is for a client that is
	// not part of what has ended, and starts again as it would after the daemon's restart.
	wordFor func(*client) *frame.Error
	trouble *frame.Error // for status
	// unattended says that no client was there to vouch for the consumers that were told to
	// wait. They may belong to the run, so they hear how it ended.
	unattended bool
	ending     history.Ending
}

func everyone(word *frame.Error) func(*client) *frame.Error {
	return func(*client) *frame.Error { return word }
}

func (r *run) log(e *zerolog.Event) *zerolog.Event {
	if e.Str("exchange", r.key.Name); r.key.ID != "" {
		e.Str("run", r.key.ID)
	}
	return e
}

func (r *run) end(s state, o outcome) {
	if !r.ended() {
		r.state, r.outcome = s, o
		r.changed()
	}
}

// drop forgets the run, as a restart of the daemon would.
func (r *run) drop(wordFor func(*client) *frame.Error) { r.end(dropped, outcome{wordFor: wordFor}) }

func (r *run) alreadyFinished() *frame.Error {
	return frame.Errorf(frame.CodeAlreadyFinished, "%s finished without this client: to run the job again, give it a new run id (--run)", r)
}

func (r *run) finish() {
	r.log(r.hub.Log.Info()).Uint64("records", r.records).Msg("exchange finished")
	o := outcome{wordFor: everyone(errFinished)}
	if r.key.ID != "" {
		o.ending.Word = r.alreadyFinished()
	}
	r.end(finished, o)
}

// fail ends the run because of a client, for all that can be part of the same run as it.
func (r *run) fail(why *frame.Error, culprit *client) {
	o := outcome{trouble: why, unattended: culprit.link == nil}
	if why.Code != frame.CodeCancelled || r.key.ID != "" {
		o.ending.Word = why
	}
	_, o.ending.Alive = r.lifetimes.Around(culprit.born)
	o.wordFor = func(c *client) *frame.Error {
		if r.screens(c.runs) && culprit.runs && r.lifetimes.Gap(culprit.born, c.born) {
			return errRestart
		}
		return why
	}
	r.failWith(o)
}

func (r *run) failWith(o outcome) {
	r.hub.totals.Failed++
	r.log(r.hub.Log.Error()).Err(o.trouble).Msg("exchange failed")
	r.end(failed, o)
}

// cancel fails the run. Without an id, its name is free at once.
func (r *run) cancel(why *frame.Error) {
	o := outcome{wordFor: everyone(why), trouble: why}
	if r.key.ID != "" {
		o.ending.Word = why
	}
	r.failWith(o)
}

// abandon ends a run that has had no client for its grace period.
func (r *run) abandon(now time.Time) {
	o := outcome{wordFor: everyone(errRestart)}
	switch n := r.undelivered(); {
	case n > 0:
		why := frame.Errorf(frame.CodeConsumerLost, "%s was dropped with %d records unconfirmed: no client was connected for %v", r, n, r.grace)
		r.failWith(outcome{wordFor: everyone(why), trouble: why, unattended: true, ending: history.Ending{Word: why}})
		return
	case r.complete():
		r.finish()
		return
	case r.declared() && r.kind.hasEnd():
		o.trouble = frame.Errorf(frame.CodeConsumerLost, "%s expired unfinished: no client was connected for %v", r, now.Sub(r.quietSince).Round(time.Second))
		r.log(r.hub.Log.Warn()).Err(o.trouble).Msg("exchange expired")
		if r.key.ID != "" {
			o.ending = history.Ending{Word: o.trouble, Resumable: true}
		}
	}
	r.end(dropped, o)
}

// dismissAll gives every client its last word, connected or not, and records the ending.
func (r *run) dismissAll(now time.Time) {
	h, e := r.hub, &r.outcome.ending
	if r.outcome.trouble != nil {
		h.troubles.add(now, r.summary(now), StateFailed, r.outcome.trouble)
	}
	var producers, consumers []uint64
	dismiss := func(c *client, word *frame.Error, role *history.Indexes, list *[]uint64) {
		if !word.Retry {
			h.lastWords.Add(c.id.Incarnation, word)
			role.Came.Put(c.id.Index, true)
			*list = append(*list, c.id.Incarnation)
		} else if c.link != nil && len(e.Restarting) < history.MaxIncarnations {
			e.Restarting = append(e.Restarting, c.id.Incarnation)
		}
		c.link.close(now, word)
	}
	for _, p := range r.producers {
		dismiss(&p.client, r.outcome.wordFor(&p.client), &e.Producers, &producers)
	}
	for m := range r.consumers {
		word := r.outcome.wordFor(&m.client)
		if r.state == failed && !word.Retry && (!m.inGroup() && m.channels[0].ends.Complete() || r.complete()) {
			word = errFinished
		}
		dismiss(&m.client, word, &e.Consumers, &consumers)
	}
	reported := map[uint64]bool{}
	for _, c := range r.channels {
		if w := &c.candidate.client; w.id.Incarnation != 0 && e.Word != nil && (r.outcome.unattended || !r.outcome.wordFor(w).Retry) {
			h.lastWords.Add(w.id.Incarnation, e.Word)
		}
		for _, report := range c.ends.Reports() {
			p := client{id: report, born: c.reportedSince, runs: true}
			if r.state != dropped && !reported[report.Incarnation] {
				reported[report.Incarnation] = true
				dismiss(&p, r.outcome.wordFor(&p), &e.Producers, &producers)
			}
		}
	}
	r.remember(now, producers, consumers)
}

// remember records the ending, for the clients that come later.
func (r *run) remember(now time.Time, producers, consumers []uint64) {
	e := r.outcome.ending
	e.At, e.Keep, e.Inherited = now, max(endingMemory, 2*r.grace), r.inherited
	switch {
	case r.key.ID != "" && e.Word != nil:
		r.hub.endings.Add(r.key, &history.Ending{At: e.At, Keep: e.Keep, Word: e.Word, Resumable: e.Resumable})
	case r.key.ID == "" && r.state != dropped:
		const each = history.MaxIncarnations / 4 // leaves room for the runs before
		clients := slices.Concat(consumers[:min(len(consumers), each)], producers[:min(len(producers), each)])
		e.History = wire.History{EndedAt: cmp.Or(e.History.EndedAt, now.UnixNano()), Failed: clients}
		if r.state == finished {
			e.History.Finished, e.History.Failed = clients, nil
		}
		e.Producers.Count, e.Consumers.Count = r.declaration.Producers, r.declaration.Consumers
		r.hub.endings.Add(r.key, &e)
	}
}

// rememberFinished is for a channel that is freed while no producer has used this daemon, which
// therefore never sees the whole run finish. With a run id, it can still refuse a second client
// on the indexes that it knows to have finished.
func (r *run) rememberFinished(c *channel) {
	if r.key.ID == "" || !c.left {
		return
	}
	e := history.Ending{Word: r.alreadyFinished(), Resumable: true, Partial: true}
	if old := r.hub.endings.Find(r.quietSince, r.key); old != nil {
		e = *old
	}
	if e.Partial {
		e.At, e.Keep = r.quietSince, max(endingMemory, 2*r.grace)
		e.Consumers.Came.Put(c.index, true)
		for _, report := range c.ends.Reports() {
			e.Producers.Came.Put(report.Index, true)
		}
		r.hub.endings.Add(r.key, &e)
	}
}
