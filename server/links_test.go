package server

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/internal/testkit/certtest"
	"github.com/shuffled-dev/shuffled/internal/testkit/faultproxy"
)

func TestABacklogGetsThroughALinkThatIsAlwaysCutShort(t *testing.T) {
	t.Parallel()
	const records, size = 6000, 1000
	for _, linkBytes := range []int{800_000, 100_000} {
		s, j := newDaemon(t, Config{}), newJob(t)
		j.produce(newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1}), 0, records, size)
		until(t, "more than a frame is waiting", func() bool { return statusOf(s, "x").Bytes > 1<<20 })
		proxy := newProxy(t, s.Addr())
		var links atomic.Int64
		proxy.OnLink(func(l *faultproxy.Link) {
			links.Add(1)
			l.CutAfter(faultproxy.ToClient, linkBytes)
		})
		j.consume(newConsumer(t, client.ConsumerConfig{}, proxy.Addr()))
		if j.wantClean(records); int(links.Load()) < records*size/linkBytes {
			t.Fatalf("%d links were enough, so they were not cut", links.Load())
		}
	}
}

// tlsPair returns the two ends' configurations.
func tlsPair(t *testing.T) (daemon, clients *tls.Config) {
	v := certtest.New(t)
	certificate, err := tls.LoadX509KeyPair(v.Cert, v.Key)
	ok(t, err)
	authority, err := os.ReadFile(v.CA)
	ok(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, &tls.Config{RootCAs: roots}
}

func TestATLSHandshakeThatCameTooLateIsTriedAgain(t *testing.T) {
	t.Parallel()
	daemonTLS, clientTLS := tlsPair(t)
	s, j := newDaemon(t, Config{TLS: daemonTLS, HandshakeTimeout: 300 * time.Millisecond}), newJob(t)
	o, proxy := client.Options{TLS: clientTLS}, newProxy(t, s.Addr())
	var held atomic.Pointer[faultproxy.Link]
	proxy.OnLink(func(l *faultproxy.Link) {
		if held.CompareAndSwap(nil, l) {
			l.Stall()
		}
	})
	j.produce(newProducer(t, client.ProducerConfig{Addr: proxy.Addr(), Consumers: 1, Options: o}), 0, 10, 8)
	until(t, "the daemon has given up on the handshake", func() bool { return s.acceptor.Refused.Load() > 0 })
	held.Load().Resume()
	j.consume(newConsumer(t, client.ConsumerConfig{Options: o}, s.Addr()))
	j.wantClean(10)
}

func TestAConsumerWithTLSReadsFromAUnixSocketToo(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "t") // t.TempDir is too long for a socket
	ok(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	daemonTLS, clientTLS := tlsPair(t)
	near := newDaemon(t, Config{TLS: daemonTLS, Listen: []string{"unix:" + filepath.Join(dir, "s")}})
	far, o, j := newDaemon(t, Config{TLS: daemonTLS}), client.Options{TLS: clientTLS}, newJob(t)
	for i, s := range []*Server{near, far} {
		j.produce(startSender(t, s, o, i, 2).Producer, 0, 10, 8)
	}
	j.consume(newConsumer(t, client.ConsumerConfig{Options: o}, near.Addr(), far.Addr()))
	j.wantClean(20)
}

func TestWhatCanNeverConnectIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	for words, c := range map[string]struct{ addr, run string }{
		"has 200 bytes, and this system allows": {addr: "unix:" + strings.Repeat("s", 200)},
		"has 65 bytes, and must be at most 64":  {newProxy(t, "").Addr(), strings.Repeat("r", 65)},
	} {
		o := client.Options{Run: c.run}
		_, err := client.NewProducer(client.ProducerConfig{Addr: c.addr, Exchange: "x", Consumers: 1, Options: o})
		wantError(t, err, client.ErrInvalid, words)
		_, err = client.NewConsumer(client.ConsumerConfig{Addrs: []string{c.addr}, Exchange: "x", Options: o})
		wantError(t, err, client.ErrInvalid, words)
		wantError(t, client.Cancel(testContext(t), client.CancelConfig{Addrs: []string{c.addr}, Exchange: "x", Options: o}), client.ErrInvalid, words)
	}
}
