package budget

import (
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/selector"
)

const poolBytes = 4 << 20

var start = time.Unix(1000, 0)

type daemon struct {
	*memseg.Pool
	Demand
}

func newDaemon(t *testing.T) *daemon {
	pool, err := memseg.NewPool(poolBytes)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = pool.Close() })
	return &daemon{Pool: pool}
}

func (d *daemon) claim() *Claim { return NewClaim(d.Pool, &d.Demand) }

func (d *daemon) overdue(after time.Duration) bool {
	_, overdue := d.Overdue(start.Add(after), d.Pool)
	return overdue
}

// borrower holds a loan of half the pool.
func (d *daemon) borrower() *Claim {
	c := d.claim()
	c.SetMaxBorrow(poolBytes)
	c.Borrow(poolBytes)
	return c
}

func sized(bytes int) Shape { return Shape{LayerBytes: bytes - runBytes} }

func TestEachPartOfAShapeIsClaimedFor(t *testing.T) {
	base := Shape{Declaration: frame.Declaration{Consumers: 3, MaxRecordBytes: 1 << 20, Schema: "a,b"}, Producers: 2, Channels: 3}
	exclusive, largest := rules.ProducerCredit(base.Declaration)
	required, charged := base.bytes(0)
	check.Equal(t, required, exclusive+largest)
	check.Equal(t, charged, runBytes+4*3+5*LinkBytes+2*CarryBytes+6*CursorBytes)
	for _, tt := range []struct {
		change            func(*Shape)
		required, charged int
	}{
		{func(s *Shape) { s.SlackBytes = 5 }, 5, 0},
		{func(s *Shape) { s.Departed, s.DepartedBytes = 1, 5 }, 5, departedBytes + 3*CursorBytes},
		{func(s *Shape) { s.Reports = 7 }, 0, CursorBytes},
		{func(s *Shape) { s.Members, s.GroupBytes = 3, 5 }, 0, 5},
		{func(s *Shape) { s.LayerBytesEach, s.LayerBytes = 10, 1 }, 0, 51},
		{func(s *Shape) { s.Declaration.Partitioner = uint8(selector.Rescale) }, 0, -3 * CursorBytes},
	} {
		s := base
		tt.change(&s)
		r, c := s.bytes(0)
		check.Equal(t, [2]int{r - required, c - charged}, [2]int{tt.required, tt.charged})
	}
}

func TestAClaimThatCannotFitChangesNothing(t *testing.T) {
	d := newDaemon(t)
	borrower, c := d.borrower(), d.claim()
	check.Equal(t, *c.Grow(start, sized(poolBytes+1)), Shortfall{Needed: poolBytes + 1, Free: poolBytes / 2})
	check.Equal(t, c.Shape(), Shape{})
	check.Equal(t, borrower.Limit(), poolBytes/2)
}

func TestAClaimThatWouldFitButForLoansStopsTheLending(t *testing.T) {
	d := newDaemon(t)
	borrower, c := d.borrower(), d.claim()
	check.Equal(t, c.Grow(start, sized(poolBytes)).Lent, true)
	check.Equal(t, borrower.Limit(), 0)
	c.Grow(start.Add(repayTime/2), sized(poolBytes))
	check.Prints(t, []bool{d.overdue(repayTime - 1), d.overdue(repayTime)}, "[false true]")

	small := d.claim()
	check.Equal(t, small.Grow(start, sized(runBytes+1)), nil)
	small.Close()
	borrower.Close()
	check.Equal(t, d.overdue(repayTime), false)
	check.Equal(t, borrower.Limit(), 0) // until the claim is made
	check.Equal(t, c.Grow(start, sized(poolBytes)), nil)
	check.Equal(t, borrower.Limit(), poolBytes/2)
}

func TestADemandEndsUnlessItIsRepeated(t *testing.T) {
	d := newDaemon(t)
	borrower, c := d.borrower(), d.claim()
	c.Grow(start, sized(poolBytes))
	c.Grow(start.Add(time.Second), sized(poolBytes))
	c.Grow(start.Add(2*time.Second), sized(poolBytes-1)) // a smaller one does not prolong it
	check.Prints(t, []bool{d.overdue(time.Second + demandTime), d.overdue(time.Second + demandTime + 1)}, "[true false]")
	check.Equal(t, borrower.Limit(), poolBytes/2)
}

func TestMemoryPinnedByClosedConnectionsIsWorthWaitingFor(t *testing.T) {
	d := newDaemon(t)
	old, c := d.claim(), d.claim()
	old.Grow(start, sized(runBytes+1000))
	check.Equal(t, old.Pin(1500) && old.Pin(500), true)
	check.Equal(t, old.Pin(poolBytes), false)
	old.Close()
	check.Equal(t, d.Stats().Free(), poolBytes-2000)
	check.Equal(t, c.Grow(start, sized(poolBytes)).Lent, true)
	check.Equal(t, c.Grow(start, sized(poolBytes+1)).Lent, false)
	old.Unpin(2000)
	check.Equal(t, c.Grow(start, sized(poolBytes+1)).Lent, false)
	check.Equal(t, c.Grow(start, sized(poolBytes)), nil)
}

func TestALoopSharesOnlySoManyRegionsAtOnce(t *testing.T) {
	d := newDaemon(t)
	loans := NewSharedLoans(d.Pool, &d.Demand)
	for range maxRegions {
		check.Equal(t, loans.Borrow(1), true)
	}
	check.Equal(t, loans.Borrow(1), false)
	loans.Repay(1)
	check.Prints(t, []bool{loans.Borrow(1), loans.Borrow(1)}, "[true false]")
}

func TestNothingIsSharedWhileAClaimWaits(t *testing.T) {
	d := newDaemon(t)
	loans := NewSharedLoans(d.Pool, &d.Demand)
	check.Equal(t, loans.Borrow(1), true)
	check.Equal(t, d.claim().Grow(start, sized(poolBytes)).Lent, true)
	check.Equal(t, loans.Borrow(1), false)
}
