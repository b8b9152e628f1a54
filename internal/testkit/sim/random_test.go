package sim

import (
	"math/bits"
	"time"
)

// random is SplitMix64. The simulator spends much of its time drawing numbers, and the
// standard generators cannot be inlined.
type random struct{ state uint64 }

func (r *random) Uint64() uint64 {
	r.state += 0x9E3779B97F4A7C15
	z := (r.state ^ r.state>>30) * 0xBF58476D1CE4E5B9
	z = (z ^ z>>27) * 0x94D049BB133111EB
	return z ^ z>>31
}

func (r *random) IntN(n int) int {
	high, _ := bits.Mul64(r.Uint64(), uint64(n))
	return int(high)
}

func (r *random) chance(oneIn int) bool              { return r.IntN(oneIn) == 0 }
func (r *random) upTo(d time.Duration) time.Duration { return time.Duration(r.IntN(int(d))) }

func pick[T any](w *world, from ...T) T { return from[w.IntN(len(from))] }
