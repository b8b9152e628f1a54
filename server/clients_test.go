package server

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/faultproxy"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func withNewID() client.Options { return client.Options{Run: rand.Text()} }
func withoutID() client.Options { return client.Options{} }

// withAndWithoutIDs runs a test twice. Each call of launch gives the options of another
// launch of the job.
func withAndWithoutIDs(t *testing.T, test func(t *testing.T, launch func() client.Options)) {
	t.Parallel()
	for name, launch := range map[string]func() client.Options{"with run ids": withNewID, "without": withoutID} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, launch)
		})
	}
}

// sender is a producer of the exchange x.
type sender struct {
	*client.Producer
	t testing.TB
}

// startSender starts producer index of so many, for one consumer.
func startSender(t testing.TB, s *Server, o client.Options, index, producers int, values ...string) sender {
	p := sender{newProducer(t, client.ProducerConfig{Addr: s.Addr(), Index: index, Producers: producers, Consumers: 1, Options: o}), t}
	return p.send(values...)
}

func (p sender) send(values ...string) sender {
	for _, v := range values {
		_ = p.Send(testContext(p.t), nil, []byte(v)) // Flush and Close return the same error
	}
	return p
}

func (p sender) flush() sender {
	p.t.Helper()
	ok(p.t, p.Flush(testContext(p.t)))
	return p
}

func (p sender) finish() {
	p.t.Helper()
	ok(p.t, p.Close(testContext(p.t)))
}

func (p sender) fails(kind error, words ...string) {
	p.t.Helper()
	wantError(p.t, p.Close(testContext(p.t)), kind, words...)
}

// saysItWaitsFor returns once the client's account of its wait has those words.
func saysItWaitsFor(t testing.TB, c interface{ WaitingFor() string }, words string) {
	t.Helper()
	until(t, "it says that it waits for "+words, func() bool { return strings.Contains(c.WaitingFor(), words) })
}

// reader is a consumer of the exchange x that reads in the background, and has a proxy of
// its own in front of each daemon.
type reader struct {
	*client.Consumer
	t       testing.TB
	proxies []*faultproxy.Proxy
	stop    func()
	done    chan struct{}

	// These may be read once done is closed.
	values []string
	events []client.Event
	err    error
}

func startReader(t testing.TB, c client.ConsumerConfig, daemons ...*Server) *reader {
	var proxies []*faultproxy.Proxy
	for _, s := range daemons {
		proxies = append(proxies, newProxy(t, s.Addr()))
	}
	return startReaderBehind(t, c, proxies...)
}

func startReaderBehind(t testing.TB, c client.ConsumerConfig, proxies ...*faultproxy.Proxy) *reader {
	ctx, cancel := context.WithCancel(testContext(t))
	r := &reader{t: t, proxies: proxies, done: make(chan struct{})}
	c.OnEvent = func(e client.Event) error { r.events = append(r.events, e); return nil }
	var addrs []string
	for _, p := range proxies {
		addrs = append(addrs, p.Addr())
	}
	r.Consumer, r.stop = newConsumer(t, c, addrs...), func() { cancel(); <-r.done }
	t.Cleanup(r.stop)
	go func() {
		defer close(r.done)
		for record, err := range r.Records(ctx) {
			if r.err = err; err == nil {
				r.values = append(r.values, string(record.Value))
			}
		}
		r.Close()
	}()
	return r
}

// sever cuts a proxy's clients off until it is given a target again.
func sever(p *faultproxy.Proxy) {
	p.SetTarget("")
	p.CutAll()
}

// kill ends the consumer without a word to any daemon.
func (r *reader) kill() {
	for _, p := range r.proxies {
		sever(p)
	}
	r.stop()
}

// got waits for the end of input, which must come after just those values, in any order.
func (r *reader) got(values ...string) *reader {
	r.t.Helper()
	<-r.done
	ok(r.t, r.err)
	if slices.Sort(r.values); !slices.Equal(r.values, slices.Sorted(slices.Values(values))) {
		r.t.Fatalf("read %q, want %q", r.values, values)
	}
	return r
}

// inherited checks what the consumer was told that it took over, whatever the labels.
func (r *reader) inherited(want ...client.Event) {
	r.t.Helper()
	<-r.done
	var got []client.Event
	for _, e := range r.events {
		if e.Kind == client.EventInherited {
			got = append(got, client.Event{Producer: e.Producer, Ended: e.Ended})
		}
	}
	if slices.SortFunc(got, func(a, b client.Event) int { return a.Producer - b.Producer }); !slices.Equal(got, want) {
		r.t.Fatalf("inherited %+v, want %+v", got, want)
	}
}

func (r *reader) inheritedNothing() { r.t.Helper(); r.inherited() }

func (r *reader) fails(kind error, words ...string) {
	r.t.Helper()
	<-r.done
	wantError(r.t, r.err, kind, words...)
}

// consumerIs returns once a daemon has consumer 0 of the exchange x in that state.
func consumerIs(t testing.TB, s *Server, state string) {
	t.Helper()
	until(t, "consumer 0 is "+state, func() bool {
		x := statusOf(s, "x")
		return len(x.Consumers) > 0 && x.Consumers[0].State == state
	})
}

// frameFilter returns the frames to pass on in place of one, and those to send back.
type frameFilter func(d faultproxy.Direction, f wire.Frame) (forward, back []byte)

func encoded(f wire.Frame) []byte {
	b := append(make([]byte, frame.HeaderBytes), f.Payload...)
	frame.Seal(b, f.Type, true)
	return b
}

// dropping passes all but the frames that drop accepts.
func dropping(drop func(d faultproxy.Direction, f wire.Frame) bool) frameFilter {
	return func(d faultproxy.Direction, f wire.Frame) (forward, back []byte) {
		if drop(d, f) {
			return nil, nil
		}
		return encoded(f), nil
	}
}

// newRelay returns the address of a proxy that works on whole frames. Its clients must be
// closed before the test ends.
func newRelay(t testing.TB, s *Server, filter frameFilter) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	var workers sync.WaitGroup
	t.Cleanup(func() { listener.Close(); workers.Wait() })
	pump := func(d faultproxy.Direction, from, to net.Conn) {
		defer to.Close()
		defer from.Close()
		for frames := (wire.Reader{MaxPayload: frame.MaxRecordBytes}); ; {
			f, err := frames.Read(from)
			if err != nil {
				return
			}
			forward, back := filter(d, f)
			_, _ = to.Write(forward) // the other pump finds out, after that end's last words
			_, _ = from.Write(back)
		}
	}
	workers.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", s.Addr())
			if err != nil {
				near.Close()
				continue
			}
			workers.Go(func() { pump(faultproxy.ToTarget, near, far) })
			workers.Go(func() { pump(faultproxy.ToClient, far, near) })
		}
	})
	return listener.Addr().String()
}

// readToEnd returns the number of records before the end of input.
func readToEnd(t testing.TB, c *client.Consumer) (n int) {
	t.Helper()
	for ctx := testContext(t); ; {
		batch, err := c.NextBatch(ctx)
		if n += len(batch); errors.Is(err, io.EOF) {
			return n
		} else if !errors.Is(err, client.ErrConfirmNeeded) {
			ok(t, err)
		}
	}
}
