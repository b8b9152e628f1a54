// Package workload makes the load tool's records. Each is a pure function of its
// producer and sequence number, which the first bytes of its value carry, so whoever
// receives one can tell what it should have been.
//
// A Workload never changes and is safe for concurrent use. A Source is for one goroutine.
package workload

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"math/rand/v2"

	"github.com/shuffled-dev/shuffled/selector"
)

const (
	// Keys is the number of distinct keys in a made-up workload.
	Keys = 1 << 16
	// StampBytes is the length of the stamp that starts every value: the sequence number
	// above TagBits bits that name the producer, little-endian.
	StampBytes = 8
	// TagBits bounds the producers of a run.
	TagBits = 20

	hotTextBytes    = 16 << 10 // stays in the processor's cache
	variedTextBytes = 1 << 20  // repeats too far apart for a codec to notice
	maxPlainBytes   = 64 << 10
)

// Config describes a made-up workload.
type Config struct {
	Sizes   Sizes
	KeyType selector.KeyType
	// Zipf, if above 0, gives the key of rank r a weight of r to the power of -Zipf.
	Zipf float64
	// Varied spreads values over enough text for compression and content checks to mean
	// something, at some cost in cache misses.
	Varied bool
	Seed   uint64
}

// Workload is a cycle of records, which each producer enters at its own slot.
type Workload struct {
	MinBytes, MaxBytes int // of key plus value
	MeanBytes          float64

	plain Plain
	ring  uint64 // a plain workload has this many different bodies, a power of two
	rows  []row  // nil for a plain workload
	keys  []byte
	text  []byte
}

// Plain describes the usual workload, whose keys are uniform and 8 bytes long and whose
// values have one size. It takes no table to make or check.
type Plain struct {
	ValueBytes int

	base, low, high uint64
}

// Key returns a slot's key as a big-endian word. The odd factor shuffles the keys, and
// the masks deal a string key's bits out to four letters.
func (p *Plain) Key(slot uint64) uint64 {
	id := slot * 40503
	return p.base + id&p.low + id&p.high<<12
}

// row locates a slot's key, and the body that follows the stamp in its value.
type row struct{ keyAt, keyBytes, bodyAt, bodyBytes uint32 }

// New returns a made-up workload.
func New(c Config) (*Workload, error) {
	keyBytes := 8
	if c.KeyType == selector.Int32 {
		keyBytes = 4
	}
	least, most := c.Sizes.bounds()
	if least < keyBytes+StampBytes {
		return nil, fmt.Errorf("--size allows %d bytes, but the least is %d: a key of %d and a sequence number of %d", least, keyBytes+StampBytes, keyBytes, StampBytes)
	}
	w := &Workload{MinBytes: least, MaxBytes: most, MeanBytes: float64(most), plain: Plain{low: Keys - 1}}
	if c.KeyType == selector.String {
		w.plain = Plain{base: binary.BigEndian.Uint64([]byte("key-aaaa")), low: 0x0f0f, high: 0xf0f0}
	}
	random := rand.New(rand.NewPCG(c.Seed, 0))
	if least != most || most > maxPlainBytes || c.Zipf > 0 || keyBytes != 8 {
		w.text = makeText(random, variedTextBytes+most)
		w.tabulate(c, random, keyBytes)
		return w, nil
	}
	textBytes := hotTextBytes
	if c.Varied {
		textBytes = variedTextBytes
	}
	w.plain.ValueBytes = most - keyBytes
	w.ring = 1 << bits.Len(uint(textBytes/w.plain.ValueBytes))
	w.text = makeText(random, int(w.ring)*w.plain.ValueBytes)
	return w, nil
}

// tabulate draws a key and a size for each slot.
func (w *Workload) tabulate(c Config, random *rand.Rand, keyBytes int) {
	for id := range uint64(Keys) {
		key := binary.BigEndian.AppendUint64(nil, w.plain.Key(id))
		w.keys = append(w.keys, key[8-keyBytes:]...)
	}
	slots, rank := Keys, func(slot int) int { return slot }
	if c.Zipf > 0 {
		draw := zipf(c.Zipf)
		slots, rank = 4*Keys, func(int) int { return draw(random) }
	}
	w.rows = make([]row, slots)
	at, total := 0, 0
	for slot := range w.rows {
		size := c.Sizes.draw(random)
		body := size - keyBytes - StampBytes
		w.rows[slot] = row{uint32(rank(slot) * keyBytes), uint32(keyBytes), uint32(at), uint32(body)}
		at, total = (at+body)%variedTextBytes, total+size
	}
	w.MeanBytes = float64(total) / float64(len(w.rows))
}

// Plain returns nil unless the workload is a plain one, with [Keys] slots.
func (w *Workload) Plain() *Plain {
	if w.rows != nil {
		return nil
	}
	return &w.plain
}

// Slots is the length of the cycle.
func (w *Workload) Slots() uint64 {
	if w.rows == nil {
		return Keys
	}
	return uint64(len(w.rows))
}

// Key returns a slot's key, which may be a view of scratch.
func (w *Workload) Key(slot uint64, scratch *[8]byte) []byte {
	if w.rows == nil {
		binary.BigEndian.PutUint64(scratch[:], w.plain.Key(slot))
		return scratch[:]
	}
	r := &w.rows[slot]
	return w.keys[r.keyAt : r.keyAt+r.keyBytes]
}

// Stream is the records of one producer.
type Stream struct {
	*Workload
	Tag   uint64 // the producer's number among all of the run
	First uint64 // the slot of record 0

	firstValue uint64 // its place in a plain workload's ring, so that producers' bodies differ
}

// Stream returns the records of producer tag, out of that many in the run.
func (w *Workload) Stream(tag, producers int) Stream {
	t, n := uint64(tag), uint64(producers)
	return Stream{Workload: w, Tag: t, First: w.Slots() * t / n, firstValue: w.ring * t / n}
}

// Slot returns record seq's place in the cycle.
func (s *Stream) Slot(seq uint64) uint64 {
	if s.rows == nil {
		return (s.First + seq) % Keys
	}
	return (s.First + seq) % uint64(len(s.rows))
}

// valueAt locates record seq's value in a plain workload's ring.
func (s *Stream) valueAt(seq uint64) int {
	return int((s.firstValue+seq)&(s.ring-1)) * s.plain.ValueBytes
}

// Body returns what follows the stamp in the value of record seq, which has that slot.
func (s *Stream) Body(seq, slot uint64) []byte {
	if s.rows == nil {
		at := s.valueAt(seq)
		return s.text[at+StampBytes : at+s.plain.ValueBytes]
	}
	r := &s.rows[slot]
	return s.text[r.bodyAt : r.bodyAt+r.bodyBytes]
}
