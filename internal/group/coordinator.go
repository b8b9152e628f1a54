// Package group decides which member of a group owns which partition, issues epochs, and leads
// each handover. It has no sockets, goroutines or clock, and is not safe for concurrent use.
//
// A [Coordinator] stores nothing. Members say what they hold on each connection, and their word
// replaces what it believed, so a lost frame and a restart are mended in the same way.
package group

import (
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// Peer is the way to a member. Send must not call back.
type Peer interface {
	Send(t frame.Type, m frame.Message)
}

// Member is one incarnation of a member, as its coordinator knows it.
type Member struct {
	Peer    Peer
	Label   string
	Timeout time.Duration // how long it may be away
	Resumed bool          // it came from an earlier coordinator

	presence  presence
	awaySince time.Time
	unsaid    map[int]bool // while it reports: the partitions that it is believed to hold, and has not named
	phase     wire.Phase   // its own
	late      bool         // the group had ended without it
	inbox     inbox
}

type presence uint8

const (
	outside   presence = iota // it has not joined, or has been removed
	away                      // its link is down
	reporting                 // it is saying what it holds
	present
)

// Joined reports whether the coordinator counts m as one of the group.
func (m *Member) Joined() bool { return m.presence != outside }

// Present reports whether m, which may be nil, can be given orders.
func (m *Member) Present() bool { return m != nil && m.presence == present }

// Leaving reports whether m is handing over all that it has.
func (m *Member) Leaving() bool { return m.phase&wire.PhaseLeaving != 0 }

// Coordinator leads one group.
type Coordinator struct {
	members    []*Member // in order of arrival
	partitions []partition
	epoch      uint64 // the highest that is known

	runStart, daemonStart time.Time
	tickedAt, wokeAt      time.Time
	hasPast               bool // an earlier coordinator may have given partitions out
	ready                 bool // all who hold such partitions have had their time to say so

	unbalanced bool
	running    int // a partition that had not ended, when last looked at
	phase      wire.Phase
}

// New returns the coordinator of an empty group. It is told when the daemon started, and when
// that first heard of the run.
func New(now, daemonStart, runStart time.Time) *Coordinator {
	return &Coordinator{runStart: runStart, daemonStart: daemonStart, tickedAt: now}
}

// SetPartitions gives their number. Nothing is assigned before that.
func (c *Coordinator) SetPartitions(now time.Time, n int) {
	if c.partitions == nil {
		c.partitions, c.unbalanced = make([]partition, n), true
		for i := range c.partitions {
			c.partitions[i].index = i
		}
		c.settle(now)
	}
}

// NotePast says that a client of the run was connected to an earlier daemon.
func (c *Coordinator) NotePast() { c.hasPast = c.hasPast || !c.ready }

// Ended reports whether the input of every partition has ended.
func (c *Coordinator) Ended() bool { return c.phase&wire.PhaseEnded != 0 }

// Empty reports whether the group has no members.
func (c *Coordinator) Empty() bool { return len(c.members) == 0 }

// Join starts the report of a member that has just connected. Its next Phase ends it.
func (c *Coordinator) Join(now time.Time, m *Member) {
	if !m.Joined() {
		c.members, m.awaySince, m.late = append(c.members, m), now, c.Ended() && !m.Resumed
	}
	if m.Resumed {
		c.NotePast()
	}
	m.presence, m.unsaid = reporting, map[int]bool{}
	for i := range c.partitions {
		if p := &c.partitions[i]; p.holder == m || p.spare == m {
			m.unsaid[i] = true
		}
	}
}

// Phase takes in a member's.
func (c *Coordinator) Phase(now time.Time, m *Member, phase wire.Phase) {
	if m.presence < reporting {
		return
	}
	m.phase, c.unbalanced = phase, true
	if m.presence == reporting {
		for i := range c.partitions {
			if m.unsaid[i] {
				c.partitions[i].vacate(m)
			}
		}
		m.presence, m.unsaid = present, nil
		c.tellPhase(m)
	}
	// The word of a member from before a restart holds for its fellows, but not for those who
	// came since. They may belong to the name's next run.
	if phase&wire.PhaseEnded != 0 && !c.Ended() && !c.ready {
		for _, o := range c.members {
			o.late = !o.Resumed
		}
		c.announce(wire.PhaseEnded)
	} else if phase&wire.PhaseEnded != 0 && !c.Ended() {
		m.Peer.Send(wire.TypePhase, wire.PhaseEnded|wire.PhaseDismissed)
	}
	c.settle(now)
}

// Disconnect is for a member whose link has ended. It was last heard at heardAt.
func (c *Coordinator) Disconnect(now time.Time, m *Member, heardAt time.Time) {
	if m.presence < reporting {
		return
	}
	if m.presence == present {
		m.awaySince = heardAt
	}
	m.presence, m.inbox, c.unbalanced = away, inbox{}, true
	for i := range c.partitions {
		c.partitions[i].interrupt(m)
	}
	c.settle(now)
}

// Remove takes a member out of the group. Its partitions go to others, without their state.
func (c *Coordinator) Remove(now time.Time, m *Member) {
	if m.Joined() {
		c.remove(m)
		c.settle(now)
	}
}

func (c *Coordinator) remove(m *Member) {
	m.presence, m.inbox, c.unbalanced = outside, inbox{}, true
	c.members = slices.DeleteFunc(c.members, func(o *Member) bool { return o == m })
	for i := range c.partitions {
		p := &c.partitions[i]
		p.interrupt(m)
		p.vacate(m)
	}
}

// Tick removes the members that have been away for too long. Call it several times in the
// shortest member timeout. If the daemon itself was stopped, that time counts against nobody.
func (c *Coordinator) Tick(now time.Time) {
	for _, m := range slices.Clone(c.members) {
		if now.Sub(c.tickedAt) > m.Timeout/2 && now.Sub(c.tickedAt) > maxTickGap {
			c.wokeAt = now
		}
		if m.presence == away && now.Sub(m.awaySince) > m.Timeout && now.Sub(c.wokeAt) > m.Timeout {
			c.remove(m)
		}
	}
	c.tickedAt = now
	c.settle(now)
}

// maxTickGap is longer than a running daemon ever goes without a tick.
const maxTickGap = 400 * time.Millisecond

// recovered reports whether it is safe to give partitions out. After a restart, their owners get
// a member timeout to return. A daemon that has just started cannot know that it is no restart,
// so even with no sign of one it waits for as long as members take to connect again.
func (c *Coordinator) recovered(now time.Time) bool {
	var timeout time.Duration
	for _, m := range c.members {
		timeout = max(timeout, m.Timeout)
	}
	switch {
	case c.Empty() || c.partitions == nil && !c.Ended():
		return false
	case c.hasPast:
		return now.Sub(c.runStart) >= timeout && now.Sub(c.wokeAt) >= timeout
	}
	return now.Sub(c.daemonStart) >= timeout/6
}

// settle acts on whatever has changed in the group as a whole.
func (c *Coordinator) settle(now time.Time) {
	if !c.ready && c.recovered(now) {
		c.ready, c.unbalanced = true, true
	}
	if !c.Ended() && c.allEnded() {
		c.announce(wire.PhaseEnded)
	}
	switch {
	case !c.ready:
	case c.Ended():
		unaware := func(m *Member) bool { return m.phase&wire.PhaseEnded == 0 && !m.late }
		if c.phase&wire.PhaseDismissed == 0 && !slices.ContainsFunc(c.members, unaware) {
			c.announce(wire.PhaseDismissed)
		}
	case c.unbalanced:
		c.unbalanced = false
		c.rebalance()
		for i := range c.partitions {
			c.advance(now, &c.partitions[i])
		}
	}
}

// allEnded reports whether every partition has ended, with an owner that will hear of it.
func (c *Coordinator) allEnded() bool {
	for range c.partitions {
		if p := &c.partitions[c.running]; p.stage != ended || !p.holder.Present() || p.holder.Leaving() {
			return false
		}
		c.running = (c.running + 1) % len(c.partitions)
	}
	return len(c.partitions) > 0
}

func (c *Coordinator) announce(phase wire.Phase) {
	c.phase |= phase
	for _, m := range c.members {
		c.tellPhase(m)
	}
}

func (c *Coordinator) tellPhase(m *Member) {
	if m.Present() && m.late {
		m.Peer.Send(wire.TypePhase, wire.PhaseLate)
	} else if m.Present() {
		m.Peer.Send(wire.TypePhase, c.phase)
	}
}

// rebalance gives each partition a target among the members that are here to stay. Those of a
// member that is away wait for it.
func (c *Coordinator) rebalance() {
	var takers []*Member
	numbers := map[*Member]int{}
	for _, m := range c.members {
		if m.Present() && m.phase == 0 {
			takers = append(takers, m)
			numbers[m] = len(takers)
		}
	}
	var movable []*partition
	var shares []share
	for i := range c.partitions {
		p := &c.partitions[i]
		if len(takers) > 0 && (p.holder == nil || p.holder.Present()) {
			movable, shares = append(movable, p), append(shares, share{holder: numbers[p.holder] - 1, target: numbers[p.target] - 1})
		}
		p.target = nil
	}
	if len(takers) > 0 {
		balance(shares, len(takers))
	}
	for i, p := range movable {
		p.target = takers[shares[i].target]
	}
}

// nextEpoch returns one above all that are known. Following the clock keeps it above those that
// only an application's store remembers, after the daemons and the members have all died.
func (c *Coordinator) nextEpoch(now time.Time) uint64 {
	c.epoch = max(c.epoch+1, uint64(max(0, now.UnixMicro())))
	return c.epoch
}
