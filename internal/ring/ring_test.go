package ring

import "testing"

func TestOrderSurvivesWrappingAndGrowth(t *testing.T) {
	var q Queue[int]
	pushed, popped := 0, 0
	for round := range 50 {
		for range round {
			q.Push(pushed)
			pushed++
		}
		for ; q.Len() > round/2; popped++ {
			if newest, got := *q.At(q.Len() - 1), q.Pop(); got != popped || newest != pushed-1 {
				t.Fatalf("popped %d with %d newest, want %d and %d", got, newest, popped, pushed-1)
			}
		}
	}
}
