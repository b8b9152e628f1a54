package admin

import (
	"cmp"
	"math"
	"slices"

	"github.com/shuffled-dev/shuffled/internal/exchange"
)

// Condition is how one producer or consumer is doing, whatever else is wrong. One that
// is not connected has its state as its condition.
type Condition string

// The conditions. docs/operations.md describes each.
const (
	ConditionOK      Condition = "ok"
	ConditionMissing Condition = exchange.StateMissing // consumer
	ConditionAway    Condition = exchange.StateAway
	ConditionStalled Condition = "stalled" // consumer
	ConditionSlow    Condition = "slow"    // consumer
	ConditionQuiet   Condition = "quiet"   // consumer: has not confirmed lately, and nobody waits
	ConditionHeld    Condition = "held"    // producer: waits for a consumer in trouble
	ConditionBarrier Condition = "barrier" // waits for a barrier to complete
	ConditionLate    Condition = "late"    // producer: others wait for its barrier
)

// troubles holds the conditions that need a look, the worst first.
var troubles = []Condition{ConditionStalled, ConditionAway, ConditionMissing, ConditionSlow, ConditionLate, ConditionHeld}

func (c Condition) rank() int {
	if i := slices.Index(troubles, c); i >= 0 {
		return i
	}
	return len(troubles)
}

// A producer at full speed is often blocked by its own buffer, so that alone blames
// nobody. These say how far behind a consumer must be as well.
const (
	stalledSeconds = 1
	slowSeconds    = 0.15
	outlierSeconds = 0.03 // for a few consumers that hold outlierShare of what is unconfirmed
	outlierShare   = 0.8

	// While no producer waits. A consumer may confirm by hand, and seldom, so it is slow
	// only if it was already that far behind when it last confirmed.
	quietStalledSeconds = 10
	quietSlowSeconds    = 1
)

// judge gives every row its condition. The rows must be in order of index.
func (x *Exchange) judge() {
	awaited := x.wiredTo(func(p *Producer) bool { return p.BlockedSeconds > 0 })
	for i := range x.Consumers {
		c := &x.Consumers[i]
		if c.judge(awaited[i]); x.Group != nil && c.Condition == ConditionAway && c.AwaySeconds < movingSeconds {
			c.Condition = ConditionOK
		}
	}
	x.judgeOutliers(awaited)
	x.judgeProducers()
	x.excuseBarrier()
	for _, p := range x.waitingOn(x.consumers(troubles...)) {
		p.Held, p.Condition = true, ConditionHeld
	}
}

func (c *Consumer) judge(awaited bool) {
	switch {
	case c.State != exchange.StateConnected:
		c.Condition = Condition(c.State)
	case c.StalledSeconds >= quietStalledSeconds, awaited && c.StalledSeconds >= stalledSeconds:
		c.Condition = ConditionStalled
	case c.wasBehind(), awaited && c.LagSeconds >= slowSeconds:
		c.Condition = ConditionSlow
	case c.StalledSeconds >= stalledSeconds:
		c.Condition = ConditionQuiet
	default:
		c.Condition = ConditionOK
	}
}

func (c *Consumer) wasBehind() bool { return c.LagSeconds-c.StalledSeconds >= quietSlowSeconds }

// judgeOutliers finds the consumers that limit a fast exchange, where no lag is long.
func (x *Exchange) judgeOutliers(awaited []bool) {
	worst, all, theirs := 0.0, 0, 0
	for _, c := range x.Consumers {
		worst, all = max(worst, c.LagSeconds), all+c.UnconfirmedBytes
	}
	var behind []int
	for i, c := range x.Consumers {
		if c.LagSeconds >= worst/2 {
			behind, theirs = append(behind, i), theirs+c.UnconfirmedBytes
		}
	}
	if worst < outlierSeconds || 2*len(behind) > x.ConsumerCount || float64(theirs) < outlierShare*float64(all) {
		return
	}
	for _, i := range behind {
		if c := &x.Consumers[i]; awaited[i] && c.Condition == ConditionOK {
			c.Condition = ConditionSlow
		}
	}
}

