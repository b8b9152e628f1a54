// Package buffers recycles a client's byte buffers, in power-of-two size classes, so
// that the most recently used memory is used next, whichever client in the process
// needs it. It is safe for concurrent use.
package buffers

import (
	"math/bits"
	"sync"
)

// Buffer holds B, which has the length that was asked for and arbitrary contents.
type Buffer struct {
	B     []byte
	Owner Owner // nil if B is this package's
}

// Owner lends buffers of its own memory.
type Owner interface {
	// Take is given a buffer that has been freed.
	Take(b *Buffer)
}

var classes [32]sync.Pool

func class(n int) int { return bits.Len(uint(max(n, 64) - 1)) }

// Get returns a buffer of n bytes.
func Get(n int) *Buffer {
	b, ok := classes[class(n)].Get().(*Buffer)
	if !ok {
		b = &Buffer{B: make([]byte, 1<<class(n))}
	}
	b.B = b.B[:n]
	return b
}

// Free ends the caller's use of b.
func (b *Buffer) Free() {
	if b.Owner != nil {
		b.Owner.Take(b)
	} else {
		classes[class(cap(b.B))].Put(b)
	}
}
