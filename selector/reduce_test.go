package selector

import (
	"math"
	"math/rand/v2"
	"testing"
)

// Rounding errors are largest for the highest hashes, and show first at the
// edges of a consumer's range.
func TestKeyGroupsAgreeWithDivision(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for groups := 1; groups <= MaxKeyGroups; groups++ {
		top := math.MaxInt32 / groups * groups
		for _, consumers := range []int{1, 1 + random.IntN(groups), max(1, groups-1), groups} {
			g := newKeyGroups(groups, consumers)
			edge := top - groups + ceilDiv(random.IntN(consumers)*groups, consumers)
			for _, hash := range []int{0, groups - 1, edge - 1, edge, top - 1, top, math.MaxInt32, random.IntN(top)} {
				if got, want := g.channel(uint32(hash)), hash%groups*consumers/groups; got != want {
					t.Fatalf("hash %d, %d groups, %d consumers: got %d, want %d", hash, groups, consumers, got, want)
				}
			}
		}
	}
}

func TestRotationAgreesWithDivision(t *testing.T) {
	const first = 5
	random := rand.New(rand.NewPCG(1, 1))
	for width := uint64(1); width <= MaxKeyGroups; width++ {
		top := math.MaxUint64 / width * width
		for _, start := range []uint64{0, width - 1, random.Uint64()} {
			r := newRotation(first, int(width), start)
			for _, number := range []uint64{0, width - 1, width, 1 << 32, top - 1, top, math.MaxUint64, random.Uint64()} {
				if got, want := r.channel(number), first+int((start%width+number%width)%width); got != want {
					t.Fatalf("record %d, width %d, start %d: got %d, want %d", number, width, start, got, want)
				}
			}
		}
	}
}
