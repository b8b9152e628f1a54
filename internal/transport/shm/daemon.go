package shm

import (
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

// Maker makes the rings of one event loop. The zero value is ready.
//
// A ring's memory is free when the last process has let go of its file, by whatever descriptor or
// mapping. The kernel says when that is, so no consumer has to say anything, or even be alive.
type Maker struct{ files watcher }

// Ring implements transport.Ring.
type Ring struct {
	bytes []byte
	file  *os.File // nil once it cannot be passed again
	maker *Maker
	watch int
}

// NewRing returns a ring of that size, which must be a whole number of pages.
func (m *Maker) NewRing(size int) (*Ring, error) {
	file, bytes, err := create("shuffled-ring", size, true)
	if err != nil {
		return nil, err
	}
	r := &Ring{bytes: bytes, file: file, maker: m}
	if r.watch, err = m.files.add(file); err != nil {
		r.Retire()
		return nil, err
	}
	return r, nil
}

// Close ends the use of m. Its rings must be retired first.
func (m *Maker) Close() { m.files.close() }

// Bytes is the ring's memory.
func (r *Ring) Bytes() []byte { return r.bytes }

// Descriptor returns a new one, for a consumer. The caller must close it. Unless it may be
// called again, the ring keeps none itself, which leaves them for connections.
func (r *Ring) Descriptor(again bool) (int, error) {
	fd, err := unix.FcntlInt(r.file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if !again {
		r.closeFile()
	}
	return fd, err
}

func (r *Ring) closeFile() {
	if r.file != nil {
		r.file.Close()
		r.file = nil
	}
}

// Retire ends the daemon's use of the memory.
func (r *Ring) Retire() {
	unmap(r.bytes)
	r.closeFile()
}

// InUse reports whether some process still holds a retired ring.
func (r *Ring) InUse() bool { return r.maker.files.exists(r.watch) }
