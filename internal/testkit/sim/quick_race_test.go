//go:build race

package sim

// A run has one goroutine, so the race detector only slows it down.
const quickSeeds = 60
