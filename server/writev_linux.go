package server

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// vectors is scratch space for writev. The library's call would allocate it each time.
type vectors []unix.Iovec

// write never blocks, so it skips the runtime's bookkeeping for calls that might.
func (v *vectors) write(fd int, slices [][]byte) (int, error) {
	*v = (*v)[:0]
	for _, b := range slices {
		iovec := unix.Iovec{Base: unsafe.SliceData(b)}
		iovec.SetLen(len(b))
		*v = append(*v, iovec)
	}
	n, _, errno := unix.RawSyscall(unix.SYS_WRITEV, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(*v))), uintptr(len(*v)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
