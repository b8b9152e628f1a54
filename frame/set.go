package frame

import "github.com/shuffled-dev/shuffled/internal/fields"

// Set is a bitmap of indexes: index i is bit i%8 of byte i/8. Nil is the empty set.
type Set []byte

// Has reports whether i is in s.
func (s Set) Has(i int) bool { return i >= 0 && i/8 < len(s) && s[i/8]&(1<<(i%8)) != 0 }

// Put adds or removes i, and reports whether that changed s.
func (s *Set) Put(i int, member bool) bool {
	if s.Has(i) == member {
		return false
	}
	*s = append(*s, make([]byte, max(0, i/8+1-len(*s)))...)
	(*s)[i/8] ^= 1 << (i % 8)
	return true
}

// Append implements [Message].
func (s Set) Append(dst []byte) []byte { return fields.AppendBytes(dst, s) }

// ParseSet reads a Done frame. The set is a view of payload.
func ParseSet(payload []byte) (Set, error) {
	r := read(payload)
	s := r.Bytes()
	return s, r.done("Done")
}

// Consumers tells a producer about the other side of its exchange.
type Consumers struct {
	Present  Set // connected now
	Finished Set // have confirmed this producer's End
}

// Append implements [Message].
func (c Consumers) Append(dst []byte) []byte { return c.Finished.Append(c.Present.Append(dst)) }

// ParseConsumers reads a Consumers frame. The sets are views of payload.
func ParseConsumers(payload []byte) (Consumers, error) {
	r := read(payload)
	c := Consumers{Present: r.Bytes(), Finished: r.Bytes()}
	return c, r.done("Consumers")
}
