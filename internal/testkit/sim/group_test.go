package sim

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session/consume"
)

const (
	memberTimeout = 2 * timeout
	maxMembers    = 14 // incarnations in a group
)

// keeping is where a group's application has its state.
type keeping uint8

const (
	nowhere  keeping = iota
	inMemory         // and hands it over
	inStore          // with checkpoints, fenced by epoch
)

// The cases that have broken other systems' groups, and that the seeds must reach.
const (
	movedBack = iota
	newcomerLeft
	leftWithBacklog
	fencedRejoined
	coordinatorKilledMidStep
	storeRefused
	hardCases
)

// group is the members that read a job, and the ledger of who owns what.
type group struct {
	job         *job
	coordinator *daemon
	members     []*member
	partitions  []partition
	keeps       keeping
	stateBytes  int
	trickle     int
	fixed       bool // it is one fixed consumer after another

	aimed   []func(*world) // faults that strike in the middle of a handover, or between a checkpoint and its confirmation
	midStep bool           // a step of one has just been taken

	deaths   bool // a member was killed, or left with nobody to follow it
	absences bool // a living one may have been given up
	lostLate bool // either, after a producer had ended
}

type partition struct {
	issued      uint64 // the latest epoch to reach any member
	epoch       uint64 // the latest to reach an application
	revokedFrom *member
	mayRepeat   bool // an owner left records unconfirmed
	keptToEnd   bool

	parcel  state // the last that was handed over
	parcels []state

	storedEpoch uint64
	stored      state
	token       []byte
}

func (g *group) rough() bool { return g.deaths || g.absences }

// epochsMayFall reports whether an old owner may be at large, or only the clock is left to keep
// epochs rising, and it cannot.
func (g *group) epochsMayFall(w *world) bool { return g.absences || g.deaths && (w.skewed || w.frozen) }

func (g *group) noteLoss() {
	g.lostLate = g.lostLate || slices.ContainsFunc(g.job.producers, func(p *producer) bool { return p.ended })
	for _, s := range g.job.slots {
		s.killed = true
	}
}

func (g *group) inputEnded() bool {
	return g.job.routing.Producers > 0 && !slices.ContainsFunc(g.job.producers, func(p *producer) bool { return !p.ended && !p.replacement })
}

// unhandled returns an error for a record that no application is done with.
func (g *group) unhandled() error {
	for _, p := range g.job.producers {
		for i, s := range p.streams {
			if s.handled < len(s.entries) && !p.dead {
				return fmt.Errorf("nobody is done with record %d of %v, in partition %d", s.entries[s.handled].number, p, i)
			}
		}
	}
	return nil
}

func (g *group) staying() []*member {
	return slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool { return !m.running() || m.leaving || m.closing })
}

func (g *group) running() bool {
	return slices.ContainsFunc(g.members, func(m *member) bool { return m.running() && (m.leaving || g.job.routing.Producers > 0) })
}

func (g *group) end(w *world) {
	for _, m := range g.members {
		m.kill(w)
	}
}

// step strikes between two steps of a handover.
func (g *group) step(w *world) bool {
	if g.midStep && w.faulty && len(g.aimed) > 0 && w.chance(6) {
		pick(w, g.aimed...)(w)
	}
	g.midStep = false
	return false
}

func (g *group) checkAssigned(w *world, m *member, e consume.Event) {
	p := &g.partitions[e.Partition]
	other := slices.IndexFunc(g.members, func(o *member) bool { return o.running() && o.owned[e.Partition] != nil })
	if other >= 0 { // the clock may have jumped since its last turn
		g.members[other].noteAbsence(w)
	}
	switch {
	case m.owned[e.Partition] != nil || other >= 0 && !g.absences:
		w.failf("%v was assigned partition %d while member %d owns it", m, e.Partition, other)
	case e.Epoch <= p.epoch && !g.epochsMayFall(w):
		w.failf("%v was assigned partition %d with epoch %d, after %d", m, e.Partition, e.Epoch, p.epoch)
	case e.Origin != consume.OriginHandover && p.epoch > 0 && !g.rough():
		w.failf("%v was assigned partition %d with no handover, though no member has been lost", m, e.Partition)
	}
	w.reached[movedBack] = w.reached[movedBack] || e.Origin == consume.OriginHandover && p.revokedFrom == m
	w.reached[fencedRejoined] = w.reached[fencedRejoined] || m.wasLost
	p.epoch, p.revokedFrom = e.Epoch, nil
}

