//go:build !linux

package server

import "golang.org/x/sys/unix"

type vectors struct{}

func (vectors) write(fd int, slices [][]byte) (int, error) {
	n, err := unix.Writev(fd, slices)
	return max(0, n), err
}
