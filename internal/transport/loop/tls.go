package loop

import (
	"crypto/tls"
	"errors"
	"net"

	"github.com/shuffled-dev/shuffled/internal/buffers"
)

const (
	// sealBytes is the most that is encrypted for one write, and so what a connection may be
	// left holding when its socket is full.
	sealBytes   = 124 << 10
	sealedBytes = 128 << 10
	// openBytes is the most that is decrypted before the hub sees it.
	openBytes = 256 << 10

	// TLSBytes is the memory that a connection with TLS takes, without compression.
	TLSBytes = sealedBytes + 66<<10
)

// TLS is the daemon's end of a TLS connection. For the handshake and the Hello it is an
// ordinary one, which blocks. On a loop it only turns bytes into other bytes, and the loop
// does the reading and writing.
type TLS struct {
	*tls.Conn
	under *underside
}

// NewTLS starts TLS on raw, from which the first bytes have been read already.
func NewTLS(raw net.Conn, first []byte, config *tls.Config) *TLS {
	under := &underside{Conn: raw, in: first}
	return &TLS{tls.Server(under, config), under}
}

// underside is what the TLS library takes for its socket.
type underside struct {
	net.Conn
	onLoop bool
	in     []byte
	out    *buffers.Buffer // nil unless something is unsent
	sent   int             // of out
}

func (u *underside) unsent() int {
	if u.out == nil {
		return 0
	}
	return len(u.out.B) - u.sent
}

// drained says that the library has had all that has arrived. It can carry on after a
// temporary error, even in the middle of a record.
type drained struct{}

func (drained) Error() string   { return "no more has arrived" }
func (drained) Timeout() bool   { return false }
func (drained) Temporary() bool { return true }

var errUnread = errors.New("the client keeps asking for answers that it does not read")

func (u *underside) Read(b []byte) (int, error) {
	switch {
	case len(u.in) > 0:
		n := copy(b, u.in)
		u.in = u.in[n:]
		return n, nil
	case u.onLoop:
		return 0, drained{}
	}
	return u.Conn.Read(b)
}

func (u *underside) Write(b []byte) (int, error) {
	if !u.onLoop {
		return u.Conn.Write(b)
	}
	if u.out == nil {
		u.out = buffers.Get(sealedBytes)
		u.out.B = u.out.B[:0]
	}
	if len(u.out.B)+len(b) > sealedBytes {
		return 0, errUnread
	}
	u.out.B = append(u.out.B, b...)
	return len(b), nil
}

// open decrypts what has arrived, and passes it on in pieces. An error ends the connection.
func (t *TLS) open(sealed []byte, receive func([]byte)) (err error) {
	plain := buffers.Get(openBytes)
	defer plain.Free()
	for t.under.in = sealed; err == nil; {
		n := 0
		for more := 0; n < openBytes && err == nil; n += more {
			more, err = t.Read(plain.B[n:])
		}
		receive(plain.B[:n])
	}
	if t.under.in = nil; errors.Is(err, drained{}) {
		return nil
	}
	return err
}

// write encrypts and sends as much of the slices as the socket takes, and at most sealBytes
// more. It returns how much that was. send returns how much of its bytes the socket took.
func (t *TLS) write(slices [][]byte, send func([]byte) int) (n int) {
	if !t.flush(send) {
		return 0
	}
	for _, s := range slices {
		for len(s) > 0 {
			k, err := t.Write(s[:min(len(s), sealBytes-t.under.unsent())])
			if n, s = n+k, s[k:]; err != nil || t.under.unsent() >= sealBytes && !t.flush(send) {
				return n
			}
		}
	}
	t.flush(send)
	return n
}

// flush sends what has been encrypted, and reports whether the socket took all of it.
func (t *TLS) flush(send func([]byte) int) bool {
	if u := t.under; u.out != nil {
		if u.sent += send(u.out.B[u.sent:]); u.sent < len(u.out.B) {
			return false
		}
		u.out.Free()
		u.out, u.sent = nil, 0
	}
	return true
}
