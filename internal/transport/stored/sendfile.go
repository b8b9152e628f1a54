package stored

import (
	"errors"
	"io"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// descriptor is a file of the operating system's.
type descriptor interface{ Fd() uintptr }

// sendfile has the kernel send a range of a file. The library's would do so only to TCP, and
// only from the file's own position.
func sendfile(to net.Conn, from descriptor, offset, bytes int64) (err error) {
	raw, err := to.(syscall.Conn).SyscallConn()
	if err != nil {
		return err
	}
	end := offset + bytes
	waitErr := raw.Write(func(socket uintptr) (done bool) {
		for offset < end {
			at, n := offset, 0 // only some systems move the offset
			n, err = unix.Sendfile(int(socket), int(from.Fd()), &at, int(end-offset))
			offset += int64(max(n, 0))
			switch {
			case errors.Is(err, unix.EAGAIN):
				err = nil
				return false
			case errors.Is(err, unix.EINTR):
				err = nil
			case err != nil:
				return true
			case n == 0:
				err = io.ErrUnexpectedEOF
				return true
			}
		}
		return true
	})
	return errors.Join(waitErr, err)
}
