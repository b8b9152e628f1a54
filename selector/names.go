package selector

import (
	"fmt"
	"strings"
)

// Partitioner is the rule that spreads a producer's records over consumers.
// Its numeric values travel on the wire and never change.
type Partitioner uint8

const (
	// Hash sends equal keys to the same consumer, like Flink's
	// KeyGroupStreamPartitioner. See [KeyType] and [Config.KeyGroups].
	Hash Partitioner = iota
	// Rebalance deals records to all consumers in turn, from a start that the
	// seed picks, like Flink's RebalancePartitioner.
	Rebalance
	// Rescale deals records in turn to the producer's share of the consumers
	// (see [Config.Outputs]), like Flink's RescalePartitioner.
	Rescale
	// Shuffle picks a consumer uniformly at random, like Flink's
	// ShufflePartitioner, but from a sequence that the seed can reproduce.
	Shuffle
	// Broadcast sends every record to every consumer, like Flink's
	// BroadcastPartitioner.
	Broadcast
	// Forward sends producer i's records to consumer i, like Flink's
	// ForwardPartitioner.
	Forward
	// Global sends every record to consumer 0, like Flink's GlobalPartitioner.
	Global
	// Custom leaves the choice to the producer, like Flink's
	// CustomPartitionerWrapper.
	Custom
)

// KeyType says how [Hash] reads a key. Its numeric values travel on the wire
// and never change.
type KeyType uint8

const (
	// String keys are UTF-8 and hash as a Java String does in Flink's
	// DataStream API. Each invalid byte counts as U+FFFD.
	String KeyType = iota
	// Int32 keys are 4 bytes, big-endian, and hash as an Integer does in Flink.
	Int32
	// Int64 keys are 8 bytes, big-endian, and hash as a Long does in Flink.
	Int64
	// Bytes keys have any length and hash as in Kafka's Java producer.
	Bytes
)

var (
	partitioners = enum[Partitioner]{"partitioner", []string{
		Hash: "hash", Rebalance: "rebalance", Rescale: "rescale", Shuffle: "shuffle",
		Broadcast: "broadcast", Forward: "forward", Global: "global", Custom: "custom",
	}}
	keyTypes = enum[KeyType]{"key type", []string{
		String: "string", Int32: "int32", Int64: "int64", Bytes: "bytes",
	}}
)

// String returns the lower-case name of p, or its number if it has none.
func (p Partitioner) String() string { return partitioners.format(p) }

// MarshalText returns the lower-case name of p. It fails for an unknown value.
func (p Partitioner) MarshalText() ([]byte, error) { return partitioners.marshal(p) }

// UnmarshalText sets p from its name, in any case. The error lists the choices.
func (p *Partitioner) UnmarshalText(text []byte) error { return partitioners.unmarshal(p, text) }

// String returns the lower-case name of k, or its number if it has none.
func (k KeyType) String() string { return keyTypes.format(k) }

// MarshalText returns the lower-case name of k. It fails for an unknown value.
func (k KeyType) MarshalText() ([]byte, error) { return keyTypes.marshal(k) }

// UnmarshalText sets k from its name, in any case. The error lists the choices.
func (k *KeyType) UnmarshalText(text []byte) error { return keyTypes.unmarshal(k, text) }

// Width returns the length in bytes that a key must have, or 0 if any will do.
func (k KeyType) Width() int {
	switch k {
	case Int32:
		return 4
	case Int64:
		return 8
	default:
		return 0
	}
}

// enum holds the names of a type's values, indexed by value.
type enum[T ~uint8] struct {
	noun  string
	names []string
}

func (e enum[T]) check(v T) error {
	if int(v) >= len(e.names) {
		return e.unknown(fmt.Sprint(uint8(v)))
	}
	return nil
}

func (e enum[T]) unknown(value string) error {
	return fmt.Errorf("unknown %s %s: use one of %s", e.noun, value, strings.Join(e.names, ", "))
}

func (e enum[T]) format(v T) string {
	if int(v) >= len(e.names) {
		return fmt.Sprintf("%s(%d)", e.noun, uint8(v))
	}
	return e.names[v]
}

func (e enum[T]) marshal(v T) ([]byte, error) {
	if err := e.check(v); err != nil {
		return nil, err
	}
	return []byte(e.names[v]), nil
}

func (e enum[T]) unmarshal(v *T, text []byte) error {
	for i, name := range e.names {
		if strings.EqualFold(name, string(text)) {
			*v = T(i)
			return nil
		}
	}
	return e.unknown(fmt.Sprintf("%q", text))
}
