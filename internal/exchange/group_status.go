package exchange

import (
	"time"

	"github.com/shuffled-dev/shuffled/internal/group"
)

// The states that only a member has, at its coordinator.
const (
	StateJoining = "joining" // it is connected, and has yet to say what it holds
	StateLeaving = "leaving" // it is handing over all that it has
)

// GroupStatus is a snapshot of a run's group. Only the coordinator knows of handovers.
type GroupStatus struct {
	Coordinator   bool             `json:"coordinator"`          // this daemon is
	Recovering    bool             `json:"recovering,omitempty"` // and is waiting for the owners from before its restart
	MemberCount   int              `json:"member_count"`
	HandoverCount int              `json:"handover_count"`
	Members       []MemberStatus   `json:"members"` // in order of arrival
	Handovers     []HandoverStatus `json:"handovers,omitempty"`
}

// MemberStatus is a snapshot of one member.
type MemberStatus struct {
	Label          string  `json:"label"`
	State          string  `json:"state"` // connected, joining, leaving or away
	Transport      string  `json:"transport,omitempty"`
	PartitionCount int     `json:"partition_count"`
	Partitions     []int   `json:"partitions"`
	AwaySeconds    float64 `json:"away_seconds"`
}

// HandoverStatus is a snapshot of a partition that is between two owners, who are named by their labels.
type HandoverStatus struct {
	Partition int     `json:"partition"`
	From      string  `json:"from"`
	To        string  `json:"to,omitempty"`
	Step      string  `json:"step"` // one of the group package's
	HeldUpBy  string  `json:"held_up_by,omitempty"`
	Seconds   float64 `json:"seconds"`
}

// groupStatus returns nil if the run has no members.
func (r *run) groupStatus(now time.Time) *GroupStatus {
	if len(r.members) == 0 {
		return nil
	}
	s, held := &GroupStatus{Coordinator: r.coordinating()}, map[*group.Member][]int{}
	if s.Coordinator {
		s.Recovering = r.coordinator.Recovering()
		for index, holder := range r.coordinator.Holders() {
			held[holder] = append(held[holder], index)
		}
		for _, h := range r.coordinator.Handovers() {
			s.Handovers = append(s.Handovers, HandoverStatus{h.Partition, labelOf(h.From), labelOf(h.To), h.Step, labelOf(h.HeldUpBy), seconds(now, h.Since)})
		}
	} else {
		for _, c := range r.channels {
			if m := c.owner; m != nil && (c.claimant == m || m.link == nil) {
				held[&m.membership.Member] = append(held[&m.membership.Member], c.index)
			}
		}
	}
	for _, m := range r.members {
		one := MemberStatus{Label: m.label, State: StateConnected, Transport: m.link.transport(), Partitions: append([]int{}, held[&m.membership.Member]...)}
		if one.PartitionCount = len(one.Partitions); m.link == nil {
			one.State, one.AwaySeconds = StateAway, seconds(now, m.awaySince)
		} else if s.Coordinator && !m.membership.Present() {
			one.State = StateJoining
		} else if m.membership.Leaving() {
			one.State = StateLeaving
		}
		s.Members = append(s.Members, one)
	}
	s.MemberCount, s.HandoverCount = len(s.Members), len(s.Handovers)
	return s
}

func labelOf(m *group.Member) string {
	if m == nil {
		return ""
	}
	return m.Label
}
