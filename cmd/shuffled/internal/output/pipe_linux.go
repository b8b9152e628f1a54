package output

import (
	"os"

	"golang.org/x/sys/unix"
)

// atomicBytes is PIPE_BUF.
const atomicBytes = 4096

// roomIfEmpty returns the size of a pipe that is empty, and otherwise 0: the pages of one
// that is partly read cannot be counted.
func roomIfEmpty(pipe *os.File) (room int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if unread, err := unix.IoctlGetInt(int(fd), unix.TIOCINQ); err == nil && unread == 0 {
				room, _ = unix.FcntlInt(fd, unix.F_GETPIPE_SZ, 0)
			}
		})
	}
	return room
}
