package pace

import (
	"testing"
	"time"
)

func TestProducersTakeTurns(t *testing.T) {
	s := Schedule{Rate: 10_000, Producers: 4}
	if got, want := s.Due(3, 2), 1100*time.Microsecond; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := s.Count(3, time.Second); got != 2500 {
		t.Errorf("%d records are due in a second, want 2500", got)
	}
}

func TestNoRecordIsCountedEarlyOrLate(t *testing.T) {
	for _, s := range []Schedule{{Rate: 7, Producers: 3}, {Rate: 30_000_001, Producers: 4}} {
		for _, seq := range []uint64{1, 2, 1000, s.Rate * 20_000} {
			due := s.Due(2, seq)
			if before, after := s.Count(2, due-1), s.Count(2, due+1); before != seq || after != seq+1 {
				t.Errorf("%+v: around record %d's time the count goes from %d to %d", s, seq, before, after)
			}
		}
	}
}

func TestTimerNeverWakesEarly(t *testing.T) {
	timer, err := NewTimer()
	if err != nil {
		t.Fatal(err)
	}
	defer timer.Close()
	for _, d := range []time.Duration{-1, 0, 50 * time.Microsecond, 2 * time.Millisecond} {
		start := time.Now()
		if err := timer.Sleep(d); err != nil || time.Since(start) < d {
			t.Errorf("Sleep(%v) took %v: %v", d, time.Since(start), err)
		}
	}
}