// checkEnd is for a member that has been told that the input of the whole group has ended.
func (g *group) checkEnd(w *world, m *member) {
	if !g.inputEnded() {
		w.failf("%v reached the end of the input before its producers did", m)
	}
	w.check(g.unhandled())
	for index, t := range m.owned {
		if t != nil {
			t.slot.killed = t.slot.killed || g.partitions[index].mayRepeat
			t.checkEnd(w)
			g.partitions[index].keptToEnd = true
		}
	}
}

// anyMember returns one that has started and is not on its way out, or nil.
func anyMember(w *world) *member {
	if all := w.jobs[0].group.staying(); len(all) > 0 {
		if m := pick(w, all...); !w.now.Before(m.startAt) && len(m.group.members) < maxMembers {
			return m
		}
	}
	return nil
}

func joinGroup(w *world) {
	if g := w.jobs[0].group; len(g.members) < maxMembers-2 && len(g.staying()) < 5 && !g.inputEnded() {
		w.log.Info().Stringer("member", g.addMember(w, w.soon())).Msg("JOIN")
	}
}

func leaveGroup(w *world) {
	if m := anyMember(w); m != nil && (len(m.group.staying()) > 1 || w.chance(10)) {
		m.beginLeave(w)
	}
}

// leaveAtOnce is a newcomer that thinks better of it.
func leaveAtOnce(w *world) {
	all := w.jobs[0].group.staying()
	if len(all) < 2 {
		return
	}
	if m := all[len(all)-1]; !m.joinedAt.IsZero() {
		w.reached[newcomerLeft] = w.reached[newcomerLeft] || !slices.ContainsFunc(m.owned, func(t *tenure) bool { return t != nil })
		m.beginLeave(w)
	}
}

func (m *member) beginLeave(w *world) {
	g := m.group
	w.log.Info().Stringer("member", m).Msg("LEAVE")
	if w.chance(2) { // its context has ended
		m.asked()
		m.core.Asked()
	} else if g.keeps != inMemory { // it has broken off in the middle of a record
		for i, t := range m.owned {
			g.partitions[i].mayRepeat = g.partitions[i].mayRepeat || t != nil
		}
	}
	m.leaving, m.blocked = true, false
	w.reached[leftWithBacklog] = w.reached[leftWithBacklog] || g.unhandled() != nil && !slices.ContainsFunc(g.job.producers, func(p *producer) bool { return !p.ended })
	if !slices.ContainsFunc(g.staying(), func(o *member) bool { return !o.joinedAt.IsZero() }) {
		g.noteDeath(w)
	}
}

func (g *group) noteDeath(w *world) {
	g.deaths = true
	if g.noteLoss(); len(g.staying()) == 0 {
		g.addMember(w, w.soon())
	}
}

func killMember(w *world) {
	g := w.jobs[0].group
	if m := pick(w, g.members...); m.running() && !w.now.Before(m.startAt) && len(g.members) < maxMembers {
		w.log.Info().Stringer("member", m).Msg("FAULT: killed")
		m.kill(w)
		g.noteDeath(w)
	}
}

// freezeMember is SIGSTOP, and SIGCONT a while later.
func freezeMember(w *world) {
	if m := anyMember(w); m != nil && w.chance(4) && !w.now.Before(m.frozenUntil) {
		w.log.Info().Stringer("member", m).Msg("FAULT: frozen")
		m.frozenUntil = w.now.Add(w.upTo(2 * memberTimeout))
		w.progress(m.frozenUntil)
	}
}

