package group

import (
	"cmp"
	"slices"
)

// share is a partition's place in a rebalance. Members are numbered from 0, and nobody is -1.
type share struct {
	holder int // who has it now
	target int // who is to have it
}

const nobody = -1

// balance sets the targets so that the members' counts differ by at most one, and as few
// partitions as possible move. Of a member's partitions, those that it has yet to receive are
// the first to go elsewhere. There must be a member.
func balance(shares []share, members int) {
	room := quotas(shares, members)
	placed := make([]bool, len(shares))
	for _, choose := range []func(share) int{
		func(s share) int {
			if s.target != nobody && s.target != s.holder {
				return nobody
			}
			return s.holder
		},
		func(s share) int { return s.target },
		func(s share) int { return s.holder },
	} {
		for i, s := range shares {
			if m := choose(s); !placed[i] && m != nobody && room[m] > 0 {
				shares[i].target, placed[i] = m, true
				room[m]--
			}
		}
	}
	m := 0
	for i := range shares {
		if !placed[i] {
			for room[m] == 0 {
				m++
			}
			shares[i].target = m
			room[m]--
		}
	}
}

// quotas returns each member's number of partitions. The odd ones go to those that have most.
func quotas(shares []share, members int) []int {
	has, order := make([]int, members), make([]int, members)
	for _, s := range shares {
		if s.target != nobody {
			has[s.target]++
		} else if s.holder != nobody {
			has[s.holder]++
		}
	}
	for m := range order {
		order[m] = m
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(has[b], has[a]) })
	quota := make([]int, members)
	for rank, m := range order {
		if quota[m] = len(shares) / members; rank < len(shares)%members {
			quota[m]++
		}
	}
	return quota
}
