package delay

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"testing"
	"time"
)

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

// connect returns the two ends of a link through a proxy.
func connect(t *testing.T, roundTrip time.Duration) (client, server net.Conn) {
	front, back := listen(t), listen(t)
	go Serve(front, back.Addr().String(), roundTrip)
	client, err := net.Dial("tcp", front.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	if server, err = back.Accept(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	return client, server
}

func TestEachDirectionTakesHalfTheRoundTrip(t *testing.T) {
	const roundTrip = 40 * time.Millisecond
	client, server := connect(t, roundTrip)
	for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
		start := time.Now()
		if _, err := ends[0].Write([]byte{1}); err != nil {
			t.Fatal(err)
		}
		if _, err := ends[1].Read(make([]byte, 1)); err != nil || time.Since(start) < roundTrip/2 {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	}
}

// The sender finishes before anything is read, which takes more than sockets hold.
func TestSenderIsNeverHeldUpAndAllArrivesBeforeTheEnd(t *testing.T) {
	sent := make([]byte, 48<<20+1)
	rand.Read(sent)
	for _, roundTrip := range []time.Duration{0, 20 * time.Millisecond} {
		client, server := connect(t, roundTrip)
		if _, err := client.Write(sent); err != nil {
			t.Fatal(err)
		}
		client.Close()
		if got, err := io.ReadAll(server); err != nil || !bytes.Equal(got, sent) {
			t.Errorf("%v: got %d bytes of %d, or others: %v", roundTrip, len(got), len(sent), err)
		}
	}
}