// blockMember keeps an application busy for longer than the grace period. Nobody may give up on it.
func blockMember(w *world) {
	if m := anyMember(w); m != nil && w.chance(100) {
		m.pause(w, grace+timeout)
	}
}

func killCoordinator(w *world) {
	if g := w.jobs[0].group; g.coordinator.hub != nil && w.chance(3) {
		w.reached[coordinatorKilledMidStep] = w.reached[coordinatorKilledMidStep] || g.midStep
		g.coordinator.kill(w)
		g.coordinator.startAt = w.soon()
	}
}

func cutMember(w *world) {
	if m := pick(w, w.jobs[0].group.members...); m.links[m.group.coordinator.index].conn != nil {
		m.links[m.group.coordinator.index].conn.cut(w)
	}
}

// startGroup starts a job of any kind that a group reads. The first daemon, which never retires,
// coordinates.
func (w *world) startGroup(fixed bool) *group {
	w.addDaemons(pick(w, 1, 1, 2, 3))
	w.givePools(16 << 20)
	j := w.newJob("job", nil)
	d := j.declaration
	d.Consumers, d.MaxRecordBytes = pick(w, 1, 2, 3, 5, 8), min(d.MaxRecordBytes, 70_000)
	if fixed {
		d.Consumers, d.Producers = 1, min(d.Producers, pick(w, 1, 4))
	}
	if j.declare(d); fixed && j.declaration.Consumers > 1 {
		d.Partitioner = 0
		j.declare(d)
	}
	j.events, j.layerBytes = j.events && j.routing.Producers > 0, pick(w, 0, 0, 0, 100<<10)
	if w.frozen { // a connection lets go of its layers only in time
		j.layerBytes = 0
	}
	g := &group{job: j, coordinator: w.daemons[0], partitions: make([]partition, j.declaration.Consumers), keeps: keeping(w.IntN(3)), stateBytes: 1000, fixed: fixed}
	if w.chance(6) {
		g.stateBytes, w.socketBytes = 200_000, 200_000
	}
	if fixed {
		g.keeps = inStore
	} else if w.frozen && g.keeps == inStore { // nothing would ask it to confirm
		g.keeps = inMemory
	}
	j.group, w.actors = g, append(w.actors, g)
	j.start(w)
	for n := 1 + w.IntN(3); n > 0 && (!fixed || len(g.members) == 0); n-- {
		g.addMember(w, w.soon())
	}
	return g
}

// groups puts a group through any kind of fault.
func groups(w *world) bool {
	w.skewed = w.chance(3)
	g := w.startGroup(false)
	w.faults = []func(*world){joinGroup, leaveGroup}
	w.mixFaults(cutLink, stallLink, stallDaemon, halfOpenLink, flipBit, killDaemon, retireDaemon, killProducer, killMember, freezeMember, freezeMember, blockMember, leaveAtOnce)
	w.play()
	return g.judge(w)
}

// handovers aims its faults at the steps of a handover.
func handovers(w *world) bool {
	w.skewed = w.chance(3)
	g := w.startGroup(false)
	g.trickle = pick(w, 0, 8, 30)
	for _, m := range g.members {
		for _, x := range m.links[1:] {
			x.trickle = g.trickle
		}
	}
	w.mixFaults(killCoordinator, killCoordinator, cutMember, leaveAtOnce, joinGroup)
	if w.chance(2) {
		w.mixFaults(killMember, freezeMember)
	}
	g.aimed, w.faults = w.faults, []func(*world){joinGroup, leaveGroup}
	w.play()
	return g.judge(w)
}

