package main

import "testing"

func TestAMeasurementIsTakenAgainOnlyWhileTheHostSteals(t *testing.T) {
	for _, c := range []struct {
		stolen      []float64 // of 100 ticks, in each take
		takes, kept int
	}{{[]float64{2}, 1, 1}, {[]float64{30, 1}, 2, 2}, {[]float64{30, 5, 20}, 3, 2}} {
		var now processorTime
		takes := 0
		kept, stolen, err := leastDisturbed(func() processorTime { return now }, func() (int, error) {
			now.all, now.stolen = now.all+100, now.stolen+c.stolen[takes]
			takes++
			return takes, nil
		})
		if err != nil || takes != c.takes || kept != c.kept || stolen != c.stolen[c.kept-1]/100 {
			t.Errorf("%v: kept take %d of %d, with %v stolen, and %v", c.stolen, kept, takes, stolen, err)
		}
	}
}
