//go:build !linux

package stream

import "golang.org/x/sys/unix"

// Vectors is scratch space for writev on Linux.
type Vectors struct{}

// Write writes as much as a non-blocking descriptor takes, from up to 1024 slices.
func (*Vectors) Write(fd uintptr, slices [][]byte) (int, error) {
	n, err := unix.Writev(int(fd), slices)
	return max(0, n), err
}

func read(fd uintptr, b []byte) (int, error) {
	n, err := unix.Read(int(fd), b)
	return max(0, n), err
}

func stopPacing(uintptr) {}
