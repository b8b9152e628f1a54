package main

import "github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"

// A record is a key, a sequence number and filler. Record i of producer p has
// the sequence number i*tasks + p.
const (
	tasks       = harness.Tasks
	keyBytes    = 8
	headerBytes = keyBytes + 8
)

// subjects has one short subject for each consumer.
var subjects = [tasks]string{"0", "1", "2", "3"}

// keyOf returns one of 65,536 uniform keys, the same as the Flink harness does.
func keyOf(sequence uint64) uint64 {
	mixed := sequence * 0x9E3779B97F4A7C15
	return (mixed ^ mixed>>32) * 0xD6E8FEB86659FD93 >> 48
}

// consumerOf hashes a key onto a consumer.
func consumerOf(key uint64) int {
	return int(key * 0x9E3779B97F4A7C15 >> 32 * tasks >> 32)
}
