package progress

import (
	"fmt"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
)

func TestBatchesAreReleasedInOrderWithTheirLastFragment(t *testing.T) {
	r := NewRetention(5)
	r.Add(Batch{Fragments: 2, Bytes: 100})
	r.Add(Batch{Fragments: 1, Bytes: 10})
	r.Add(Batch{Fragments: 1, Bytes: 1})
	check.Prints(t, []int{r.Pass(6), r.Pass(5), r.Pass(5)}, "[0 0 110]")
	check.Prints(t, []uint64{r.Released(), r.Received()}, "[7 8]")
	check.Equal(t, r.Rewind(), 1)
	check.Prints(t, []any{r.Empty(), r.Received()}, "[true 7]")
}

func TestOnlyWiredChannelsHaveCursors(t *testing.T) {
	r := NewReceipts(frame.Position{Next: 3}, 2, 4)
	check.Prints(t, []bool{r.Cursor(1) == nil, r.Cursor(2).Next == 3, r.Cursor(3).Next == 3, r.Cursor(4) == nil}, "[true true true true]")
}

func TestConfirmReportsEachBarrierAndEndOnce(t *testing.T) {
	r := NewReceipts(frame.Position{}, 0, 2)
	r.Barrier = 4
	confirm := func(channel int, p frame.Position) string { return fmt.Sprint(r.Confirm(channel, p)) }
	barrier, end := frame.Position{Resolved: 4}, frame.Position{Resolved: 4, Ended: true}
	check.Lines(t, []string{confirm(0, barrier), confirm(0, end), confirm(0, end)}, "true false", "false true", "false false")
	check.Prints(t, []bool{r.AtBarrier(), r.AllFinished(), r.Acknowledge(1), r.Acknowledge(0), r.Acknowledge(0), r.AllAcknowledged()}, "[true false false true false false]")
	r.Confirm(1, end)
	check.Prints(t, []bool{r.AtBarrier(), r.AllFinished(), r.Acknowledge(1), r.AllAcknowledged()}, "[false true true true]")
}

func TestAChannelIsCompleteWithExactlyTheEndsThatItExpects(t *testing.T) {
	var e Ends
	e.AddReport(frame.Position{Index: 2})
	e.AddReport(frame.Position{Index: 1})
	check.Equal(t, e.Complete(), false)
	e.Expect(2, 4)
	e.Set(2, true)
	e.Set(4, true)
	check.Equal(t, e.Complete(), false)
	e.Set(3, true)
	check.Equal(t, e.Complete(), true)
	e.Set(2, false)
	check.Prints(t, []bool{e.Complete(), e.Has(2), e.Has(3)}, "[false false true]")
}

func TestTheReportOfTheLatestProducerOnAnIndexIsKept(t *testing.T) {
	var e Ends
	e.AddReport(frame.Position{Incarnation: 2, Started: 2})
	check.Equal(t, e.Unacknowledged(), true)
	done := frame.Position{Incarnation: 2, Started: 2, Done: true}
	e.AddReport(done)
	e.AddReport(frame.Position{Incarnation: 1, Started: 1})
	check.Equal(t, e.Reports()[0], done)
	check.Equal(t, e.Unacknowledged(), false)
}
