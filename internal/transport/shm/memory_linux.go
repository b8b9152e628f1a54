package shm

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// Supported says whether this system can have shared memory at all.
const Supported = true

const fixedSize = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_SEAL

// create returns a file in memory whose size can never change, and a mapping to write it through.
// If it is for readers, then no other mapping or descriptor can ever write it, whoever
// holds them, and all its pages are there from the start.
func create(name string, size int, forReaders bool) (f *os.File, b []byte, err error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, nil, os.NewSyscallError("memfd_create", err)
	}
	f = os.NewFile(uintptr(fd), name)
	flags, seals := unix.MAP_SHARED, fixedSize
	if forReaders {
		flags, seals, err = flags|unix.MAP_POPULATE, seals|unix.F_SEAL_FUTURE_WRITE, unix.Fallocate(fd, 0, 0, int64(size))
	} else {
		err = f.Truncate(int64(size))
	}
	if err == nil {
		b, err = mapAt(nil, fd, size, unix.PROT_READ|unix.PROT_WRITE, flags)
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	}
	if err != nil {
		unmap(b)
		return nil, nil, errors.Join(err, f.Close())
	}
	return f, b, nil
}

// mapAt maps over what is at that address, or anywhere if it is nil. A descriptor of -1 gives
// private memory.
func mapAt(at *byte, fd, size, prot, flags int) ([]byte, error) {
	if at != nil {
		flags |= unix.MAP_FIXED
	}
	if fd < 0 {
		flags |= unix.MAP_PRIVATE | unix.MAP_ANON
	}
	p, err := unix.MmapPtr(fd, 0, unsafe.Pointer(at), uintptr(size), prot, flags)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	return unsafe.Slice((*byte)(p), size), nil
}

func unmap(b []byte) {
	if len(b) > 0 {
		_ = unix.MunmapPtr(unsafe.Pointer(&b[0]), uintptr(len(b))) // fails only for a range that mapAt did not give
	}
}

// checkedSize returns the size of a peer's file, if reading a mapping of it can never fault.
// That would end this process, and takes only a file that shrinks, or one on huge pages.
func checkedSize(fd int) (int, error) {
	var system unix.Statfs_t
	var file unix.Stat_t
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0) // first, so that the size is final
	if err != nil && !errors.Is(err, unix.EINVAL) {
		return 0, os.NewSyscallError("fcntl", err)
	}
	sealed := err == nil && seals&unix.F_SEAL_SHRINK != 0
	if sealed {
		if err := errors.Join(unix.Fstatfs(fd, &system), unix.Fstat(fd, &file)); err != nil {
			return 0, err
		}
	}
	switch {
	case !sealed || system.Type != unix.TMPFS_MAGIC:
		return 0, frame.Errorf(frame.CodeInvalid, "the shared memory could be truncated: pass a memfd that has F_SEAL_SHRINK and no huge pages")
	case file.Size < 1 || file.Size > wire.MaxSharedBytes:
		return 0, frame.Errorf(frame.CodeTooLarge, "the shared memory has %d bytes, and must have 1 to %d", file.Size, wire.MaxSharedBytes)
	}
	return int(file.Size), nil
}

// mapOnce maps a peer's file for reading.
func mapOnce(fd int) ([]byte, error) {
	size, err := checkedSize(fd)
	if err != nil {
		return nil, err
	}
	return mapAt(nil, fd, size, unix.PROT_READ, unix.MAP_SHARED)
}

// mapTwice maps a peer's file for reading, twice in a row. What wraps around its end is then in one piece.
func mapTwice(fd int) ([]byte, error) {
	size, err := checkedSize(fd)
	if err != nil {
		return nil, err
	}
	b, err := mapAt(nil, -1, 2*size, unix.PROT_NONE, 0)
	if err == nil {
		_, err = mapAt(&b[0], fd, size, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
	}
	if err == nil {
		_, err = mapAt(&b[size], fd, size, unix.PROT_READ, unix.MAP_SHARED)
	}
	if err != nil {
		unmap(b)
		return nil, err
	}
	return b, nil
}

// privatize puts private memory in the place of the mapping b, so that its file can be freed.
// Other threads may be using b: they see first the old bytes, and then what fill wrote. If
// the system refuses, b stays as it is.
func privatize(b []byte, fill func(private []byte)) {
	private, err := mapAt(nil, -1, len(b), unix.PROT_READ|unix.PROT_WRITE, 0)
	if err != nil {
		return
	}
	fill(private)
	size := uintptr(len(b))
	if _, err := unix.MremapPtr(unsafe.Pointer(&private[0]), size, unsafe.Pointer(&b[0]), size, unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED); err != nil {
		unmap(private)
	}
}
