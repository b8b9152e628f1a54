package sim

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/checkpoint"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/session/consume"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// member is one of a group's, or a fixed consumer that keeps checkpoints. Its state for a partition
// is how many records of each producer it has applied, so any loss or repeat shows.
type member struct {
	process
	group  *group
	core   *consume.Consumer
	manual bool
	owned  []*tenure // by partition

	frozenUntil time.Time
	joinedOn    *conn     // the connection on which the coordinator last answered
	joinedAt    time.Time // first
	reachableAt time.Time // when it last could hear its coordinator, or there was none
	absent      bool      // it may have been away for long enough to lose its partitions
	joinedLate  bool      // all the input had been handled by then
	hasRead     bool
	wasLost     bool

	inEvent bool
	stored  bool // it has stored all that it holds, and is about to confirm
	leaving bool
	closing bool
}

// tenure is one epoch of one partition, as the application sees it.
type tenure struct {
	consumer
	epoch     uint64
	exact     [maxProducers]bool // the next record of that producer is known
	witnesses []*producer        // the restored state's, until this tenure is told a barrier
}

// state is what a tenure passes on.
type state struct {
	next      [maxProducers]int
	exact     [maxProducers]bool
	barrier   uint64
	witnesses []*producer // those in the token that was stored with that barrier
	bytes     []byte
}

func (m *member) String() string { return fmt.Sprintf("member %d", m.index) }

func (g *group) addMember(w *world, at time.Time) *member {
	j := g.job
	m := &member{process: process{job: j, startAt: at}, group: g, manual: g.keeps == inStore || w.chance(3) && !w.frozen, owned: make([]*tenure, len(g.partitions)), reachableAt: at}
	hello, bufferBytes := m.hello(w), 1<<(10+w.IntN(10))
	hello.Consumer, hello.Manual, hello.Features, m.index = true, m.manual, hello.Features|wire.FeatureRuns|wire.FeatureCheckpoints, len(g.members)
	if g.fixed {
		m.core = consume.New(at, hello, bufferBytes, m.driver(w))
		m.assigned(w, consume.Event{Epoch: uint64(1 + m.index), Origin: consume.OriginOrphaned, Watermark: math.MinInt64})
		if w.chance(3) { // before any daemon has shown which run the token is of
			m.commit(w)
		}
	} else {
		hello.Features, hello.MemberTimeout = hello.Features|wire.FeatureGroups, memberTimeout
		m.core = consume.NewMember(at, hello, bufferBytes, m.driver(w), consume.Group{Coordinator: g.coordinator.index, MaxStateBytes: 1 << 20})
	}
	for _, x := range m.connect(w, m.core) {
		if x.member = m; x.daemon != g.coordinator { // so that records of an earlier epoch are still on their way
			x.trickle = g.trickle
		}
	}
	g.members, w.actors = append(g.members, m), append(w.actors, m)
	return m
}

func (m *member) step(w *world) bool {
	if m.running() && !w.now.Before(m.startAt) && !m.group.fixed {
		m.noteAbsence(w)
	}
	busy := !w.now.Before(m.frozenUntil) && m.turn(w, m.core.Tick, m.application)
	if m.core.Err() != nil && !m.closing { // its partitions move before its application hears; judge says if it had cause
		m.group.absences = true
	}
	return busy
}

// noteAbsence works out, on the safe side, whether the coordinator may have given up on the member.
func (m *member) noteAbsence(w *world) {
	d := m.group.coordinator
	c, limit := m.links[d.index].conn, memberTimeout/2
	if d.hub != nil && (m.joinedOn == nil || m.joinedOn.hub != d.hub) {
		limit = memberTimeout / 8 // a daemon that has just started waits for less
	}
	reachable := c != nil && c == m.joinedOn && !c.severed && !c.closed && !w.now.Before(c.frozenUntil) && !w.now.Before(m.frozenUntil)
	if reachable && !w.now.Before(d.stoppedUntil) || d.hub == nil {
		m.reachableAt = w.now
	} else if w.now.Sub(m.reachableAt) > limit && m.links[d.index].Welcomed() && !m.absent && !m.links[d.index].Retired() {
		m.absent, m.group.absences = true, true
		m.group.noteLoss()
	}
}

// observe sees each frame before the member does.
func (m *member) observe(w *world, x *link, t frame.Type, payload []byte) {
	g := m.group
	switch t {
	case wire.TypePhase:
		if m.joinedOn = x.conn; m.joinedAt.IsZero() {
			m.joinedAt, m.joinedLate = w.now, g.inputEnded() && g.unhandled() == nil
		}
	case wire.TypeOrder:
		if n, _ := wire.ParseNote(payload); n.Kind <= wire.OrderResume {
			g.partitions[n.Partition].issued = n.Epoch
			if m.joinedAt.IsZero() {
				w.failf("%v was given a partition before it had joined", m)
			}
		}
	case frame.TypeDeclaration:
		x.sawRun = true
		return
	case wire.TypeChunk, wire.TypeGranted:
	default:
		return
	}
	g.midStep = true
}

