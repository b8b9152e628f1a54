package main

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/process"
)

// narrowDialer makes connections with Ethernet's segments and a small window. On loopback's
// own, the kernel would take megabytes off the daemon's hands before a write had to wait.
var narrowDialer = net.Dialer{Control: func(_, _ string, c syscall.RawConn) error {
	var refused error
	err := c.Control(func(fd uintptr) {
		refused = errors.Join(
			syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1460),
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 16<<10),
		)
	})
	return errors.Join(err, refused)
}}

// reconnectDeaf plays consumer 0 of an exchange, which asks for zstd, grants credit, reads no
// records and connects again 150 times a second without closing its earlier connections.
// The daemon may turn it away, though not every time.
func reconnectDeaf(ctx context.Context, addr, exchange string) error {
	const perSecond, seconds = 150, 4
	hello := frame.Hello{
		Features: frame.FeatureEvents | frame.FeatureZstd, Consumer: true, Timeout: 10 * time.Second, Grace: grace,
		Exchange: exchange, Label: "deaf", Position: frame.Position{Incarnation: 1, Started: time.Now().UnixNano()},
	}
	start := time.Now()
	for n := range perSecond * seconds {
		if !process.Sleep(ctx, time.Until(start.Add(time.Duration(n)*time.Second/perSecond))) {
			return ctx.Err()
		}
		conn, err := narrowDialer.DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		if welcomed(conn, hello) {
			hello.Resume = true
			_, _ = conn.Write(frame.AppendNumbers(nil, frame.TypeCredit, 64<<20)) // the daemon may hang up
		}
	}
	if !hello.Resume {
		return errors.New("the daemon never welcomed the consumer that does not read, so nothing was tried")
	}
	return nil
}

func welcomed(conn net.Conn, hello frame.Hello) bool {
	answer := make([]byte, frame.HeaderBytes)
	err := conn.SetDeadline(time.Now().Add(time.Second))
	if err == nil {
		_, err = conn.Write(frame.Append(nil, frame.TypeHello, hello))
	}
	if err == nil {
		_, err = io.ReadFull(conn, answer)
	}
	header, malformed := frame.ParseHeader(answer, frame.MaxControlBytes)
	return err == nil && malformed == nil && header.Type == frame.TypeWelcome
}
