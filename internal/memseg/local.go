package memseg

import "golang.org/x/sys/unix"

// LocalPool is Flink's LocalBufferPool: one exchange's claim on the [Pool]. The
// required part is its own until it closes. Beyond that it borrows, up to its limit.
type LocalPool struct {
	pool      *Pool
	required  int
	charged   int
	borrowed  int
	maxBorrow int
	borrowing bool
	inUse     int // bytes of segments and scratch space
}

// NewLocal returns a local pool that claims nothing yet.
func (p *Pool) NewLocal() *LocalPool { return &LocalPool{pool: p} }

// Require sets the bytes guaranteed for segments, and the bytes charged for memory
// that the owner keeps elsewhere. If the pool cannot cover the increase, nothing
// changes and Require returns false with the increase and what was free.
func (l *LocalPool) Require(required, charged int) (needed, free int, ok bool) {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	needed, free = required-l.required+charged-l.charged, p.free()
	if needed > free {
		return needed, free, false
	}
	p.reserved += required - l.required
	p.charged += charged - l.charged
	l.required, l.charged = required, charged
	p.evict()
	return needed, free, true
}

// SetMaxBorrow caps what l may borrow. It starts at 0.
func (l *LocalPool) SetMaxBorrow(bytes int) {
	l.maxBorrow = bytes
	if bytes <= 0 {
		l.setBorrowing(l.borrowed > 0)
	}
}

// Limit is the most that l should hold borrowed now: its own maximum, or an equal
// share of the lendable memory if that is less.
func (l *LocalPool) Limit() int {
	return min(l.maxBorrow, l.pool.lendable()/int(max(1, l.pool.borrowers.Load())))
}

// Borrow claims up to n more bytes and returns how many it got. Asking is what
// makes other borrowers' limits fall, so they repay as their buffers drain. Asking for
// nothing, or when l's own maximum allows nothing, has no effect.
func (l *LocalPool) Borrow(n int) int {
	if n <= 0 || l.maxBorrow <= 0 {
		return 0
	}
	p := l.pool
	l.setBorrowing(true)
	p.mu.Lock()
	defer p.mu.Unlock()
	n = max(0, min(n, l.Limit()-l.borrowed, p.lendable()-p.lent, p.free()))
	p.lent += n
	l.borrowed += n
	return n
}

// Repay gives back n borrowed bytes, which may be none. If l then holds none, it no longer
// counts as asking.
func (l *LocalPool) Repay(n int) {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lent -= n
	l.borrowed -= n
	l.setBorrowing(l.borrowed > 0)
}

func (l *LocalPool) setBorrowing(on bool) {
	switch {
	case on && !l.borrowing:
		l.pool.borrowers.Add(1)
	case !on && l.borrowing:
		l.pool.borrowers.Add(-1)
	}
	l.borrowing = on
}

// Size returns the bytes that l has claimed for segments, and how many it uses.
func (l *LocalPool) Size() (claimed, inUse int) { return l.required + l.borrowed, l.inUse }

func (l *LocalPool) use(n int) {
	if l.inUse += n; l.inUse > l.required+l.borrowed {
		panic("memseg: memory used beyond the claim")
	}
}

// Scratch maps n contiguous bytes out of l's claim, until FreeScratch. They are a
// mapping of their own, resident in full from the start, so they share no page with a segment
// and huge pages add nothing to them.
func (l *LocalPool) Scratch(n int) ([]byte, error) {
	b, err := mapMemory(n, prefault)
	if err == nil {
		l.addScratch(n, 1)
	}
	return b, err
}

// FreeScratch unmaps what Scratch returned.
func (l *LocalPool) FreeScratch(b []byte) {
	if err := unix.Munmap(b[:cap(b)]); err != nil {
		panic("memseg: not scratch space: " + err.Error())
	}
	l.addScratch(cap(b), -1)
}

func (l *LocalPool) addScratch(n, sign int) {
	l.use(sign * n)
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.pool.scratch += sign * roundUp(n, l.pool.arena.pageBytes)
	l.pool.evict()
}

// Close gives up the whole claim. Builders must be closed first.
func (l *LocalPool) Close() {
	if l.inUse != 0 {
		panic("memseg: local pool closed with memory in use")
	}
	l.Repay(l.borrowed)
	l.Require(0, 0)
}
