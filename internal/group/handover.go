package group

import (
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// A handover has four steps. The owner is told to stop, and makes a parcel. The parcel is
// relayed to the next owner. The first forgets its own. Only then does the next one start, under
// a new epoch. So a parcel is always with somebody, and no out-of-date one is left for a restarted
// coordinator to find.

// stage is what a partition's holder is doing with it.
type stage uint8

const (
	running  stage = iota
	ended          // it has confirmed all the input
	revoking       // it has been told to stop
	parked         // it has stopped, or has yet to start, and keeps a parcel
)

type partition struct {
	index  int
	epoch  uint64 // the highest that is known; 0 if it has had no owner
	from   uint64 // of the parcel that went with the order to start that epoch, or 0
	holder *Member
	stage  stage
	target *Member // nil if it is to stay as it is

	size       int     // of the parcel
	relay      relay   // of the parcel
	spare      *Member // has been sent all of the parcel too
	copied     bool    // and has said that it keeps it
	forgetting bool    // and has been told to forget it

	movingSince time.Time
}

func (p *partition) order(m *Member, kind uint8, epoch, value uint64) {
	if m != nil && m.presence >= reporting {
		m.Peer.Send(wire.TypeOrder, wire.Note{Partition: p.index, Epoch: epoch, Kind: kind, Value: value})
	}
}

// vacate notes that m has nothing of the partition.
func (p *partition) vacate(m *Member) {
	if p.spare == m {
		p.spare, p.forgetting = nil, false
	}
	if p.holder != m {
		return
	}
	p.abandonRelay()
	if p.holder = nil; p.spare != nil && !p.forgetting {
		p.holder, p.spare = p.spare, nil
	}
}

// Holding takes in what a member has of one partition.
func (c *Coordinator) Holding(now time.Time, m *Member, n wire.Note) error {
	if n.Partition >= len(c.partitions) || n.Epoch == 0 || n.Kind > wire.HoldsParcel || n.Kind == wire.HoldsParcel && (n.Value == 0 || n.Value > wire.MaxParcelBytes) {
		return frame.Errorf(frame.CodeMalformed, "a member of a group with %d partitions cannot hold %+v", len(c.partitions), n)
	}
	if m.presence < reporting {
		return nil
	}
	p := &c.partitions[n.Partition]
	c.epoch = max(c.epoch, n.Epoch)
	if n.Kind == wire.HoldsNothing {
		if c.epoch = max(c.epoch, n.Value); n.Epoch == p.epoch {
			p.vacate(m)
		}
	} else if c.accept(p, m, n) {
		delete(m.unsaid, p.index)
	} else {
		p.order(m, wire.OrderDrop, n.Epoch, 0)
	}
	c.settle(now)
	c.advance(now, p)
	return nil
}

// accept takes a member's word that it holds the partition, unless somebody has a better right.
func (c *Coordinator) accept(p *partition, m *Member, n wire.Note) bool {
	isParcel := n.Kind == wire.HoldsParcel
	switch {
	case n.Epoch > p.epoch: // from an earlier coordinator
		p.abandonRelay()
		p.order(p.holder, wire.OrderDrop, p.epoch, 0)
		p.order(p.spare, wire.OrderDrop, p.epoch, 0)
		p.epoch, p.from, p.spare, p.forgetting, c.unbalanced = n.Epoch, 0, nil, false, true
	case n.Epoch == p.from && isParcel && m == p.holder && m.presence == reporting: // the order to start was lost
		p.epoch, p.from = p.from, 0
	case n.Epoch < p.epoch:
		return false
	case p.holder == nil:
		if p.spare == m {
			p.spare, p.forgetting = nil, false
		}
	case p.holder != m:
		if !isParcel || p.stage != parked || p.spare != nil && p.spare != m {
			return false
		}
		if p.relay.to != m {
			p.abandonRelay()
		}
		p.stopRelay()
		p.spare, p.copied, p.forgetting = m, true, p.forgetting && m.presence != reporting
		return true
	}
	switch wasRevoking := p.holder == m && p.stage == revoking && m.presence != reporting; {
	case isParcel:
		if p.size != int(n.Value) {
			p.abandonRelay()
		}
		p.stage, p.size = parked, int(n.Value)
	case wasRevoking:
	default:
		p.abandonRelay()
		if p.stage = running; n.Kind == wire.HoldsEnded {
			p.stage = ended
		}
	}
	p.holder = m
	return true
}

// advance takes the next step towards the partition's target, if there is one to take.
func (c *Coordinator) advance(now time.Time, p *partition) {
	if p.holder != nil && p.stage <= ended && (p.target == nil || p.target == p.holder) {
		p.movingSince = time.Time{}
		return
	}
	if p.movingSince.IsZero() {
		p.movingSince = now
	}
	switch {
	case !c.ready || c.Ended() || p.forgetting || p.holder != nil && !p.holder.Present():
	case p.holder == nil:
		c.assignEmpty(now, p)
	case p.stage <= ended:
		p.stage = revoking
		p.order(p.holder, wire.OrderRevoke, p.epoch, 0)
	case p.stage == revoking:
	case p.relay.to != nil:
		p.relay.to.inbox.fetch()
	case p.spare != nil:
		p.forgetOne()
	case p.target == p.holder:
		c.assign(now, p, wire.OrderResume, p.epoch)
	case p.target != nil:
		p.startRelay()
	case !slices.ContainsFunc(c.members, func(m *Member) bool { return !m.Leaving() }):
		p.order(p.holder, wire.OrderDrop, p.epoch, 0) // nobody is left to take it
		p.holder = nil
	}
}

// forgetOne leaves the parcel with one of the two members that have it, once both are known to.
func (p *partition) forgetOne() {
	if !p.copied || !p.spare.Present() {
		return
	}
	if p.target != p.holder {
		p.holder, p.spare = p.spare, p.holder
	}
	p.forgetting = true
	p.order(p.spare, wire.OrderForget, p.epoch, 0)
}

// assignEmpty is for a partition that nobody hands over.
func (c *Coordinator) assignEmpty(now time.Time, p *partition) {
	switch {
	case p.target == nil:
	case p.epoch > 0:
		c.assign(now, p, wire.OrderAdopt, 0)
	case c.hasPast:
		c.assign(now, p, wire.OrderAdopt, 1)
	default:
		c.assign(now, p, wire.OrderStart, 0)
	}
}

func (c *Coordinator) assign(now time.Time, p *partition, kind uint8, value uint64) {
	if p.from = 0; kind == wire.OrderResume {
		p.from = p.epoch
	}
	p.epoch, p.holder, p.stage, p.movingSince = c.nextEpoch(now), p.target, running, time.Time{}
	p.order(p.holder, kind, p.epoch, value)
}
