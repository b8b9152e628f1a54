package harness

import (
	"crypto/rand"
	"encoding/binary"
)

// A record is a key and a value, and the value is a sequence number and filler. Both
// numbers are big-endian. Record i of producer p has the sequence number i*Tasks + p.
const (
	KeyBytes      = 8
	SequenceBytes = 8
	HeaderBytes   = KeyBytes + SequenceBytes
)

// Keys is a set of 65,536 keys of 8 bytes. Every set takes the same work to make and check.
type Keys struct{ base, mask uint64 }

var (
	// Int64Keys are the numbers from 0, the same as in the Flink harness.
	Int64Keys = Keys{mask: 0xffff}
	// StringKeys are the texts from key-aaaa to key-pppp.
	StringKeys = Keys{base: binary.BigEndian.Uint64([]byte("key-aaaa")), mask: 0x0f0f0f0f}
)

// Of returns a record's key. Keys are uniform.
func (k Keys) Of(sequence uint64) uint64 {
	sequence *= 0x9E3779B97F4A7C15
	return k.base + (sequence^sequence>>32)*0xD6E8FEB86659FD93>>32&k.mask
}

// Filler returns what follows the header in a record of that size.
func Filler(size int) []byte {
	filler := make([]byte, size-HeaderBytes)
	_, _ = rand.Read(filler) // never fails
	return filler
}
