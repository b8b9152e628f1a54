package main

import (
	"fmt"
	"os"
)

const (
	// maxStolen is the share of processor time that a virtual machine's host may give to others
	// during a measurement. Beyond that, the figure says more about them than about the contender.
	maxStolen = 0.02
	maxTakes  = 3
)

// processorTime is what the first line of /proc/stat counts, in ticks. It is zero where there is no such file.
type processorTime struct{ all, stolen float64 }

func readProcessorTime() (t processorTime) {
	text, _ := os.ReadFile("/proc/stat")
	var user, nice, system, idle, waiting, irq, softIRQ float64
	_, _ = fmt.Sscanf(string(text), "cpu %f %f %f %f %f %f %f %f", &user, &nice, &system, &idle, &waiting, &irq, &softIRQ, &t.stolen)
	t.all = user + nice + system + idle + waiting + irq + softIRQ + t.stolen
	return t
}

// leastDisturbed calls take until the host has left it alone, and returns the result that had
// the least stolen from it. It never looks at the results themselves.
func leastDisturbed[T any](clock func() processorTime, take func() (T, error)) (best T, stolen float64, err error) {
	stolen = 1
	for n := 0; n < maxTakes && stolen > maxStolen; n++ {
		before := clock()
		result, err := take()
		if err != nil {
			return best, 0, err
		}
		after := clock()
		if share := (after.stolen - before.stolen) / max(1, after.all-before.all); share <= stolen {
			best, stolen = result, share
		}
	}
	return best, stolen, nil
}
