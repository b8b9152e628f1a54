package accept

import (
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// LobbySize is how many connections may be on their way to a Hello at once.
	LobbySize = 256
	// heavyHandshakes is how many may use TLS or a long Hello at once.
	heavyHandshakes = 24
	// patience is how long a handshake keeps its place when others are waiting for one.
	patience = 500 * time.Millisecond
)

// lobby bounds the memory of connections that have not said who they are.
type lobby struct {
	places chan struct{}
	heavy  *semaphore.Weighted

	mu     sync.Mutex
	guests []guest // oldest first
}

type guest struct {
	conn net.Conn
	at   time.Time
}

func (l *lobby) init() {
	l.places, l.heavy = make(chan struct{}, LobbySize), semaphore.NewWeighted(heavyHandshakes)
}

// enter waits for a place. Silent connections cannot keep real clients out: when the
// lobby is full, those that have had their time are closed.
func (l *lobby) enter(c net.Conn) {
	for entered := false; !entered; {
		select {
		case l.places <- struct{}{}:
			entered = true
		case <-time.After(patience / 10):
			l.evict()
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.guests = append(l.guests, guest{c, time.Now()})
}

func (l *lobby) evict() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, g := range l.guests {
		if time.Since(g.at) > patience {
			g.conn.Close()
		}
	}
}

func (l *lobby) leave(c net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.guests = slices.DeleteFunc(l.guests, func(g guest) bool { return g.conn == c })
	<-l.places
}
