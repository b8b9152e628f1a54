package admin

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/group"
)

const (
	stuckSeconds  = 1    // a handover takes a few milliseconds
	movingSeconds = 0.25 // a partition that has had no holder for less is only between two

	// Bounds on one exchange in a report.
	maxMembers          = 256
	maxHandovers        = 64
	maxListedPartitions = 1024 // over all its members
)

// noun is what x's consumer rows stand for.
func (x *Exchange) noun() string {
	if x.Group != nil {
		return "partition"
	}
	return "consumer"
}

var stepWords = map[string]string{
	group.StepRevoking:  "whose application has not finished with Revoked: it is busy, or not reading",
	group.StepRelaying:  "which is slow to pass the state on",
	group.StepReleasing: "which has not said that it has let go",
	group.StepAway:      "which is disconnected, and is waited for until its member timeout",
}

// addStuckHandovers gives one problem for each member and step that holds some up.
func (x *Exchange) addStuckHandovers() {
	if x.Group == nil {
		return
	}
	if x.Group.Recovering {
		x.note("the coordinator has restarted, and moves no partition until its members have had their timeout to return")
	}
	stuck := where(x.Group.Handovers, func(h *exchange.HandoverStatus) bool {
		return h.Seconds >= stuckSeconds && h.Step != group.StepRecovering
	})
	for problems := 0; len(stuck) > 0 && problems < namedInList; problems++ {
		first, indexes, seconds := *stuck[0], []int{}, 0.0
		stuck = slices.DeleteFunc(stuck, func(h *exchange.HandoverStatus) bool {
			same := h.HeldUpBy == first.HeldUpBy && h.Step == first.Step
			if same {
				indexes, seconds = append(indexes, h.Partition), max(seconds, h.Seconds)
			}
			return same
		})
		x.add(problem(CauseHandoverStuck, "the handover of %s has been held up for %s by member %s, %s",
			series("partition", indexes), span(seconds), quote(first.HeldUpBy), cmp.Or(stepWords[first.Step], "at the step "+quote(first.Step))))
	}
}

// trimGroup keeps the oldest handovers, and the members that are not simply connected before the others.
func (x *Exchange) trimGroup(members int) {
	if x.Group == nil {
		return
	}
	g := *x.Group // the snapshot may be shared
	g.Handovers = keep(g.Handovers, maxHandovers, func(a, b exchange.HandoverStatus) int { return cmp.Compare(b.Seconds, a.Seconds) })
	g.Members = keep(g.Members, members, func(a, b exchange.MemberStatus) int {
		return cmp.Compare(Condition(a.State).rank(), Condition(b.State).rank())
	})
	for i := range g.Members {
		m := &g.Members[i]
		m.Partitions = m.Partitions[:min(len(m.Partitions), maxListedPartitions/len(g.Members))]
	}
	x.Group = &g
}

// mergeGroups takes the coordinator's word, or else that of any daemon with members.
func (x *Exchange) mergeGroups(parts []part) {
	var coordinators []string
	for _, p := range parts {
		if p.Group != nil && (x.Group == nil || p.Group.Coordinator) {
			x.Group = p.Group
		}
		if p.Group != nil && p.Group.Coordinator && p.Group.MemberCount > 0 {
			coordinators = append(coordinators, p.daemon)
		}
	}
	if len(coordinators) > 1 {
		x.add(problem(CauseConflict, "%s each coordinate a group of their own, so a key can reach several members: give every member all the daemons, and one --coordinator", list(coordinators)))
	}
}

func (x *Exchange) groupTable(w io.Writer) {
	g := x.Group
	if g == nil {
		return
	}
	row(w)
	row(w, "  MEMBER", "STATE", "LINK", "PARTITIONS")
	for _, m := range g.Members {
		state := m.State
		if m.State == exchange.StateAway {
			state += " " + span(m.AwaySeconds)
		}
		row(w, "  "+m.Label, state, cmp.Or(m.Transport, "-"), partitionWords(m))
	}
	omitted(w, g.MemberCount-len(g.Members), "member", "")
	shown := g.Handovers[:min(len(g.Handovers), namedInList)]
	for _, h := range shown {
		line := fmt.Sprintf("  partition %d is moving from %s", h.Partition, quote(h.From))
		if h.To != "" {
			line += " to " + quote(h.To)
		}
		if line += fmt.Sprintf(": %s for %s", h.Step, span(h.Seconds)); h.HeldUpBy != "" {
			line += ", held up by " + quote(h.HeldUpBy)
		}
		row(w, line)
	}
	omitted(w, g.HandoverCount-len(shown), "handover", "")
}

// partitionWords gives "5: 0-3, 9", or "none". page/group.js has the same rule.
func partitionWords(m exchange.MemberStatus) string {
	const most = 8
	var words []string
	listed, all := 0, ranges(m.Partitions)
	for _, r := range all[:min(len(all), most)] {
		if listed += r[1] - r[0] + 1; r[0] == r[1] {
			words = append(words, fmt.Sprint(r[0]))
		} else {
			words = append(words, fmt.Sprintf("%d-%d", r[0], r[1]))
		}
	}
	if m.PartitionCount == 0 {
		return "none"
	} else if listed < m.PartitionCount {
		words = append(words, "…")
	}
	return fmt.Sprintf("%d: %s", m.PartitionCount, strings.Join(words, ", "))
}
