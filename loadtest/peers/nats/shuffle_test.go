package main

import (
	"encoding/binary"
	"testing"

	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

func message(sequences ...uint64) (m []byte) {
	for _, sequence := range sequences {
		m = binary.LittleEndian.AppendUint64(m, keyOf(sequence))
		m = binary.LittleEndian.AppendUint64(m, sequence)
	}
	return m
}

func TestAuditFindsEachFault(t *testing.T) {
	flipped := message(0, 4, 8)
	flipped[headerBytes] ^= 1
	for name, tc := range map[string]struct {
		message []byte
		want    harness.Result
	}{
		"two producers interleave": {message(4, 1, 8), harness.Result{}},
		"lost":                     {message(0, 8), harness.Result{Lost: 1}},
		"duplicated":               {message(0, 4, 4, 8), harness.Result{Duplicated: 1, Reordered: 1}},
		"reordered":                {message(0, 8, 4), harness.Result{Reordered: 1}},
		"corrupted":                {flipped, harness.Result{Corrupted: 1}},
	} {
		s := newShuffle(options{Size: headerBytes, Batched: true})
		for i := range s.consumers {
			s.consumers[i] = &consumer{shuffle: s}
		}
		s.consumers[0].visit(tc.message)
		if got := s.audit(3); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}

func TestKeysCoverTheRangeAndSpreadEvenly(t *testing.T) {
	const records = 1 << 20
	keys := map[uint64]bool{}
	var shares [tasks]int
	for i := range uint64(records) {
		key := keyOf(i * tasks)
		keys[key] = true
		shares[consumerOf(key)]++
	}
	if len(keys) != 1<<16 {
		t.Errorf("%d distinct keys, want 65536", len(keys))
	}
	for _, share := range shares {
		if share < records/tasks*99/100 {
			t.Errorf("shares %v are more than 1%% from even", shares)
		}
	}
}
