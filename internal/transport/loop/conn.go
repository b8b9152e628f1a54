package loop

import (
	"errors"
	"os"
	"time"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"

	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/transport/shm"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// socket is a transport.Conn on a gnet connection. gnet reads, but writes go straight to
// the descriptor: gnet would copy whatever a write leaves over into a buffer without
// bound, and this way it stays in its segments.
type socket struct {
	hello      wire.Hello // until the link is attached
	layerBytes int
	onClose    func()
	tls        *TLS // or nil
	kind       string
	outbox     shm.Mapping // or nil
	passing    []int       // descriptors for the next write

	loop     *Loop
	conn     gnet.Conn
	fd       int
	link     *exchange.Link
	released bool     // fd may now be another client's
	watched  *os.File // a duplicate of fd, while waiting for room to write
}

func (s *socket) Writev(slices [][]byte) int {
	if s.tls != nil {
		return s.tls.write(slices, s.send)
	}
	return s.sendAll(slices)
}

// receive passes on what has arrived, and reports whether the connection can go on.
func (s *socket) receive(now time.Time, b []byte) bool {
	if s.tls == nil {
		s.link.Receive(now, b)
		return true
	}
	err := s.tls.open(b, func(plain []byte) { s.link.Receive(now, plain) })
	s.tls.flush(s.send) // the library may have had something to answer
	return err == nil
}

func (s *socket) send(b []byte) int { return s.sendAll([][]byte{b}) }

func (s *socket) sendAll(slices [][]byte) int {
	if s.released {
		return 0
	}
	n, err := s.write(slices)
	if err != nil && !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
		return 0 // the peer is gone; reading finds its last words, and then the end
	}
	total := 0
	for _, b := range slices {
		total += len(b)
	}
	if n < total {
		s.awaitRoom()
	}
	return n
}

// awaitRoom tells the link when the socket is writable again. gnet has no event for
// that, so Go's own poller watches a duplicate of the descriptor.
func (s *socket) awaitRoom() {
	if s.watched != nil {
		return
	}
	writable := task(func() {
		s.unwatch()
		if s.tls != nil && !s.tls.flush(s.send) {
			return
		}
		s.link.Writable()
		s.loop.flush(time.Now())
	})
	fd, err := unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil { // out of descriptors: just try again soon
		time.AfterFunc(time.Millisecond, func() { s.loop.execute(writable) })
		return
	}
	watched := os.NewFile(uintptr(fd), "blocked")
	s.watched = watched
	go func() {
		if raw, err := watched.SyscallConn(); err == nil {
			_ = raw.Write(func(fd uintptr) bool { // an error means that unwatch has been called
				n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0)
				return n != 0
			})
		}
		s.loop.execute(writable)
	}()
}

func (s *socket) unwatch() {
	if s.watched != nil {
		s.watched.Close()
		s.watched = nil
	}
}

func (s *socket) release() {
	if !s.released {
		s.released = true
		s.unwatch()
		s.stopPassing()
		s.onClose()
	}
}

func (s *socket) Close() {
	s.release()
	_ = s.conn.Close() // queued, so OnClose does not run inside the hub
}
