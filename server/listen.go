package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/shuffled-dev/shuffled/internal/stream"
)

// listen uses the standard library, since gnet's listener deletes whatever is at a Unix
// path, and stops for good when descriptors run out.
func listen(addr string, socketMode fs.FileMode) (net.Listener, error) {
	network, address, err := stream.SplitAddr(addr)
	if err != nil {
		return nil, err
	}
	if network == "unix" {
		if err := removeStaleSocket(address); err != nil {
			return nil, err
		}
		if socketMode != 0 {
			return listenWithMode(address, socketMode)
		}
	}
	return net.Listen(network, address)
}

func listenWithMode(path string, mode fs.FileMode) (net.Listener, error) {
	switch {
	case mode > fs.ModePerm:
		return nil, fmt.Errorf("--socket-mode is %o, and must be at most 0777, in octal", uint32(mode))
	case path[0] == '@':
		return nil, fmt.Errorf("unix:%s is an abstract socket, which has no file for --socket-mode to protect: give a path", path)
	}
	// Linux makes the file with the socket's mode, less the umask, so it is never more
	// open than was asked. Other systems refuse the call.
	config := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) error {
		return c.Control(func(fd uintptr) { _ = syscall.Fchmod(int(fd), uint32(mode)) })
	}}
	l, err := config.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, mode); err != nil {
		l.Close()
		return nil, fmt.Errorf("--socket-mode: %w", err)
	}
	return l, nil
}

// removeStaleSocket clears away a socket that a killed daemon left, and nothing else.
func removeStaleSocket(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil // absent, or Listen will say what is wrong
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("cannot listen on unix:%s: something other than a socket is there; remove it or choose another path", path)
	}
	c, err := net.DialTimeout("unix", path, time.Second)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	}
	if err == nil {
		c.Close()
	}
	return fmt.Errorf("cannot listen on unix:%s: another process is listening there", path)
}
