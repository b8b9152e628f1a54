package main

import (
	"testing"

	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

func TestKeysSpreadEvenly(t *testing.T) {
	const records = 1 << 20
	var shares [tasks]int
	for i := range uint64(records) {
		shares[consumerOf(harness.Int64Keys.Of(i*tasks))]++
	}
	for _, share := range shares {
		if share < records/tasks*99/100 {
			t.Errorf("shares %v are more than 1%% from even", shares)
		}
	}
}
