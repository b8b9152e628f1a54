package server

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/group"
)

func TestMembersComeAndGoUnderLoadAndCountsStayExact(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(t *testing.T) (c client.ConsumerConfig, addrs []string){
		"one daemon": func(t *testing.T) (client.ConsumerConfig, []string) {
			return client.ConsumerConfig{}, []string{newDaemon(t, Config{}).Addr()}
		},
		"shared memory": func(t *testing.T) (client.ConsumerConfig, []string) {
			dir, err := os.MkdirTemp("", "t") // t.TempDir is too long for a socket
			ok(t, err)
			t.Cleanup(func() { os.RemoveAll(dir) })
			return client.ConsumerConfig{ReadOnly: true}, []string{newDaemon(t, Config{Listen: []string{"unix:" + filepath.Join(dir, "s")}}).Addr()}
		},
		"a coordinator with no producers": func(t *testing.T) (client.ConsumerConfig, []string) {
			c := client.ConsumerConfig{Coordinator: newDaemon(t, Config{}).Addr(), Options: client.Options{Compression: client.CompressionS2, Checksum: client.ChecksumOn}}
			return c, []string{newDaemon(t, Config{}).Addr(), newDaemon(t, Config{}).Addr()}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config, addrs := start(t)
			g := newCounters(t, config, addrs...)
			members, stop := []*counter{g.join()}, load(newJob(t), addrs...)
			for i := range 12 {
				m := g.join()
				m.await(t, "the newcomer has records", func() bool { return m.records.Load() > 0 })
				if members = append(members, m); len(members) > 3 {
					ok(t, members[i%3].leave())
					members = slices.Delete(members, i%3, i%3+1)
				}
			}
			wantTotal(t, stop(), members...)
		})
	}
}

func TestAJoinMovesOnlyItsShareAndExtraMembersWait(t *testing.T) {
	t.Parallel()
	s := newDaemon(t, Config{})
	g, p := newCounters(t, client.ConsumerConfig{}, s.Addr()), newKeyedProducer(t, s.Addr(), 0, 1)
	var members []*counter
	for n := 1; n <= testPartitions+2; n++ {
		before, m := g.moves.Load(), g.join()
		m.await(t, "the newcomer has its share", func() bool {
			x := statusOf(s, "x").Group
			return x != nil && x.MemberCount == n && x.HandoverCount == 0 && m.owned.Load() == int64(testPartitions/n)
		})
		if members = append(members, m); n > 1 && g.moves.Load()-before > int64(testPartitions/n) {
			t.Errorf("member %d moved %d partitions", n, g.moves.Load()-before)
		}
	}
	sent, err := sendCounted(g.ctx, p, upTo(1000))
	ok(t, err)
	wantTotal(t, sent, members...)
	wantIdle(t, s)
}

func TestAGroupOutlivesItsCoordinator(t *testing.T) {
	t.Parallel()
	first, other := newDaemon(t, Config{}), newDaemon(t, Config{})
	proxy := newProxy(t, first.Addr())
	g, stop := newCounters(t, client.ConsumerConfig{Coordinator: proxy.Addr()}, other.Addr()), load(newJob(t), other.Addr())
	a, b := g.join(), g.join()
	b.await(t, "both have their shares", func() bool { return a.owned.Load() == testPartitions/2 && b.owned.Load() == testPartitions/2 })
	crash(proxy, first)
	before := a.records.Load()
	a.await(t, "records flow without a coordinator", func() bool { return a.records.Load() > before+150_000 }) // more than it can have buffered
	proxy.SetTarget(newDaemon(t, Config{}).Addr())
	ok(t, a.leave())
	wantTotal(t, stop(), b)
}

// soleOwner returns a member that owns the one partition of an open exchange, and has been handed its one record.
func soleOwner(t *testing.T, s *Server, c client.ConsumerConfig, addr string) *client.Consumer {
	c.Group = true
	m := newConsumer(t, c, addr)
	ok(t, newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1}).Send(t.Context(), nil, []byte("a")))
	_, err := m.Next(testContext(t))
	ok(t, err)
	return m
}

// handingOver returns a handler that gives state on Revoked, and keeps the other events.
func handingOver(state []byte, events *[]client.Event) func(client.Event) error {
	return func(e client.Event) error {
		if e.Kind == client.EventRevoked {
			_ = e.HandOver(state) // an error must fail the consumer even if it is ignored
		} else if e.Kind >= client.EventAssigned {
			*events = append(*events, e)
		}
		return nil
	}
}

// successor returns a member that has joined, and has read nothing.
func successor(t *testing.T, s *Server, c client.ConsumerConfig) *client.Consumer {
	c.Group = true
	before, m := statusOf(s, "x").Group.MemberCount, newConsumer(t, c, s.Addr())
	until(t, "it has joined", func() bool {
		x := statusOf(s, "x").Group
		return x.MemberCount > before && x.Members[before].State == exchange.StateConnected
	})
	return m
}

func readUntilEvents(t *testing.T, c *client.Consumer, events *[]client.Event, n int) {
	t.Helper()
	until(t, "the events have come", func() bool {
		_, err := c.TryNextBatch()
		ok(t, err)
		return len(*events) >= n
	})
}

func TestStateAtItsLimitMovesWhole(t *testing.T) {
	t.Parallel()
	s, state := newDaemon(t, withPool(4<<20)), make([]byte, 16<<20)
	rand.Read(state)
	var old, events []client.Event
	first := soleOwner(t, s, client.ConsumerConfig{OnEvent: handingOver(state, &old)}, s.Addr())
	second := successor(t, s, client.ConsumerConfig{OnEvent: handingOver(nil, &events)})
	ok(t, first.Leave(testContext(t)))
	readUntilEvents(t, second, &events, 1)
	if e := events[0]; e.Origin != client.OriginHandover || e.Epoch <= old[0].Epoch || !bytes.Equal(e.State(), state) {
		t.Errorf("got %+v with %d bytes of state, after %+v", e, len(e.State()), old[0])
	}
}

