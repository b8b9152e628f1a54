package shm

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Mapping is the daemon's view of a producer's outbox. The producer can change it at any time.
type Mapping []byte

// MapOutbox maps the outbox that came with a Hello, or returns nil if none did. An error
// that is a frame.Error is the producer's fault.
func (s *Socket) MapOutbox() (Mapping, error) { return s.mapNext(mapOnce) }

// Close unmaps m, which may be nil.
func (m *Mapping) Close() {
	unmap(*m)
	*m = nil
}

// Ring implements transport.Ring.
//
// Its memory is free when the last process has let go of it, and a lock shows when that is.
// The lock belongs to the open file that consumers are given, which lasts for as long as
// any descriptor or mapping of it does. So no consumer has to say anything, or even be alive.
type Ring struct {
	bytes []byte
	file  *os.File // holds the lock
	probe *os.File // tries to take it
}

// NewRing returns a ring of that size, which must be a whole number of pages.
func NewRing(size int) (*Ring, error) {
	file, bytes, err := create("shuffled-ring", size, true)
	if err != nil {
		return nil, err
	}
	r := &Ring{bytes: bytes, file: file}
	if r.probe, err = reopen(file); err == nil {
		err = errors.Join(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), checkDescriptors(r.probe))
	}
	if err != nil {
		r.Retire()
		r.Close()
		return nil, err
	}
	return r, nil
}

// checkDescriptors keeps rings from using up the descriptors that connections need. A new
// file has the lowest number that is free.
func checkDescriptors(newest *os.File) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil || uint64(newest.Fd()) < limit.Cur/2 {
		return err
	}
	return errors.New("half of the descriptors are in use: raise ulimit -n")
}

// Bytes is the ring's memory.
func (r *Ring) Bytes() []byte { return r.bytes }

// Descriptor returns a new one, for a consumer. The caller must close it.
func (r *Ring) Descriptor() (int, error) { return unix.FcntlInt(r.file.Fd(), unix.F_DUPFD_CLOEXEC, 0) }

// Retire ends the daemon's use of the memory.
func (r *Ring) Retire() {
	unmap(r.bytes)
	r.file.Close()
}

// InUse reports whether some process still holds a retired ring.
func (r *Ring) InUse() bool { return unix.Flock(int(r.probe.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil }

// Close forgets a retired ring.
func (r *Ring) Close() { r.probe.Close() }
