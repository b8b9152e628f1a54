package valve

import "slices"

// tournament keeps the lowest of n values. They are the second half of the
// slice, and each node i from 1 to n-1 is the lower of nodes 2i and 2i+1.
type tournament []int64

func newTournament(n int, value int64) tournament {
	return slices.Repeat(tournament{value}, 2*n)
}

func (t tournament) set(index int, value int64) {
	node := len(t)/2 + index
	t[node] = value
	for ; node > 1; node /= 2 {
		value = min(value, t[node^1])
		t[node/2] = value
	}
}

func (t tournament) lowest() int64 { return t[1] }
