package selector

import (
	"math"
	"math/bits"
)

// keyGroups computes (hash mod groups) * consumers / groups by multiplication.
type keyGroups struct {
	count   uint64
	inverse uint64 // 1/count, rounded up to 48 binary places, in the top 48 bits
	share   uint64 // consumers/count, rounded up to 32 binary places
}

func newKeyGroups(groups, consumers int) keyGroups {
	count := uint64(groups)
	return keyGroups{
		count:   count,
		inverse: ceilDiv(1<<48, count) << 16,
		share:   ceilDiv(uint64(consumers)<<32, count),
	}
}

// channel is exact for hashes below 2^31. The fractional part of hash/count,
// times count, is the group (Lemire's fastmod). Rounding up adds less than
// 2^-17 to either quotient, and it would take 1/count, at least 2^-15, to
// change a result.
func (g keyGroups) channel(hash uint32) int {
	return int(uint64(hash) * g.inverse >> 16 * g.count >> 48 * g.share >> 32)
}

// rotation computes first + (start + number) mod width by multiplication.
type rotation struct {
	first   int
	width   uint64
	start   uint64 // below width
	inverse uint64 // 1/width, rounded down to 64 binary places
}

func newRotation(first, width int, start uint64) rotation {
	w := uint64(width)
	return rotation{first: first, width: w, start: start % w, inverse: math.MaxUint64 / w}
}

// channel is exact for every number. The estimated quotient is short by at
// most one (Barrett reduction), so turn starts below three times the width.
func (r *rotation) channel(number uint64) int {
	quotient, _ := bits.Mul64(number, r.inverse)
	turn := number - quotient*r.width + r.start
	turn = min(turn, turn-r.width) // the difference wraps if turn is in range
	turn = min(turn, turn-r.width)
	return r.first + int(turn)
}
