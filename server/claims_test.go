package server

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/internal/testkit/faultproxy"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// crowded is a daemon that the jobs of these tests nearly fill with their claims.
var crowded = Config{MemoryBytes: 64 << 20, Loops: 1}

func freeBytes(s *Server) int { return s.shared.Pool.Stats().Free() }

func TestJobsThatFittedBeforeARestartFitAfterItThoughTheFirstBackBorrow(t *testing.T) {
	t.Parallel()
	const jobs, records = 12, 3000
	s, j := newDaemon(t, crowded), newJob(t)
	groups := [2]*faultproxy.Proxy{newProxy(t, s.Addr()), newProxy(t, s.Addr())}
	admitted := func(name string) bool {
		x := statusOf(s, name)
		return len(x.Producers) == 1 && x.Consumers[0].State == "connected"
	}
	var producers []*client.Producer
	var consumers []*client.Consumer
	for i := range jobs {
		name, addr := fmt.Sprint(i), groups[i%2].Addr()
		producers = append(producers, newProducer(t, client.ProducerConfig{Addr: addr, Exchange: name, Consumers: 1}))
		consumers = append(consumers, newConsumer(t, client.ConsumerConfig{Exchange: name}, addr))
		until(t, "it is admitted", func() bool { return admitted(name) })
	}
	sever(groups[0])
	crash(groups[1], s)
	for _, p := range producers {
		j.produce(p, 0, records, 1000)
	}

	s = newDaemon(t, crowded)
	groups[0].SetTarget(s.Addr())
	until(t, "the first half have borrowed the others' room", func() bool {
		stats := s.shared.Pool.Stats()
		return stats.Lent > 0 && stats.Free() < jobs/2*(2<<20)
	})
	groups[1].SetTarget(s.Addr())
	for i := range jobs { // nobody reads, so no loan comes back by itself
		until(t, "it is admitted again", func() bool { return admitted(fmt.Sprint(i)) })
	}
	for _, c := range consumers {
		j.consume(c)
	}
	j.wantClean(jobs * records)
	wantIdle(t, s)
}

func TestALateConsumerGetsTheRoomForItsCodecBackFromItsOwnExchange(t *testing.T) {
	t.Parallel()
	const producers, consumers, records = 4, 19, 3000
	s, j, o := newDaemon(t, crowded), newJob(t), client.Options{Compression: client.CompressionZstd}
	var all []*client.Producer
	for i := range producers {
		all = append(all, newProducer(t, client.ProducerConfig{Addr: s.Addr(), Index: i, Producers: producers, Consumers: consumers, Options: o}))
	}
	for i := range consumers - 1 {
		j.consume(newConsumer(t, client.ConsumerConfig{Index: i, Options: o}, s.Addr()))
	}
	for _, p := range all {
		until(t, "all but the last consumer are there", func() bool { return p.WaitingFor() == "consumer 18" })
	}
	for _, p := range all {
		j.produce(p, 0, records, 1000)
	}
	until(t, "the room for another codec is lent", func() bool { return freeBytes(s) < stream.CodecBytes(frame.FeatureZstd) })
	j.consume(newConsumer(t, client.ConsumerConfig{Index: consumers - 1, Options: o}, s.Addr()))
	j.wantClean(producers * records)
	wantIdle(t, s)
}

func TestAConsumerThatReconnectsAndNeverReadsCannotPileUpCodecs(t *testing.T) {
	t.Parallel()
	const records = 128
	s, ctx := newDaemon(t, crowded), testContext(t)
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1, Options: client.Options{BufferBytes: 16 << 20}})
	noise := make([]byte, 60_000)
	for range records {
		_, _ = rand.Read(noise)
		ok(t, p.Send(ctx, nil, noise))
	}
	until(t, "a backlog is waiting", func() bool { return statusOf(s, "x").Records == records })
	before := s.shared.Pool.Stats().Charged

	hello := producerHello("x", 1)
	hello.Consumer, hello.Features = true, frame.FeatureZstd
	var deaf []peer
	until(t, "its connections are charged, and the next is put off", func() bool {
		c := dialPeer(t, s.Addr())
		ok(t, c.Conn.(*net.TCPConn).SetReadBuffer(16<<10))
		c.say(frame.Append(nil, frame.TypeHello, hello))
		answer, err := new(wire.Reader).Read(c)
		if ok(t, err); answer.Type == frame.TypeClose {
			word := frame.ParseError(answer.Payload)
			return word.Retry && errors.Is(word, frame.CodeNoMemory) && s.shared.Pool.Stats().Charged >= before+2*stream.CodecBytes(frame.FeatureZstd)
		}
		hello.Resume, deaf = true, append(deaf, c)
		c.say(frame.AppendNumbers(nil, frame.TypeCredit, 64<<20))
		last := -1
		until(t, "the daemon can write no more", func() bool {
			time.Sleep(20 * time.Millisecond)
			x, previous := statusOf(s, "x").Consumers[0], last
			last = x.BacklogBytes
			return last == previous && last < x.UnconfirmedBytes
		})
		return false
	})

	for _, c := range deaf {
		c.Close()
	}
	j := newJob(t)
	j.produce(p, 0, 0, 0)
	if n := readToEnd(t, newConsumer(t, client.ConsumerConfig{}, s.Addr())); n != records {
		t.Fatalf("its replacement read %d records", n)
	}
	j.wantClean(0)
	wantIdle(t, s)
}

