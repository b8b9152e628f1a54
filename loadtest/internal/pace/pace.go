// Package pace times an open-loop load: records are due on a fixed schedule, however
// late the earlier ones left.
package pace

import (
	"math/bits"
	"time"
)

// Schedule deals Rate records a second to Producers in turn.
type Schedule struct{ Rate, Producers uint64 }

// Due returns how long after the start a producer's record seq is due.
func (s Schedule) Due(producer, seq uint64) time.Duration {
	return time.Duration(scale(seq*s.Producers+producer, uint64(time.Second), s.Rate))
}

// Count returns how many of a producer's records are due before elapsed.
func (s Schedule) Count(producer uint64, elapsed time.Duration) uint64 {
	all := scale(uint64(elapsed), s.Rate, uint64(time.Second))
	return (all + s.Producers - 1 - producer) / s.Producers
}

// scale returns n*mul/div, rounded up.
func scale(n, mul, div uint64) uint64 {
	high, low := bits.Mul64(n, mul)
	quotient, rest := bits.Div64(high, low, div)
	return quotient + min(rest, 1)
}
