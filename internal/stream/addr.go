// Package stream is what lies between a socket and frames, for both ends of a link:
// addresses, system calls and compression.
package stream

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"
)

// DefaultAddr is where a daemon listens, and clients connect, unless told otherwise.
const DefaultAddr = "127.0.0.1:7337"

// SplitAddr turns host:port or unix:PATH into the arguments of net.Dial or net.Listen.
func SplitAddr(addr string) (network, address string, err error) {
	if path, ok := strings.CutPrefix(addr, "unix:"); ok && path != "" {
		if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
			return "", "", fmt.Errorf("the socket path %q has %d bytes, and this system allows %d: choose a shorter one", path, len(path), limit)
		}
		return "unix", path, nil
	}
	_, port, err := net.SplitHostPort(addr)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", "", fmt.Errorf("address %q is neither host:port, with a port up to 65535, nor unix:PATH", addr)
	}
	return "tcp", addr, nil
}

// FormatAddr is the inverse of SplitAddr.
func FormatAddr(addr net.Addr) string {
	if addr.Network() == "unix" {
		return "unix:" + addr.String()
	}
	return addr.String()
}

// IsLocal reports whether addr can be reached only from this machine.
func IsLocal(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return !ok || tcp.IP.IsLoopback()
}

// Tune sets up a socket that stays on this machine. The system may refuse, which only
// costs speed.
func Tune(c net.Conn) {
	switch c := c.(type) {
	case *net.UnixConn:
		_ = c.SetWriteBuffer(1 << 20) // it does not grow by itself, as TCP's does
	case *net.TCPConn:
		if raw, err := c.SyscallConn(); err == nil && IsLocal(c.RemoteAddr()) {
			_ = raw.Control(stopPacing)
		}
	}
}
