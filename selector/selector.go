// Package selector picks the channel, and so the consumer, of each record. It
// is the counterpart of Flink's ChannelSelector, and puts a key where Flink's
// DataStream API would or, for [Bytes] keys, where Kafka would.
//
// Routing is a pure function of the [Config], the producer's index and seed,
// and the record's number and key, so a replay goes where the original went.
// It neither allocates nor divides. A [Selector] never changes and is safe for
// concurrent use.
package selector

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// Selector routes the records of one producer. Make one with [New].
type Selector struct {
	partitioner Partitioner
	keyType     KeyType
	groups      keyGroups // Hash
	turns       rotation  // Rebalance, Rescale, Forward and Global
	consumers   uint64    // Shuffle
	stream      uint64    // Shuffle: the generator's state before record 0
}

// New returns the selector of one producer. c must pass [Config.Validate] and,
// unless the exchange is open, 0 <= producer < c.Producers.
//
// seed is the producer's random incarnation. It picks where [Rebalance] starts
// and the sequence that [Shuffle] follows; other partitioners ignore it.
func New(c Config, producer int, seed uint64) Selector {
	s := Selector{partitioner: c.Partitioner, keyType: c.KeyType}
	switch c.Partitioner {
	case Hash:
		s.groups = newKeyGroups(c.KeyGroups, c.Consumers)
	case Rebalance:
		s.turns = newRotation(0, c.Consumers, seed)
	case Rescale, Forward:
		// Flink gives record s to the wired consumer j with j = s modulo the
		// number wired, so record 0 goes to a multiple of that number.
		first, end := c.Outputs(producer)
		width := end - first
		s.turns = newRotation(first, width, uint64(width-first%width))
	case Global:
		s.turns = newRotation(0, 1, 0)
	case Shuffle:
		s.consumers, s.stream = uint64(c.Consumers), splitMix64(seed, 0)
	}
	return s
}

// Select returns the channel of the producer's record with this number,
// counted from 0, and key. Only [Hash] reads the key, and it ignores the number.
//
// Select returns -1 under [Broadcast] and [Custom], which leave it no choice to
// make, and under Hash for a key that breaks its type's [KeyType.Width].
func (s *Selector) Select(number uint64, key []byte) int {
	switch s.partitioner {
	case Hash:
		// A Long below 2^32 is its own hash code, so SelectInt64 can finish
		// the work for Flink's other key types.
		switch {
		case s.keyType == Int64 && len(key) == 8:
			return s.SelectInt64(int64(binary.BigEndian.Uint64(key)))
		case s.keyType == String:
			return s.SelectInt64(int64(javaStringHash(key)))
		case s.keyType == Int32 && len(key) == 4:
			return s.SelectInt64(int64(binary.BigEndian.Uint32(key)))
		case s.keyType == Bytes:
			return s.groups.channel(murmur2(key) & math.MaxInt32)
		}
	case Rebalance, Rescale, Forward, Global:
		return s.turns.channel(number)
	case Shuffle:
		channel, _ := bits.Mul64(splitMix64(s.stream, number), s.consumers)
		return int(channel)
	}
	return -1
}

// SelectInt64 is [Selector.Select] for [Hash] with [Int64] keys, in a form
// that has no branches and that the compiler can inline. Under any other
// configuration its result means nothing.
func (s *Selector) SelectInt64(key int64) int {
	// Long.hashCode, then Flink's MathUtils.murmurHash: MurmurHash3 of four
	// bytes, and an absolute value that takes -2^31 to 0.
	x := (bits.RotateLeft32(bits.RotateLeft32(uint32(key^key>>32)*0xcc9e2d51, 15)*0x1b873593, 13)*5 + 0xe6546b64) ^ 4
	x = (x ^ x>>16) * 0x85ebca6b
	x = (x ^ x>>13) * 0xc2b2ae35
	x ^= x >> 16
	return s.groups.channel(min(x, -x) & math.MaxInt32)
}
