package faultproxy

import (
	"context"
	"net"
	"slices"
	"sync"
)

// Direction is one half of a link.
type Direction int

// The directions.
const (
	ToTarget Direction = iota
	ToClient
)

// Link is one client's connection through the proxy. When either end closes it, the
// proxy passes on what that end sent and then closes both. A fault's offset counts from
// the bytes that the direction has handled when the fault is armed.
type Link struct {
	to   [2]net.Conn // by direction
	life context.Context
	end  context.CancelFunc

	mu      sync.Mutex
	flows   [2]flow
	stalls  int
	resumed chan struct{} // non-nil during a stall
}

// flow is the state of one direction.
type flow struct {
	handled int64
	swallow bool
	cutAt   int64 // -1 for never
	flips   []flip
}

type flip struct {
	at   int64
	mask byte
	done chan struct{}
}

func newLink(ctx context.Context, client, target net.Conn) *Link {
	l := &Link{to: [2]net.Conn{ToTarget: target, ToClient: client}, flows: [2]flow{{cutAt: -1}, {cutAt: -1}}}
	l.life, l.end = context.WithCancel(ctx)
	return l
}

// Done is closed when the link has ended.
func (l *Link) Done() <-chan struct{} { return l.life.Done() }

// Bytes returns how many bytes a direction has passed on or swallowed.
func (l *Link) Bytes(d Direction) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.flows[d].handled
}

// Cut closes both sockets now.
func (l *Link) Cut() {
	l.end()
	l.to[ToTarget].Close()
	l.to[ToClient].Close()
}

// CutAfter cuts the link once n more bytes have gone in direction d. With 0, that is
// when the next byte comes, which does not pass.
func (l *Link) CutAfter(d Direction, n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flows[d].cutAt = l.flows[d].handled + int64(n)
}

// Swallow drops all later bytes in direction d, while the other carries on.
func (l *Link) Swallow(d Direction) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flows[d].swallow = true
}

// Flip inverts one bit in direction d: bit%8 of the byte that follows bit/8 more. The
// channel is closed when it has done so, which is never if the link ends first.
func (l *Link) Flip(d Direction, bit int) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	f, done := &l.flows[d], make(chan struct{})
	f.flips = append(f.flips, flip{at: f.handled + int64(bit/8), mask: 1 << (bit % 8), done: done})
	return done
}

// Stall makes the link silent both ways, with both sockets open: not even one end's
// closing reaches the other. Nothing is dropped, and it lasts until Cut, or until each
// Stall has had its Resume.
func (l *Link) Stall() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stalls++; l.stalls == 1 {
		l.resumed = make(chan struct{})
	}
}

// Resume ends a stall, and passes on what it held up.
func (l *Link) Resume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stalls = max(0, l.stalls-1); l.stalls == 0 && l.resumed != nil {
		close(l.resumed)
		l.resumed = nil
	}
}

// run returns when the link has ended.
func (l *Link) run() {
	var pumps sync.WaitGroup
	pumps.Go(func() { l.pump(ToTarget) })
	pumps.Go(func() { l.pump(ToClient) })
	<-l.Done()
	l.Cut()
	pumps.Wait()
}

func (l *Link) pump(d Direction) {
	buffer, carried := make([]byte, 64<<10), newDescriptors()
	defer carried.close()
	for {
		n, err := carried.read(l.to[1-d], buffer)
		l.awaitResume()
		if err != nil {
			l.end()
			return
		}
		pass, cut := l.damage(d, buffer[:n])
		// A write fails when that end has closed, which the other pump finds out after
		// passing on its last words.
		carried.write(l.to[d], pass)
		if cut {
			l.end()
			return
		}
	}
}

func (l *Link) awaitResume() {
	l.mu.Lock()
	resumed := l.resumed
	l.mu.Unlock()
	if resumed != nil {
		select {
		case <-resumed:
		case <-l.Done():
		}
	}
}

// damage applies the armed faults to b, and returns what is left to pass on.
func (l *Link) damage(d Direction, b []byte) (pass []byte, cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.life.Err() != nil { // a cut must not let out what a stall held
		return nil, true
	}
	f := &l.flows[d]
	start := f.handled
	if cut = f.cutAt >= 0 && f.cutAt <= start+int64(len(b)); cut {
		b = b[:f.cutAt-start]
	}
	f.handled += int64(len(b))
	f.flips = slices.DeleteFunc(f.flips, func(x flip) bool {
		if x.at >= f.handled {
			return false
		}
		b[x.at-start] ^= x.mask
		close(x.done)
		return true
	})
	if f.swallow {
		return nil, cut
	}
	return b, cut
}
