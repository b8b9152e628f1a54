package loop

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/shuffled-dev/shuffled/internal/transport"
	"github.com/shuffled-dev/shuffled/internal/transport/shm"
)

// Outbox implements [transport.Sharer].
func (s *socket) Outbox() []byte { return s.outbox }

// NewRing implements [transport.Sharer].
func (s *socket) NewRing(size int) (transport.Ring, error) {
	ring, err := s.loop.rings.NewRing(size)
	if err != nil {
		return nil, err
	}
	return ring, nil
}

// Pass implements [transport.Sharer].
func (s *socket) Pass(ring transport.Ring, again bool) error {
	fd, err := ring.(*shm.Ring).Descriptor(again)
	if err == nil {
		s.passing = append(s.passing, fd)
	}
	return err
}

// write is writev, with the descriptors that are waiting. If the system refuses those, the
// consumer misses them, and connects again without shared memory.
func (s *socket) write(slices [][]byte) (int, error) {
	if len(s.passing) > 0 {
		n, err := unix.SendmsgBuffers(s.fd, slices, unix.UnixRights(s.passing...), nil, 0)
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
			return 0, err
		}
		if s.stopPassing(); err == nil {
			return n, nil
		}
	}
	return s.loop.vectors.Write(uintptr(s.fd), slices)
}

func (s *socket) stopPassing() {
	for _, fd := range s.passing {
		unix.Close(fd)
	}
	s.passing = nil
}
