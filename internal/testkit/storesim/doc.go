// Package storesim is the simulator of stored exchanges. Its tests run the real store, producer
// and reader on a fake disk, network and clock, under faults that a seed picks, and check a
// ledger. While one call waits for the disk, others run, as they would on their own goroutines.
//
// A failure prints its seed. To replay it with a trace:
//
//	go test ./internal/testkit/storesim -run TestSeeds -v -first SEED -seeds 1
package storesim