func TestTheLastMemberIsToldThatNobodyTookItsState(t *testing.T) {
	t.Parallel()
	s := newDaemon(t, Config{})
	var events []client.Event
	err := soleOwner(t, s, client.ConsumerConfig{OnEvent: handingOver([]byte("state"), &events)}, s.Addr()).Leave(testContext(t))
	wantError(t, err, client.ErrStateNotTaken, "partition 0")
	if e := events[len(events)-1]; e.Kind != client.EventStateNotTaken || string(e.State()) != "state" {
		t.Errorf("the last event is %+v", e)
	}
	events = nil
	readUntilEvents(t, newConsumer(t, client.ConsumerConfig{Group: true, OnEvent: handingOver(nil, &events)}, s.Addr()), &events, 1)
	if e := events[0]; e.Origin != client.OriginOrphaned || e.State() != nil {
		t.Errorf("the next member got %+v", e)
	}
}

func wantRedelivered(t *testing.T, c *client.Consumer) {
	t.Helper()
	r, err := c.Next(testContext(t))
	if ok(t, err); string(r.Value) != "a" || !r.Redelivered {
		t.Errorf("got %+v, want the same record again, marked", r)
	}
}

func TestARecordThatAMemberBrokeOffInGoesToTheNext(t *testing.T) {
	t.Parallel()
	s := newDaemon(t, Config{})
	first := soleOwner(t, s, client.ConsumerConfig{}, s.Addr())
	second := successor(t, s, client.ConsumerConfig{})
	first.Close()
	wantRedelivered(t, second)
}

func TestAMemberThatWasAwayLosesItsPartitionsAndJoinsAgain(t *testing.T) {
	t.Parallel()
	s, ctx := newDaemon(t, Config{}), testContext(t)
	proxy := newProxy(t, s.Addr())
	var old, events []client.Event
	first := soleOwner(t, s, client.ConsumerConfig{MemberTimeout: quickTimeout, ManualConfirm: true, OnEvent: handingOver(nil, &old)}, proxy.Addr())
	second := successor(t, s, client.ConsumerConfig{OnEvent: handingOver(nil, &events)})
	sever(proxy)
	wantRedelivered(t, second)
	proxy.SetTarget(s.Addr())
	readUntilEvents(t, first, &old, 2)
	ok(t, second.Leave(ctx))
	readUntilEvents(t, first, &old, 3)
	if old[1].Kind != client.EventLost || events[0].Origin != client.OriginOrphaned || old[0].Epoch >= events[0].Epoch || events[0].Epoch >= old[2].Epoch {
		t.Errorf("the first member heard %+v, and the second %+v", old, events)
	}
}

func TestStatusNamesWhoHoldsAHandoverUp(t *testing.T) {
	t.Parallel()
	s := newDaemon(t, Config{})
	busy := newConsumer(t, client.ConsumerConfig{Group: true, Options: client.Options{Label: "busy"}}, s.Addr())
	newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 2})
	until(t, "it holds both", func() bool { x := statusOf(s, "x").Group; return x != nil && x.Members[0].PartitionCount == 2 })
	successor(t, s, client.ConsumerConfig{Options: client.Options{Label: "new"}})
	until(t, "a handover has begun", func() bool { return statusOf(s, "x").Group.HandoverCount > 0 })
	h := statusOf(s, "x").Group.Handovers[0]
	if h.Seconds = 0; h != (exchange.HandoverStatus{Partition: 1, From: "busy", To: "new", Step: group.StepRevoking, HeldUpBy: "busy"}) {
		t.Errorf("got %+v", h)
	}
	until(t, "reading lets it through", func() bool {
		_, err := busy.TryNextBatch()
		ok(t, err)
		return statusOf(s, "x").Group.Members[1].PartitionCount == 1
	})
}

func TestWatermarksAndBarriersComeForEachPartition(t *testing.T) {
	t.Parallel()
	s, j := newDaemon(t, Config{}), newJob(t)
	p := newKeyedProducer(t, s.Addr(), 0, 1)
	j.group.Go(func() error { return errors.Join(p.Watermark(j.ctx, 7), p.Barrier(j.ctx, 1), p.Close(j.ctx)) })
	seen := map[client.EventKind][]int{}
	c := newConsumer(t, client.ConsumerConfig{Group: true, OnEvent: func(e client.Event) error {
		seen[e.Kind] = append(seen[e.Kind], e.Partition)
		return nil
	}}, s.Addr())
	wantError(t, nextError(j.ctx, c), io.EOF)
	ok(t, j.group.Wait())
	for _, kind := range []client.EventKind{client.EventWatermark, client.EventBarrier} {
		if slices.Sort(seen[kind]); !slices.Equal(seen[kind], seen[client.EventAssigned]) || len(seen[kind]) != testPartitions {
			t.Errorf("events of kind %d came for partitions %v", kind, seen[kind])
		}
	}
}

func TestLeaveStopsWaitingWhenItsContextEnds(t *testing.T) {
	t.Parallel()
	s := newDaemon(t, Config{})
	proxy := newProxy(t, s.Addr())
	m := soleOwner(t, s, client.ConsumerConfig{OnEvent: handingOver([]byte("state"), new([]client.Event))}, proxy.Addr())
	sever(proxy)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	wantError(t, m.Leave(ctx), client.ErrStateNotTaken)
}
