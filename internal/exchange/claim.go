package exchange

import (
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// A group's member claims each of its partitions at every daemon, on each connection, with the
// epoch that the coordinator gave it. The highest epoch has the channel, and only its confirmations
// count. So a daemon fences an old owner without asking the coordinator.

// ownership is a channel's state for that.
type ownership struct {
	epoch    uint64  // the highest that has been claimed
	since    uint64  // the epoch at which its line of handovers began
	owner    *member // who claimed it
	claimant *member // the owner, unless it has let go or its link has ended
	moving   bool    // the holder changes once the frame that is being written is complete
	grant    uint8   // the kind of the owner's Granted frame
	clean    bool    // the owner has let go with all that it handed out confirmed
}

// claimChannel handles a Claim frame.
func (m *member) claimChannel(now time.Time, n wire.Note) error {
	c, err := m.run.partitionAt(now, n.Partition)
	if err != nil {
		return err
	}
	same := c.owner != nil && c.owner.id.Incarnation == m.id.Incarnation
	if n.Epoch < c.epoch || n.Epoch == c.epoch && !same {
		send(m.link, wire.TypeDenied, wire.Note{Partition: c.index, Epoch: n.Epoch, Value: c.epoch})
		return nil
	}
	if n.Epoch > c.epoch {
		c.supersede(n)
	}
	c.owner, c.clean = m, false
	c.setClaimant(now, m)
	return nil
}

// supersede fences the last owner. Unless that passed its positions on, by a line of handovers or
// by confirming them here, it may have seen whatever is unconfirmed.
func (c *channel) supersede(n wire.Note) {
	if c.claimant != nil {
		send(c.claimant.link, wire.TypeDenied, wire.Note{Partition: c.index, Epoch: c.epoch, Value: n.Epoch})
	}
	if c.owner != nil || c.holder != nil {
		c.grant = wire.GrantedReplaced
	}
	if c.grant != 0 && !c.clean && c.since != n.Value {
		c.grant |= wire.GrantedSuspect
		c.inherit()
	}
	c.epoch, c.since, c.inheritedMark = n.Epoch, n.Value, c.mark
}

// partitionAt returns a channel, which it adds if the run is not declared.
func (r *run) partitionAt(now time.Time, index int) (*channel, error) {
	c, at := r.channelAt(index)
	switch {
	case c != nil:
		return c, nil
	case r.declared():
		return nil, rules.CheckConsumer(r.key.Name, r.declaration, index)
	case index >= selector.MaxKeyGroups:
		return nil, frame.Errorf(frame.CodeInvalid, "partition %d is out of range: it must be from 0 to %d", index, selector.MaxKeyGroups-1)
	}
	shape := r.claim.Shape()
	shape.Channels++
	if err := r.grow(now, shape, &layers{}, 0, false); err != nil {
		return nil, err
	}
	c = &channel{run: r, index: index}
	r.channels = slices.Insert(r.channels, at, c)
	r.changed() // in case the claim is denied
	return c, nil
}

// yieldChannel handles a Yield frame.
func (m *member) yieldChannel(now time.Time, n wire.Note) {
	if c, _ := m.run.channelAt(n.Partition); c != nil && c.claimant == m && c.epoch == n.Epoch {
		c.clean = n.Kind == wire.YieldClean
		c.setClaimant(now, nil)
	}
}

func (c *channel) setClaimant(now time.Time, m *member) {
	if c.claimant, c.moving = m, true; c.owed != owedWriting {
		c.move(now)
	}
}

// move makes the claimant the holder. It is sent all that is unconfirmed.
func (c *channel) move(now time.Time) {
	if old := c.holder; old != nil {
		c.rewind(now)
		old.channels = slices.DeleteFunc(old.channels, func(o *channel) bool { return o == c })
	}
	c.holder, c.moving, c.vacantSince = c.claimant, false, now
	if m := c.holder; m != nil {
		m.channels = append(m.channels, c)
		send(m.link, wire.TypeGranted, wire.Note{Partition: c.index, Epoch: c.epoch, Kind: c.grant, Value: c.inheritedMark})
		c.attach(now)
	} else if !c.run.declared() {
		c.run.changed()
	}
	c.setPresent(c.holder != nil)
}

// dropClaims is for a member whose link has ended. It claims its partitions again on the next.
func (m *member) dropClaims(now time.Time) {
	m.channels = nil
	for _, c := range m.run.channels {
		if c.claimant == m {
			c.claimant = nil
		}
		if c.holder == m {
			c.move(now)
		}
	}
}

// confirmAll handles a Confirms frame.
func (m *member) confirmAll(now time.Time, payload []byte) (err error) {
	h := m.run.hub
	h.confirms, err = wire.ParseConfirms(h.confirms, payload)
	for i := 0; i < len(h.confirms) && err == nil; i++ {
		if c, _ := m.run.channelAt(h.confirms[i].Partition); c != nil && c.claimant == m {
			err = c.confirm(now, m, h.confirms[i].Confirm)
		}
	}
	return err
}
