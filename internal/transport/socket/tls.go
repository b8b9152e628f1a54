package socket

import (
	"bufio"
	"bytes"
	"net"
	"sync"

	"github.com/shuffled-dev/shuffled/internal/buffers"
)

// sealedBytes is how much of the TLS library's output or input goes in one system call. By
// itself it would make one for each record of 16 KiB.
const sealedBytes = 128 << 10

// underside is what the TLS library takes for its socket.
type underside struct {
	net.Conn
	from  *bufio.Reader
	first *bytes.Buffer // keeps what is read during the handshake

	mu       sync.Mutex // the library also writes while it reads, to answer the daemon
	gathered *buffers.Buffer
}

func newUnderside(raw net.Conn) *underside {
	return &underside{Conn: raw, from: bufio.NewReaderSize(raw, sealedBytes/2), first: &bytes.Buffer{}}
}

func (u *underside) Read(b []byte) (int, error) {
	n, err := u.from.Read(b)
	if u.first != nil {
		u.first.Write(b[:n])
	}
	return n, err
}

func (u *underside) Write(b []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	g := u.gathered
	if g == nil {
		return u.Conn.Write(b)
	}
	if len(g.B)+len(b) > cap(g.B) {
		if _, err := u.Conn.Write(g.B); err != nil {
			return 0, err
		}
		g.B = g.B[:0]
	}
	g.B = append(g.B, b...)
	return len(b), nil
}

// gather holds back what the library writes, until flush.
func (u *underside) gather() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.gathered = buffers.Get(sealedBytes)
	u.gathered.B = u.gathered.B[:0]
}

func (u *underside) flush() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	_, err := u.Conn.Write(u.gathered.B)
	u.gathered.Free()
	u.gathered = nil
	return err
}