func TestProducersThatLeftAnOpenExchangeKeepOnlyTheRoomForTheirRecords(t *testing.T) {
	t.Parallel()
	const visitors = 120 // their claims together are more than the pool
	s, ctx := newDaemon(t, withPool(16<<20)), testContext(t)
	for n := range uint64(visitors) {
		p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Open: true, Consumers: 1})
		ok(t, p.Send(ctx, nil, []byte{1}))
		until(t, "the daemon has its byte", func() bool { ok(t, p.Err()); return statusOf(s, "x").Records == n+1 })
		p.Abort(nil)
	}
	j := newJob(t)
	j.produce(newProducer(t, client.ProducerConfig{Addr: s.Addr(), Exchange: "other", Consumers: 1}), 0, 10, 8)
	j.consume(newConsumer(t, client.ConsumerConfig{Exchange: "other"}, s.Addr()))
	j.wantClean(10)

	c := newConsumer(t, client.ConsumerConfig{}, s.Addr())
	for range visitors {
		_, err := c.Next(ctx)
		ok(t, err)
	}
}

func TestAConsumerWithAHighIndexLeavesNothingCharged(t *testing.T) {
	t.Parallel()
	s := newDaemon(t, Config{})
	newConsumer(t, client.ConsumerConfig{}, s.Addr())
	consumerIs(t, s, "connected")
	before := freeBytes(s)
	visitor := newConsumer(t, client.ConsumerConfig{Index: 25_000}, s.Addr())
	saysItWaitsFor(t, visitor, "a producer to declare")
	if charged := before - freeBytes(s); charged > 64<<10 {
		t.Errorf("it is charged %d bytes", charged)
	}
	visitor.Close()
	until(t, "all that it was charged is free", func() bool { return freeBytes(s) == before })
}

func TestEventsDoNotPileUpWhileTheApplicationIsBlocked(t *testing.T) {
	t.Parallel()
	const lost, kept = 1200, 1024
	s := newDaemon(t, Config{})
	proxy := newProxy(t, s.Addr())
	var events []client.Event
	c := newConsumer(t, client.ConsumerConfig{OnEvent: func(e client.Event) error { events = append(events, e); return nil }}, proxy.Addr())
	saysItWaitsFor(t, c, "a producer to declare")
	for range lost {
		p := greetAs(t, s.Addr(), producerHello("x", 0))
		p.hear(frame.TypeWelcome)
		p.say(frame.Append(nil, frame.TypeClose, frame.Errorf(frame.CodeProducerLost, "aborted")))
		wantError(t, p.lastWord(), frame.CodeProducerLost)
		p.Close()
	}
	proxy.SetTarget("")
	s.Close()
	saysItWaitsFor(t, c, "the daemon at") // so it has taken in all that the daemon said

	_, err := c.TryNextBatch()
	ok(t, err)
	rest := client.Event{Kind: client.EventProducerLost, Producer: -1, Label: fmt.Sprint(lost-kept, " more producers")}
	if len(events) != kept+1 || events[kept] != rest {
		t.Fatalf("got %d events, ending with %+v", len(events), events[max(0, len(events)-1):])
	}
}

func TestWhatIsRememberedOfEndedRunsIsBoundedWhateverTheirIndexes(t *testing.T) {
	t.Parallel()
	const runs = 200 // each needs 4 KiB to note that index, and a loop has 512 KiB for them all
	s := newDaemon(t, Config{Loops: 1})
	cancel := func(n int) error {
		return client.Cancel(testContext(t), client.CancelConfig{Addrs: []string{s.Addr()}, Exchange: fmt.Sprint(n)})
	}
	for n := range runs {
		ok(t, newConsumer(t, client.ConsumerConfig{Exchange: fmt.Sprint(n), Index: 32767}, s.Addr()).Abort(nil))
	}
	wantError(t, cancel(runs-1), client.ErrAlreadyFinished)
	wantError(t, cancel(0), client.ErrInvalid)
}
