package stream

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls never block, so they skip the runtime's bookkeeping for calls that might. It
// would take a long copy for a blocked call, and move the other goroutines to a new thread.

// Vectors is scratch space for writev. The library's call would allocate it each time.
type Vectors []unix.Iovec

// Write writes as much as a non-blocking descriptor takes, from up to 1024 slices.
func (v *Vectors) Write(fd uintptr, slices [][]byte) (int, error) {
	*v = (*v)[:0]
	for _, b := range slices {
		iovec := unix.Iovec{Base: unsafe.SliceData(b)}
		iovec.SetLen(len(b))
		*v = append(*v, iovec)
	}
	return result(unix.RawSyscall(unix.SYS_WRITEV, fd, uintptr(unsafe.Pointer(unsafe.SliceData(*v))), uintptr(len(*v))))
}

func read(fd uintptr, b []byte) (int, error) {
	return result(unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b))))
}

func result(n, _ uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// stopPacing picks the congestion control that every kernel has and allows. Where BBR is
// the default, it spreads each write over time to spare a network that is not there.
func stopPacing(fd uintptr) {
	_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
}
