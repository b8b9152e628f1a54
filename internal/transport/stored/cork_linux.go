package stored

import (
	"net"

	"golang.org/x/sys/unix"
)

// cork has a TCP socket send only full packets, or send what it has held. Among many channels,
// blocks are much smaller than a packet can be, and each would wake the client.
func cork(c net.Conn, on bool) {
	value := 0
	if on {
		value = 1
	}
	if tcp, ok := c.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil { // a refusal only costs speed
			_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_CORK, value) })
		}
	}
}
