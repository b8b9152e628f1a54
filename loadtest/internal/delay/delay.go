// Package delay is a TCP proxy that adds a round trip to each link, and does not limit
// its throughput. It holds all that a sender has in flight, so it suits only protocols
// with a window of their own.
package delay

import (
	"net"
	"sync"
	"time"

	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/loadtest/internal/pace"
)

// Serve passes the listener's connections on to target, each direction late by half of
// roundTrip. It returns when the listener is closed. A link lasts until either end closes
// it, and what that end sent has been passed on.
func Serve(listener net.Listener, target string, roundTrip time.Duration) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go link(client, target, roundTrip/2)
	}
}

func link(client net.Conn, target string, oneWay time.Duration) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	stream.Tune(client)
	stream.Tune(server)
	ended := make(chan struct{}, 2)
	for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
		l := &line{}
		l.filled.L = &l.mu
		go l.fill(ends[0], oneWay)
		go func() {
			l.drain(ends[1])
			ended <- struct{}{}
		}()
	}
	<-ended
}

const slabBytes = 256 << 10

// A slab takes one read after another, so that small ones waste no memory.
type slab [slabBytes]byte

var slabs = sync.Pool{New: func() any { return new(slab) }}

// A chunk is the result of one read.
type chunk struct {
	data []byte
	due  time.Time
	full *slab // the slab that it is the last part of, if any
	last bool  // of the line
}

// A line is one direction of a link.
type line struct {
	mu     sync.Mutex
	filled sync.Cond
	queue  []chunk
}

func (l *line) fill(from net.Conn, oneWay time.Duration) {
	s, used := slabs.Get().(*slab), 0
	for {
		n, err := from.Read(s[used:])
		c := chunk{data: s[used : used+n], due: time.Now().Add(oneWay), last: err != nil}
		if used += n; used > slabBytes*3/4 {
			c.full, s, used = s, slabs.Get().(*slab), 0
		}
		l.mu.Lock()
		l.queue = append(l.queue, c)
		l.mu.Unlock()
		l.filled.Signal()
		if c.last {
			return
		}
	}
}

// take waits for chunks and returns all of them. The queue reuses spare.
func (l *line) take(spare []chunk) []chunk {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.queue) == 0 {
		l.filled.Wait()
	}
	taken := l.queue
	l.queue = spare[:0]
	return taken
}

// drain writes each chunk when it is due, and returns after the last.
func (l *line) drain(to net.Conn) {
	timer, err := pace.NewTimer()
	if err != nil {
		return
	}
	defer timer.Close()
	var taken []chunk
	for {
		taken = l.take(taken)
		for rest := taken; len(rest) > 0; {
			if timer.Sleep(time.Until(rest[0].due)) != nil {
				return
			}
			n := 1
			for now := time.Now(); n < len(rest) && !rest[n].due.After(now); {
				n++
			}
			if write(to, rest[:n]); rest[n-1].last {
				return
			}
			rest = rest[n:]
		}
	}
}

func write(to net.Conn, chunks []chunk) {
	buffers := make(net.Buffers, len(chunks))
	for i, c := range chunks {
		buffers[i] = c.data
	}
	// A write fails when that end has closed, which the other line finds out after
	// passing on its last words.
	_, _ = buffers.WriteTo(to)
	for _, c := range chunks {
		if c.full != nil {
			slabs.Put(c.full)
		}
	}
}
