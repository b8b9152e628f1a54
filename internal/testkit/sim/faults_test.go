package sim

import (
	"slices"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/session"
)

var allFaults = []func(*world){cutLink, stallLink, stallDaemon, halfOpenLink, flipBit, killDaemon, retireDaemon, killConsumer, supersedeConsumer, killProducer, blockHandler}

// anyConn returns a connection, or a spare one if there is none.
func anyConn(w *world) *conn {
	if d := pick(w, w.daemons...); len(d.conns) > 0 {
		return pick(w, d.conns...)
	}
	return &conn{}
}

func cutLink(w *world) { anyConn(w).cut(w) }

func stallLink(w *world) { anyConn(w).frozenUntil = w.now.Add(w.upTo(2 * timeout)) }

// stallDaemon is SIGSTOP, and SIGCONT a while later.
func stallDaemon(w *world) {
	w.log.Info().Msg("FAULT: daemon stopped")
	pick(w, w.daemons...).stoppedUntil = w.now.Add(w.upTo(1 + w.upTo(2*timeout)))
}

// halfOpenLink goes silent, and tells one end or neither.
func halfOpenLink(w *world) {
	c := anyConn(w)
	c.cut(w)
	c.up.ended = w.chance(3)
	c.down.ended = !c.up.ended && w.chance(2)
}

func flipBit(w *world) {
	c := anyConn(w)
	if p := pick(w, &c.up, &c.down); len(p.bytes) > 0 && w.features&frame.FeatureChecksum != 0 {
		p.bytes[w.IntN(len(p.bytes))] ^= 1 << w.IntN(8)
	}
}

func killDaemon(w *world) { pick(w, w.daemons...).kill(w) }

func (d *daemon) kill(w *world) {
	if d.hub == nil {
		return
	}
	w.log.Info().Int("daemon", d.index).Msg("FAULT: daemon killed")
	for _, c := range d.conns {
		c.cut(w)
	}
	d.stop(w)
	d.startAt, d.wasKilled, w.daemonLost = w.now.Add(w.upTo(1+w.upTo(2*timeout))), true, true
}

// retireDaemon lets one of several daemons leave for good, once its producers are done.
func retireDaemon(w *world) {
	d := pick(w, w.daemons...)
	var work exchange.Work
	if d.hub == nil || d == w.daemons[0] {
		return
	}
	d.hub.AddWork(&work)
	for _, j := range w.jobs {
		work.Producing = work.Producing || slices.ContainsFunc(j.producers, func(p *producer) bool { return p.running() && p.links[0].daemon == d })
	}
	if !work.Producing {
		w.log.Info().Msg("FAULT: daemon left")
		d.stop(w)
		d.left, w.daemonLost = true, true
	}
}

// replaceConsumer starts a successor, and returns the consumer that it succeeds.
func replaceConsumer(w *world) *consumer {
	j := pick(w, w.jobs...)
	c := pick(w, j.slots...).current
	if !c.running() || w.now.Before(c.startAt) || len(j.consumers) > len(j.slots)+10 {
		return nil
	}
	w.log.Info().Stringer("consumer", c).Msg("FAULT: replaced")
	c.slot.killed = true
	c.slot.killedLate = c.slot.killedLate || slices.ContainsFunc(c.inputs(), func(p *producer) bool { return p.ended })
	j.addConsumer(w, c.index, w.soon())
	return c
}

func killConsumer(w *world) {
	if c := replaceConsumer(w); c != nil {
		c.kill(w)
	}
}

// supersedeConsumer replaces one that lives on until it learns that it is fenced.
func supersedeConsumer(w *world) {
	c := replaceConsumer(w)
	if c == nil {
		return
	}
	c.superseded, c.slot.killedLate = true, true // it may yet confirm an End
	for _, x := range c.links {
		if x.conn != nil {
			x.conn.frozenUntil = w.now.Add(w.upTo(timeout))
		}
	}
}

// blockHandler keeps a consumer's application busy for many times the grace period. That
// is slow, not dead: nobody may give up on it.
func blockHandler(w *world) {
	if c := pick(w, pick(w, w.jobs...).slots...).current; !c.atEnd && w.chance(200) {
		c.pause(w, longestHandler)
	}
}

func killProducer(w *world) {
	pick(w, pick(w, w.jobs...).producers...).crash(w)
}

// crash kills a producer, which is mostly replaced.
func (p *producer) crash(w *world) {
	j := p.job
	if !p.running() || p.ended || p.upstream != nil || w.now.Before(p.startAt) || len(j.producers) == maxProducers {
		return
	}
	w.log.Info().Stringer("producer", p).Msg("FAULT: killed")
	p.kill(w)
	switch {
	case j.routing.Producers == 0:
	case w.chance(8):
		j.doomed = true
	default:
		j.replaced, p.replacement = true, true
		j.addProducer(w, p.index, true, p.links[0].daemon, w.soon())
	}
}

// abortProducer is a bad line in its input.
func abortProducer(w *world) {
	j := pick(w, w.jobs...)
	if p := pick(w, j.producers...); p.running() && !p.ended && !p.aborted && !w.now.Before(p.startAt) {
		w.log.Info().Stringer("producer", p).Msg("FAULT: aborted")
		p.core.Abort(w.now, session.ErrClosed, "a bad line")
		p.aborted, j.doomed = true, true
	}
}

// abortConsumer is a worker that raises an error.
func abortConsumer(w *world) {
	j := pick(w, w.jobs...)
	if c := pick(w, j.slots...).current; c.running() && !c.atEnd && !j.released && !w.now.Before(c.startAt) && c.core.Abort(w.now, "a bad record") {
		w.log.Info().Stringer("consumer", c).Msg("FAULT: consumer aborted")
		j.doomed = true
	}
}

// cancelRun asks one daemon only. Consumers tell the others.
func cancelRun(w *world) {
	j, d := pick(w, w.jobs...), pick(w, w.daemons...)
	if d.hub == nil || j.released || !w.chance(4) {
		return
	}
	w.log.Info().Int("daemon", d.index).Msg("FAULT: cancelled")
	hello := (&process{job: j}).hello(w)
	hello.Consumer, hello.Cancel, j.doomed = true, true, true
	d.hub.Attach(w.now, &conn{}, hello, 0)
}

func joinOpenExchange(w *world) {
	if j := pick(w, w.jobs...); j.routing.Producers == 0 && len(j.producers) < maxProducers/2 {
		j.addProducer(w, 0, false, w.anyDaemon(), w.soon())
	}
}

func (w *world) anyDaemon() *daemon {
	for {
		if d := pick(w, w.daemons...); !d.left {
			return d
		}
	}
}