func (x *Exchange) judgeProducers() {
	id, first, last := x.barrier(), math.MaxInt, -1
	for _, p := range x.Producers {
		if id > 0 && p.Barrier == id {
			first, last = min(first, p.FirstConsumer), max(last, p.LastConsumer)
		}
	}
	for i := range x.Producers {
		switch p := &x.Producers[i]; {
		case p.State != exchange.StateConnected:
			p.Condition = Condition(p.State)
		case p.Barrier > 0:
			p.Held, p.Condition = true, ConditionBarrier
		case p.BlockedSeconds == 0 && p.FirstConsumer <= last && p.LastConsumer >= first:
			p.Condition = ConditionLate
		default:
			p.Condition = ConditionOK
		}
	}
}

// barrier returns the highest barrier that a producer is waiting behind, or 0.
func (x *Exchange) barrier() (id uint64) {
	for _, p := range x.Producers {
		id = max(id, p.Barrier)
	}
	return id
}

// owes matches the producers that others are waiting for at a barrier.
func owes(barrier uint64) func(*Producer) bool {
	return func(p *Producer) bool {
		return p.Condition == ConditionLate || p.Condition == ConditionAway && p.Barrier < barrier
	}
}

// excuseBarrier clears consumers that confirm only at barriers, which look stalled until
// the last producer has sent its own. One that has not taken all its records is not excused.
func (x *Exchange) excuseBarrier() {
	id := x.barrier()
	if id == 0 {
		return
	}
	owed := x.wiredTo(owes(id))
	// A producer at another daemon may be late, but then no consumer has got past the barrier.
	owedElsewhere := len(x.Absent) > 0 && len(x.consumers(ConditionOK)) == 0
	for i := range x.Consumers {
		c := &x.Consumers[i]
		if (owed[i] || owedElsewhere) && c.BacklogBytes == 0 && (c.Condition == ConditionStalled || c.Condition == ConditionSlow) {
			c.Condition = ConditionBarrier
		}
	}
}

// wiredTo says, for each of x.Consumers, whether a producer that matches sends to it.
func (x *Exchange) wiredTo(match func(*Producer) bool) []bool {
	position := func(index int) int {
		i, _ := slices.BinarySearchFunc(x.Consumers, index, hasIndex)
		return i
	}
	steps := make([]int, len(x.Consumers)+1) // where the number of such producers changes
	for _, p := range where(x.Producers, match) {
		steps[position(p.FirstConsumer)]++
		steps[position(p.LastConsumer+1)]--
	}
	wired, producers := make([]bool, len(x.Consumers)), 0
	for i := range wired {
		producers += steps[i]
		wired[i] = producers > 0
	}
	return wired
}

func hasIndex(c Consumer, index int) int { return cmp.Compare(c.Index, index) }

// waitingOn returns the blocked producers that one of these consumers has yet to answer.
func (x *Exchange) waitingOn(consumers []*Consumer) []*Producer {
	var owing []int
	for _, c := range consumers {
		if c.UnconfirmedBytes > 0 {
			owing = append(owing, c.Index)
		}
	}
	return where(x.Producers, func(p *Producer) bool {
		i, _ := slices.BinarySearch(owing, p.FirstConsumer)
		return p.BlockedSeconds > 0 && i < len(owing) && owing[i] <= p.LastConsumer
	})
}

func (x *Exchange) consumers(conditions ...Condition) []*Consumer {
	return where(x.Consumers, func(c *Consumer) bool { return slices.Contains(conditions, c.Condition) })
}

func (x *Exchange) producers(condition Condition) []*Producer {
	return where(x.Producers, func(p *Producer) bool { return p.Condition == condition })
}

func where[T any](rows []T, match func(*T) bool) (found []*T) {
	for i := range rows {
		if match(&rows[i]) {
			found = append(found, &rows[i])
		}
	}
	return found
}
