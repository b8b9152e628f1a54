package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shuffled-dev/shuffled/internal/stream"
)

// listen uses the standard library, since gnet's listener deletes whatever is at a Unix
// path, and stops for good when descriptors run out.
func listen(addr string, socketMode fs.FileMode) (net.Listener, error) {
	network, address, err := stream.SplitAddr(addr)
	if err != nil {
		return nil, err
	}
	if network == "unix" {
		if err := removeStaleSocket(address); err != nil {
			return nil, err
		}
		if socketMode != 0 {
			return listenWithMode(address, socketMode)
		}
	}
	return net.Listen(network, address)
}

func listenWithMode(path string, mode fs.FileMode) (net.Listener, error) {
	switch {
	case mode > fs.ModePerm:
		return nil, fmt.Errorf("--socket-mode is %o, and must be at most 0777, in octal", uint32(mode))
	case path[0] == '@':
		return nil, fmt.Errorf("unix:%s is an abstract socket, which has no file for --socket-mode to protect: give a path", path)
	}
	// Linux makes the file with the socket's mode, less the umask, so it is never more
	// open than was asked. Other systems refuse the call.
	config := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) error {
		return c.Control(func(fd uintptr) { _ = syscall.Fchmod(int(fd), uint32(mode)) })
	}}
	l, err := config.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, mode); err != nil {
		l.Close()
		return nil, fmt.Errorf("--socket-mode: %w", err)
	}
	return l, nil
}

// removeStaleSocket clears away a socket that a killed daemon left, and nothing else.
func removeStaleSocket(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil // absent, or Listen will say what is wrong
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("cannot listen on unix:%s: something other than a socket is there; remove it or choose another path", path)
	}
	c, err := net.DialTimeout("unix", path, time.Second)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	}
	if err == nil {
		c.Close()
	}
	return fmt.Errorf("cannot listen on unix:%s: another process is listening there", path)
}

func (s *Server) accept(l net.Listener) {
	for warned := (time.Time{}); s.life.Err() == nil; {
		c, err := l.Accept()
		if err == nil {
			s.lobby.enter(c)
			s.greeters.Go(func() { s.greet(c) })
			continue
		}
		// Most likely descriptors have run out. Clients wait in the backlog meanwhile.
		if s.life.Err() == nil && time.Since(warned) > 10*time.Second {
			warned = time.Now()
			s.config.Logger.Warn().Err(err).Msg("cannot accept connections for now; if descriptors have run out, raise ulimit -n")
		}
		select {
		case <-s.life.Done():
		case <-time.After(20 * time.Millisecond):
		}
	}
}

const (
	lobbySize = 256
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
	l.places, l.heavy = make(chan struct{}, lobbySize), semaphore.NewWeighted(heavyHandshakes)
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
