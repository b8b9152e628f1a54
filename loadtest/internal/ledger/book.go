package ledger

import (
	"math"
	"math/bits"
	"sync"
)

const pageRecords = 1 << 15

// page has a bit for each of pageRecords records.
type page [pageRecords / 64]uint64

// mark sets seq's bit, and reports whether it was clear.
func (p *page) mark(seq uint64) bool { return p.markAll(seq, 1<<(seq%64)) == 0 }

// markAll sets bits in the word that has seq's, and returns those that were set before.
func (p *page) markAll(seq, set uint64) (again uint64) {
	word := &p[seq%pageRecords/64]
	again = *word & set
	*word |= set
	return again
}

var fullPage = func() (p page) {
	for i := range p {
		p[i] = math.MaxUint64
	}
	return p
}()

// book says which of a producer's records have arrived. It forgets full pages, so it
// does not grow while nothing is lost.
type book struct {
	sync.Mutex
	pages map[uint64]*page
	full  uint64   // the number of pages forgotten, from the first on
	_     [64]byte // keeps the next book's lock out of this cache line
}

// page returns the page with that number. It stays true after it is forgotten.
func (b *book) page(number uint64) *page {
	if number < b.full {
		forgotten := fullPage
		return &forgotten
	}
	if p := b.pages[number]; p != nil {
		return p
	}
	for p := b.pages[b.full]; p != nil && *p == fullPage; p = b.pages[b.full] {
		delete(b.pages, b.full)
		b.full++
	}
	if b.pages == nil {
		b.pages = map[uint64]*page{}
	}
	b.pages[number] = new(page)
	return b.pages[number]
}

// count returns how many records have arrived that are numbered below n, and how many
// others.
func (b *book) count(n uint64) (below, beyond uint64) {
	all := b.full * pageRecords
	below = min(all, n)
	for number, p := range b.pages {
		for i, word := range p {
			all += uint64(bits.OnesCount64(word))
			if first := number*pageRecords + uint64(i)*64; first < n {
				below += uint64(bits.OnesCount64(word & (1<<(n-first) - 1)))
			}
		}
	}
	return below, all - below
}
