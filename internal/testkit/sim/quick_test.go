//go:build !race

package sim

const quickSeeds = 1000