// mayPassForLate reports whether the member has read nothing, and was turned away by a daemon that
// cannot know it to be of the run: one that it never got into, or a restarted coordinator.
func (m *member) mayPassForLate() bool {
	if m.hasRead || !errors.Is(m.err, frame.CodeAlreadyFinished) {
		return false
	}
	by := m.links[m.group.coordinator.index] // whose late flag names no daemon
	for _, x := range m.links {
		if strings.HasPrefix(m.err.Error(), "daemon at "+x.Addr+":") {
			by = x
		}
	}
	return !by.sawRun || by.daemon == m.group.coordinator && by.daemon.wasKilled
}

func (m *member) application(w *world) {
	switch {
	case m.closing:
		m.core.Close(w.now)
		m.finished, m.blocked = m.core.Gone(), true
	case m.inEvent && !m.leaving: // the client asks again as soon as a handler returns
		m.ask(w)
	case m.stored && !m.inEvent: // a step of its own, so that the member can die in between
		m.confirm()
	case m.leaving:
		m.leave(w)
	case w.chance(40):
		m.commit(w)
	case w.faulty && w.chance(400):
		m.pause(w, w.upTo(3*timeout))
	case m.core.AtHand():
		m.asked()
		m.apply(w, takeOne(w, m.core))
	default:
		m.ask(w)
	}
}

// asked notes that a member that does not confirm by hand has come back for more.
func (m *member) asked() {
	if !m.manual {
		m.handled()
	}
}

func (m *member) handled() {
	for _, t := range m.owned {
		if t != nil {
			t.handled()
		}
	}
}

func (m *member) confirm() {
	m.handled()
	m.core.Confirm()
	m.stored = false
}

// commit confirms, after writing to the store if there is one.
func (m *member) commit(w *world) {
	if m.group.keeps != inStore {
		m.confirm()
		return
	}
	for index, t := range m.owned {
		if t == nil {
			continue
		}
		p := &m.group.partitions[index]
		if p.storedEpoch != t.epoch {
			w.reached[storeRefused] = true
			m.forfeit(index)
			continue
		}
		token, err := m.core.Checkpoint(index)
		w.check(err)
		if p.stored, p.token = t.state(), token; t.witnesses == nil {
			p.stored.witnesses = t.producersIn(w, token)
		}
		t.handled()
	}
	m.stored, m.group.midStep = true, m.group.midStep || m.group.fixed
}

func (m *member) forfeit(index int) {
	m.core.Forfeit(index)
	m.owned[index] = nil
}

func (t *tenure) state() state {
	return state{next: t.next, exact: t.exact, barrier: t.barrier, witnesses: t.witnesses}
}

func (t *tenure) producersIn(w *world, token []byte) []*producer {
	decoded, err := checkpoint.Decode(token, t.job.name, t.job.run, t.index)
	w.check(err)
	return slices.DeleteFunc(t.inputs(), func(p *producer) bool {
		return !slices.ContainsFunc(decoded.Rows, func(r checkpoint.Row) bool { return r.Position.Incarnation == p.id })
	})
}

// mayBeUnproven reports whether e can have come before anything tied the restored token to this
// run. A run id does, and so does any witness. An aligned barrier has waited for every input.
func (t *tenure) mayBeUnproven(e consume.Event) bool {
	survives := slices.ContainsFunc(t.witnesses, func(p *producer) bool { return !p.replacement })
	return t.job.run == "" && t.job.replaced && t.witnesses != nil && (!survives || e.Kind == consume.EventBarrierAborted)
}

func (t *tenure) checkEvent(w *world, e consume.Event) {
	if e.Barrier > 0 {
		if t.mayBeUnproven(e) {
			t.barrier = 0
		}
		t.witnesses = nil
	}
	t.consumer.checkEvent(w, e)
}

func (m *member) ask(w *world) {
	m.inEvent = false
	m.asked()
	switch event, err := m.core.Advance(func() time.Time { return w.now }); {
	case err == nil && !m.core.AtHand():
		m.handle(w, event)
	case err == nil:
	case errors.Is(err, consume.ErrEmpty):
		m.blocked = true
	case errors.Is(err, consume.ErrConfirmNeeded):
		m.commit(w)
	case errors.Is(err, io.EOF):
		m.commit(w)
		m.confirm()
		m.group.checkEnd(w, m)
		m.closing = true
	case !m.core.Gone():
		m.blocked = true
	default:
		m.err = err
	}
}

func (m *member) leave(w *world) {
	m.inEvent = false
	switch event, err := m.core.Leave(w.now); {
	case event.Kind != 0:
		m.handle(w, event)
	case errors.Is(err, consume.ErrEmpty):
		m.blocked = true
	case err == nil || errors.Is(err, consume.ErrStateNotTaken):
		m.closing = true
	default:
		m.err = err
	}
}

