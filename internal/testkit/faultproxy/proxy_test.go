package faultproxy

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type rig struct {
	*testing.T
	*Proxy
	target net.Listener
}

func listen(t *testing.T, network, address string) net.Listener {
	l, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func newRig(t *testing.T) *rig {
	target := listen(t, "tcp", "127.0.0.1:0")
	p, err := Start(target.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return &rig{t, p, target}
}

func (r *rig) keep(c net.Conn, err error) net.Conn {
	if err == nil {
		err = c.SetDeadline(time.Now().Add(10 * time.Second))
	}
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { c.Close() })
	return c
}

// connect returns a new link, and the end that sends in each direction.
func (r *rig) connect() (*Link, [2]net.Conn) {
	links := make(chan *Link, 1)
	r.OnLink(func(l *Link) { links <- l })
	client := r.keep(net.Dial("tcp", r.Addr()))
	return <-links, [2]net.Conn{ToTarget: client, ToClient: r.keep(r.target.Accept())}
}

func (r *rig) send(c net.Conn, text string) {
	r.Helper()
	if _, err := io.WriteString(c, text); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) expect(c net.Conn, want string) {
	r.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(c, got); err != nil || string(got) != want {
		r.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func (r *rig) expectLast(c net.Conn, want string) {
	r.Helper()
	if got, err := io.ReadAll(c); string(got) != want || errors.Is(err, os.ErrDeadlineExceeded) {
		r.Fatalf("read %q, %v; want %q and the end", got, err, want)
	}
}

func TestFaultsActAtTheirOffsets(t *testing.T) {
	for _, d := range []Direction{ToTarget, ToClient} {
		r := newRig(t)
		l, ends := r.connect()
		from, to := ends[d], ends[1-d]
		r.send(from, "first")
		r.expect(to, "first")

		flipped := l.Flip(d, 2*8+5)
		l.CutAfter(d, 6)
		r.send(from, "ab")
		r.expect(to, "ab")
		r.send(from, "cdefgh")
		r.expectLast(to, "Cdef")
		r.expectLast(from, "")
		<-flipped
		<-l.Done()
		if got := l.Bytes(d); got != 11 {
			t.Errorf("direction %d handled %d bytes, want 11", d, got)
		}
	}
}

func TestSwallowDropsOneDirection(t *testing.T) {
	r := newRig(t)
	l, ends := r.connect()
	l.Swallow(ToClient)
	l.CutAfter(ToClient, 5)
	r.send(ends[ToTarget], "request")
	r.expect(ends[ToClient], "request")
	r.send(ends[ToClient], "reply")
	r.expectLast(ends[ToTarget], "")
}

func TestStallHoldsBytesAndTheEnd(t *testing.T) {
	for want, finish := range map[string]func(*Link){"held": (*Link).Resume, "": (*Link).Cut} {
		r := newRig(t)
		l, ends := r.connect()
		l.Stall()
		l.Stall()
		l.Resume()
		r.send(ends[ToTarget], "held")
		ends[ToTarget].Close()
		target := ends[ToClient]
		if err := target.SetReadDeadline(time.Now().Add(50 * time.Millisecond)); err != nil {
			t.Fatal(err)
		}
		if n, err := target.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("a stalled link gave %d bytes, %v", n, err)
		}
		finish(l)
		r.expectLast(r.keep(target, nil), want)
	}
}

func TestCutEndsOneLinkAndCutAllTheRest(t *testing.T) {
	r := newRig(t)
	first, cut := r.connect()
	_, kept := r.connect()
	first.Cut()
	r.expectLast(cut[ToClient], "")
	r.send(kept[ToTarget], "alive")
	r.expect(kept[ToClient], "alive")
	if n := r.CutAll(); n != 1 {
		t.Errorf("CutAll cut %d links, want 1", n)
	}
	r.expectLast(kept[ToTarget], "")
}

func TestSetTargetMovesOnlyLaterLinks(t *testing.T) {
	r := newRig(t)
	_, old := r.connect()
	r.SetTarget("")
	r.expectLast(r.keep(net.Dial("tcp", r.Addr())), "")

	dir, err := os.MkdirTemp("", "proxy") // short enough for a socket's path
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	r.target = listen(t, "unix", filepath.Join(dir, "s"))
	r.SetTarget("unix:" + r.target.Addr().String())
	_, moved := r.connect()
	for _, ends := range [][2]net.Conn{old, moved} {
		r.send(ends[ToTarget], "hello")
		r.expect(ends[ToClient], "hello")
	}
}
