package group

import (
	"cmp"
	"time"
)

// The steps that a handover can be waiting at.
const (
	StepRevoking   = "revoking"   // the old owner's application has not finished with Revoked
	StepRelaying   = "relaying"   // the parcel is on its way
	StepReleasing  = "releasing"  // the old owner has not said that it has let go of the parcel
	StepAway       = "away"       // a member that it needs is not connected
	StepRecovering = "recovering" // the coordinator is waiting for the owners from before its restart
)

// Handover is a partition that is between two owners.
type Handover struct {
	Partition int
	From, To  *Member // To is nil while nobody is chosen
	Step      string
	HeldUpBy  *Member // nil if that is the coordinator
	Since     time.Time
}

// Handovers lists those that are under way, in order of partition.
func (c *Coordinator) Handovers() (all []Handover) {
	for i := range c.partitions {
		p := &c.partitions[i]
		if p.holder == nil || p.movingSince.IsZero() || c.Ended() {
			continue
		}
		h := Handover{Partition: i, From: p.holder, To: cmp.Or(p.relay.to, p.target), Step: StepRelaying, HeldUpBy: p.holder, Since: p.movingSince}
		switch to := p.relay.to; {
		case !c.ready:
			h.Step, h.HeldUpBy = StepRecovering, nil
		case p.forgetting:
			h.From, h.Step, h.HeldUpBy = p.spare, StepReleasing, p.spare
		case p.stage != parked:
			h.Step = StepRevoking
		case !p.holder.Present():
		case p.spare != nil:
			h.HeldUpBy = p.spare
		case to != nil && to.inbox.unstored > 0:
			h.HeldUpBy = to
		case to == nil:
			h.HeldUpBy = cmp.Or(c.absentee(), p.holder)
		}
		if h.HeldUpBy != nil && !h.HeldUpBy.Present() {
			h.Step = StepAway
		}
		all = append(all, h)
	}
	return all
}

func (c *Coordinator) absentee() *Member {
	for _, m := range c.members {
		if !m.Present() {
			return m
		}
	}
	return nil
}

// Holders returns who has each partition, or nil for nobody.
func (c *Coordinator) Holders() []*Member {
	holders := make([]*Member, len(c.partitions))
	for i := range c.partitions {
		holders[i] = c.partitions[i].holder
	}
	return holders
}

// Recovering reports whether the coordinator is waiting for the owners from before its restart.
func (c *Coordinator) Recovering() bool { return c.hasPast && !c.ready }
