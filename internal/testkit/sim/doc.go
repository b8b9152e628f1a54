// Package sim is a deterministic simulator, and has only tests. It runs the real
// daemon and client logic over a fake network and clock, injects faults, and checks
// the ledger, credit and the pool after every step. Once the faults stop, every job
// must complete and every pool must be full again.
//
// A seed decides everything, so a failure replays:
//
//	go test ./internal/testkit/sim -seed 1234 -log
//	go test ./internal/testkit/sim -seeds 100000 -timeout 1h
package sim