// tenureOf returns the application's, for something that it has been handed.
func (m *member) tenureOf(w *world, partition int) *tenure {
	t, p := m.owned[partition], &m.group.partitions[partition]
	if t == nil {
		w.failf("%v was handed something of partition %d, which it does not own", m, partition)
	}
	t.superseded = t.superseded || !m.group.fixed && t.epoch != p.issued
	return t
}

func (m *member) apply(w *world, r session.Record) {
	g, t := m.group, m.tenureOf(w, r.Partition)
	before, delivered := t.next, w.producers[r.Value[0]].streams[r.Partition].delivered
	from := t.checkRecord(w, r)
	i, p := t.next[from.ordinal]-1, &g.partitions[r.Partition]
	trusted := g.keeps == inStore && t.epoch == p.storedEpoch || g.keeps != inStore && !g.absences
	switch {
	case t.exact[from.ordinal] && trusted && i != before[from.ordinal]:
		w.failf("%v has state for %d records of %v in partition %d, and was given the one after %d", m, before[from.ordinal], from, r.Partition, i)
	case i < delivered && !g.rough() && !p.mayRepeat:
		w.failf("%v got a record of partition %d again, though no member has been lost", m, r.Partition)
	case r.Redelivered && !g.rough() && !p.mayRepeat && !w.daemonLost && !g.job.replaced:
		w.failf("%v got a record of partition %d marked, though nobody has been lost", m, r.Partition)
	}
	t.exact[from.ordinal], m.hasRead = true, true
	w.progress(w.now)
}

func (m *member) handle(w *world, e consume.Event) {
	w.log.Info().Stringer("member", m).Uint8("event", uint8(e.Kind)).Int("partition", e.Partition).Uint64("epoch", e.Epoch).Uint8("origin", uint8(e.Origin)).Send()
	g := m.group
	m.inEvent = true
	switch p := &g.partitions[e.Partition]; e.Kind {
	case consume.EventAssigned:
		g.checkAssigned(w, m, e)
		m.assigned(w, e)
	case consume.EventRevoked:
		m.revoked(w, m.tenureOf(w, e.Partition))
	case consume.EventLost:
		if !g.epochsMayFall(w) {
			w.failf("%v lost partition %d, and has not been away", m, e.Partition)
		}
		m.owned[e.Partition], m.wasLost = nil, true
	case consume.EventStateNotTaken:
		if !g.rough() && !g.inputEnded() {
			w.failf("%v was left with the state of partition %d, and another member could have taken it", m, e.Partition)
		}
		p.keptToEnd = p.keptToEnd || bytes.Equal(e.State, p.parcel.bytes)
	default:
		if e.Producer >= 0 {
			m.tenureOf(w, e.Partition).checkEvent(w, e)
		}
	}
}

func (m *member) assigned(w *world, e consume.Event) {
	g, p := m.group, &m.group.partitions[e.Partition]
	t := &tenure{consumer: consumer{process: process{job: g.job, index: e.Partition}, slot: g.job.slots[e.Partition], watermark: e.Watermark}, epoch: e.Epoch}
	m.owned[e.Partition] = t
	var from state
	switch {
	case g.keeps == inStore && e.Epoch < p.storedEpoch:
		m.forfeit(e.Partition)
	case g.keeps == inStore:
		if from, p.storedEpoch = p.stored, e.Epoch; p.token != nil {
			if err := m.core.Restore(w.now, e.Partition, p.token); m.core.Err() == nil {
				w.check(err)
			}
		}
		for i := range from.exact {
			from.exact[i] = true
		}
	case e.State != nil:
		i := slices.IndexFunc(p.parcels, func(s state) bool { return bytes.Equal(s.bytes, e.State) })
		if i < 0 || i < len(p.parcels)-1 && !g.absences {
			w.failf("%v was given state for partition %d that is not the last that was handed over", m, e.Partition)
		}
		from = p.parcels[i]
	case e.Origin == consume.OriginHandover && g.keeps == inMemory:
		w.failf("%v was handed partition %d without its state", m, e.Partition)
	}
	t.next, t.exact, t.barrier, t.witnesses = from.next, from.exact, from.barrier, from.witnesses
}

func (m *member) revoked(w *world, t *tenure) {
	g, p := m.group, &m.group.partitions[t.index]
	switch {
	case g.keeps == inMemory:
		p.parcel = t.state()
		size := pick(w, 0, 0, 100, 100, 100, g.stateBytes)
		p.parcel.bytes = append(fmt.Appendf(nil, "%d %d;", m.index, t.epoch), noise[:w.IntN(size+1)]...)
		p.parcels = append(p.parcels, p.parcel)
		t.handled()
		w.check(m.core.HandOver(t.index, p.parcel.bytes))
	case m.manual && w.chance(4):
		p.mayRepeat = true
	case m.manual:
		m.commit(w)
		m.confirm()
	}
	m.owned[t.index], p.revokedFrom = nil, m
}