// timelessGroups has members come and go while the clock stands still, so that no timer can stand
// in for a missing wake-up.
func timelessGroups(w *world) bool {
	w.frozen = true
	g := w.startGroup(false)
	for !w.settled() && w.quiet < 30 {
		if w.round(); w.quiet == 0 && w.chance(10) {
			pick(w, joinGroup, leaveGroup, leaveAtOnce)(w)
		}
	}
	// A partition that moves just as a daemon finishes never hears that its producers are done, and lingers.
	if len(w.daemons) > 1 && g.inputEnded() && g.unhandled() == nil {
		w.frozen = false
		w.play()
	}
	return g.judge(w)
}

// checkpoints kills a fixed consumer that keeps its state and its token in one transaction.
func checkpoints(w *world) bool {
	g := w.startGroup(true)
	w.faults, g.aimed = []func(*world){killMember}, []func(*world){killMember}
	w.mixFaults(cutLink, stallLink, halfOpenLink, killDaemon, killProducer)
	w.play()
	return g.judge(w)
}

// judge checks how the job ended, and reports whether that was in a documented way that is not success.
func (g *group) judge(w *world) bool {
	if g.job.doomed {
		return true
	}
	problem := g.problem(w)
	// An End is forgotten if its partition's owner and the daemons that knew of it are all gone.
	if forgotten := w.daemonLost && g.lostLate; !forgotten {
		w.check(problem)
	}
	return problem != nil
}

func (g *group) problem(w *world) error {
	if err := errors.Join(g.job.producerProblem(), g.unhandled()); err != nil {
		return err
	}
	counted := g.job.routing.Producers > 0
	for _, m := range g.members {
		// One that comes after the end is told so, or waits for the name's next run.
		late := counted && (m.absent || g.lostLate && g.fixed || m.joinedAt.IsZero() || m.joinedLate || m.mayPassForLate())
		switch {
		case m.dead || m.finished || !counted && m.err == nil && !m.leaving:
		case late && (m.err == nil && !m.leaving || errors.Is(m.err, frame.CodeAlreadyFinished) || errors.Is(m.err, frame.CodeProducerLost) || errors.Is(m.err, frame.CodeConsumerLost)):
		default:
			return fmt.Errorf("%v did not finish: %s; waiting for %q", m, fmt.Sprint(m.err), m.core.WaitingFor())
		}
	}
	if counted && !g.rough() && g.keeps == inMemory && slices.ContainsFunc(g.partitions, func(p partition) bool { return !p.keptToEnd }) {
		return errors.New("the final state of a partition is with nobody")
	}
	if !counted && !g.fixed {
		return g.imbalance(w)
	}
	return nil
}

// imbalance lets a group come to rest, and then checks that it has shared out every partition evenly.
func (g *group) imbalance(w *world) (err error) {
	for stop := w.now.Add(2 * grace); ; w.round() {
		total, least, most, declared := 0, len(g.partitions), 0, false
		for _, m := range g.staying() {
			_, known := m.core.Schema(w.now)
			declared = declared || known
			n := len(slices.DeleteFunc(slices.Clone(m.owned), func(t *tenure) bool { return t == nil }))
			total, least, most = total+n, min(least, n), max(most, n)
		}
		if !declared || total == len(g.partitions) && most <= least+1 {
			return nil
		}
		if w.now.After(stop) || w.frozen && w.quiet >= 30 {
			return fmt.Errorf("the members own %d of %d partitions, from %d to %d each", total, len(g.partitions), least, most)
		}
	}
}

func TestSeedsReachTheHardCasesOfGroups(t *testing.T) {
	var reached [hardCases]bool
	for seed := uint64(1); slices.Contains(reached[:], false); seed++ {
		if seed > 2000 {
			t.Fatalf("the cases that were reached are %v", reached)
		}
		if name := scenarios[scenarioOf(seed)].name; name == "groups" || name == "handovers" {
			w, _, _ := simulate(seed)
			for i := range reached {
				reached[i] = reached[i] || w.reached[i]
			}
		}
	}
}
