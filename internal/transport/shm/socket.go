// Package shm is the transport through shared memory, between processes on one Linux machine.
//
// A producer's batches lie in an [Outbox] that the daemon maps, and a channel's log lies in a
// [Ring] that its consumer maps. A Unix socket carries the descriptors, the offsets and all
// other frames, and also the records for which there is no shared memory.
package shm

import (
	"io"
	"net"
	"sync"

	"golang.org/x/sys/unix"
)

// Socket reads a Unix socket, and keeps the descriptors that come with the bytes.
type Socket struct {
	conn    *net.UnixConn
	control []byte

	mu       sync.Mutex
	room     int
	received []int
}

// NewSocket keeps that many descriptors at a time. It closes any more.
func NewSocket(conn *net.UnixConn, room int) *Socket {
	return &Socket{conn: conn, room: room, control: make([]byte, unix.CmsgSpace(4*room))}
}

func (s *Socket) Read(b []byte) (int, error) {
	n, controlBytes, _, _, err := s.conn.ReadMsgUnix(b, s.control)
	if err != nil {
		if e, ok := err.(*net.OpError); ok && e.Err == io.EOF { //nolint:errorlint // readers expect the bare value
			err = io.EOF
		}
		return 0, err
	}
	messages, _ := unix.ParseSocketControlMessage(s.control[:controlBytes]) // the kernel wrote them
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i]) // other messages hold none
		s.keep(fds)
	}
	return n, nil
}

func (s *Socket) keep(fds []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, fd := range fds {
		if len(s.received) < s.room {
			s.received = append(s.received, fd)
		} else {
			unix.Close(fd)
		}
	}
}

// mapNext maps the oldest descriptor and closes it. It returns nil if there is none.
func (s *Socket) mapNext(how func(fd int) ([]byte, error)) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.received) == 0 {
		return nil, nil
	}
	fd := s.received[0]
	defer unix.Close(fd)
	s.received = s.received[1:]
	return how(fd)
}

// Discard closes the descriptors that were kept, and any that come later.
func (s *Socket) Discard() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, fd := range s.received {
		unix.Close(fd)
	}
	s.received, s.room = nil, 0
}
