package memseg

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// emulatedPool has pages of the given size. As in the kernel, releasing any part of a page
// zeroes all of it.
func emulatedPool(t *testing.T, segments, pageBytes int) (p *Pool) {
	p = newPoolOn(t, segments, paging{pageBytes: pageBytes, release: func(b []byte) {
		if offset := len(p.arena.bytes) - cap(b); offset%pageBytes != 0 {
			t.Errorf("released a range at %d, which is inside a page", offset)
		}
		clear(b[:min(cap(b), roundUp(len(b), pageBytes))])
	}})
	return p
}

func TestReleasingMemoryNeverTouchesASegmentInUse(t *testing.T) {
	const segments = 37 // the last page is not full
	for _, pageBytes := range []int{4 << 10, 16 << 10, 64 << 10, 256 << 10} {
		t.Run(fmt.Sprint(pageBytes), func(t *testing.T) { churn(t, emulatedPool(t, segments, pageBytes), segments) })
	}
	t.Run("this system", func(t *testing.T) { churn(t, newPoolOn(t, segments, systemPaging), segments) })
}

// churn takes and returns segments at random, while charges for the rest of the pool keep
// pushing the free ones out of memory.
func churn(t *testing.T, p *Pool, segments int) {
	r, charges := rand.New(rand.NewPCG(1, 2)), local(t, p, 0)
	pattern := func(s segment) []byte { return bytes.Repeat([]byte{byte(1 + s.number)}, SegmentBytes) }
	var held []segment
	for round := range 301 {
		want := r.IntN(segments+1) * min(1, 300-round) // none at the end
		charges.Require(0, r.IntN(segments-want+1)*SegmentBytes)
		for len(held) < want {
			s := p.take(1)
			if slices.Contains(held, s) {
				t.Fatalf("segment %d was taken twice", s.number)
			}
			copy(s.bytes[:], pattern(s))
			held = append(held, s)
		}
		r.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
		for len(held) > want {
			p.put(pop(&held))
		}
		for _, s := range held {
			if !bytes.Equal(s.bytes[:], pattern(s)) {
				t.Fatalf("round %d: segment %d lost its contents", round, s.number)
			}
		}
		if a := &p.arena; a.resident+p.charged > len(a.bytes) && len(a.warm) > 0 {
			t.Fatalf("round %d: %d bytes are resident beside a charge of %d, with %d blocks free", round, a.resident, p.charged, len(a.warm))
		}
	}
}

func TestALargePageIsReleasedWithItsLastSegment(t *testing.T) {
	p := emulatedPool(t, 4, 2*SegmentBytes)
	first, second := p.take(1), p.take(1)
	first.bytes[0], second.bytes[0] = 1, 1
	local(t, p, 0).Require(0, 3*SegmentBytes)
	if p.put(first); second.bytes[0] != 1 {
		t.Fatal("its neighbour was zeroed")
	}
	if p.put(second); first.bytes[0] != 0 || p.arena.resident != 0 {
		t.Fatal("the page is still resident")
	}
}

func TestScratchSpaceDisplacesWholePages(t *testing.T) {
	p := emulatedPool(t, 8, 2*SegmentBytes)
	l := local(t, p, 8)
	b := l.NewBuilder(1)
	b.Append(make([]byte, 8*SegmentBytes))
	b.Close()
	for range 3 {
		scratch, err := l.Scratch(100)
		if err != nil {
			t.Fatal(err)
		}
		defer l.FreeScratch(scratch)
	}
	if p.arena.resident != 2*SegmentBytes {
		t.Fatalf("%d bytes are resident beside three pages of scratch space, in a pool of four", p.arena.resident)
	}
}
