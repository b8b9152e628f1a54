package stream

import (
	"cmp"
	"errors"
	"io"
	"net"
	"syscall"
)

// Direct is a plain socket that is read and written with this package's system calls. It
// takes one reader and one writer at a time.
type Direct struct {
	net.Conn
	raw syscall.RawConn

	// The operations in progress. They are fields, so that a call allocates no closure.
	tryRead, tryWrite func(fd uintptr) (done bool)
	into              []byte
	n                 int
	readErr, writeErr error
	unwritten         [][]byte
	vectors           Vectors
}

// NewDirect wraps a TCP or Unix connection.
func NewDirect(c net.Conn) (*Direct, error) {
	raw, err := c.(syscall.Conn).SyscallConn()
	d := &Direct{Conn: c, raw: raw}
	d.tryRead = func(fd uintptr) bool {
		d.n, d.readErr = read(fd, d.into)
		return !errors.Is(d.readErr, syscall.EAGAIN)
	}
	d.tryWrite = d.write
	return d, err
}

func (d *Direct) Read(b []byte) (int, error) {
	d.into = b
	if err := d.raw.Read(d.tryRead); err != nil {
		return 0, err
	}
	if d.n == 0 && len(b) > 0 {
		return 0, cmp.Or(d.readErr, io.EOF)
	}
	return d.n, nil
}

// Writev writes all the slices, and may change the list.
func (d *Direct) Writev(slices [][]byte) error {
	d.unwritten, d.writeErr = slices, nil
	if err := d.raw.Write(d.tryWrite); err != nil {
		return err
	}
	return d.writeErr
}

func (d *Direct) write(fd uintptr) (done bool) {
	for len(d.unwritten) > 0 {
		var n int
		if n, d.writeErr = d.vectors.Write(fd, d.unwritten[:min(len(d.unwritten), 1024)]); d.writeErr != nil {
			return !errors.Is(d.writeErr, syscall.EAGAIN)
		}
		for len(d.unwritten) > 0 && n >= len(d.unwritten[0]) {
			n, d.unwritten = n-len(d.unwritten[0]), d.unwritten[1:]
		}
		if n > 0 {
			d.unwritten[0] = d.unwritten[0][n:]
		}
	}
	return true
}
