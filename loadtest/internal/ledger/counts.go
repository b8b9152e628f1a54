package ledger

import (
	"bytes"
	"encoding/gob"

	"github.com/shuffled-dev/shuffled/loadtest/internal/workload"
)

// counts is a partition's state: the number of records of each key. It reaches the next owner only as
// the bytes that are handed over. The pointers spare a count the allocation of its key.
type counts map[string]*int64

func (c counts) add(key []byte, n int64) {
	if count := c[string(key)]; count != nil {
		*count += n
	} else {
		c[string(key)] = new(n)
	}
}

// state is what is handed over. Its epoch shows whether it is the last owner's.
type state struct {
	Epoch  uint64
	Keys   [][]byte
	Counts []int64
}

func (c counts) encode(epoch uint64) []byte {
	s := state{Epoch: epoch}
	for key, count := range c {
		s.Keys, s.Counts = append(s.Keys, []byte(key)), append(s.Counts, *count)
	}
	var b bytes.Buffer
	_ = gob.NewEncoder(&b).Encode(s) // neither this type nor a buffer can fail
	return b.Bytes()
}

// decode adds what was handed over, and reports whether it is intact and of that epoch.
func (c counts) decode(b []byte, epoch uint64) bool {
	var s state
	if gob.NewDecoder(bytes.NewReader(b)).Decode(&s) != nil || len(s.Keys) != len(s.Counts) {
		return false
	}
	for i, key := range s.Keys {
		c.add(key, s.Counts[i])
	}
	return s.Epoch == epoch
}

// miscounted returns the number of keys whose count, at the last owner, is not what the producers sent.
// That is worked out from the workload alone.
func (g *Group) miscounted(sent []uint64) (keys uint64) {
	c := &g.ledger.config
	surplus := counts{}
	var scratch [8]byte
	for slot, owner := range c.Owners {
		for i := range c.Streams {
			s := &c.Streams[i]
			due := occurrences(s, uint64(slot), sent[i]) - occurrences(s, uint64(slot), g.partitions[owner].floors[i])
			surplus.add(s.Key(uint64(slot), &scratch), -due)
		}
	}
	for i := range g.partitions {
		if p := &g.partitions[i]; p.latest != nil {
			for _, part := range []counts{p.latest.counts, p.writtenOff} {
				for key, count := range part {
					surplus.add([]byte(key), *count)
				}
			}
		}
	}
	for _, n := range surplus {
		if *n != 0 {
			keys++
		}
	}
	return keys
}

// occurrences returns how many of a stream's first n records have that slot.
func occurrences(s *workload.Stream, slot, n uint64) int64 {
	slots := s.Slots()
	first := (slot + slots - s.First) % slots
	return int64((n + slots - 1 - first) / slots)
}
