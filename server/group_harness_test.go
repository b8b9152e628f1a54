package server

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/selector"
)

// quickTimeout is a member timeout that keeps short the tests which wait for it.
const quickTimeout = time.Second

const (
	testPartitions = 16
	testKeys       = 101
)

// counts is how many records of each producer and key a partition has had.
type counts map[string]uint64

// apply fails unless r is the next one for its key.
func (c counts) apply(r client.Record) error {
	key := fmt.Sprint(r.Producer, "/", binary.BigEndian.Uint64(r.Key))
	if n := binary.BigEndian.Uint64(r.Value); n != c[key] {
		return fmt.Errorf("record %d of %s came to partition %d, whose state has %d", n, key, r.Partition, c[key])
	}
	c[key]++
	return nil
}

func (c counts) total() (n uint64) {
	for _, one := range c {
		n += one
	}
	return n
}

// sendCounted sends each key its records in order, until more returns false. It returns their number.
func sendCounted(ctx context.Context, p *client.Producer, more func(sent uint64) bool) (sent uint64, err error) {
	for ; err == nil && more(sent); sent++ {
		err = p.Send(ctx, binary.BigEndian.AppendUint64(nil, sent%testKeys), binary.BigEndian.AppendUint64(nil, sent/testKeys))
	}
	return sent, errors.Join(err, p.Close(ctx))
}

func upTo(n uint64) func(uint64) bool { return func(sent uint64) bool { return sent < n } }

func newKeyedProducer(t testing.TB, addr string, index, producers int) *client.Producer {
	return newProducer(t, client.ProducerConfig{Addr: addr, Index: index, Producers: producers, Consumers: testPartitions, KeyType: selector.Int64})
}

// counter is a member whose counts live only in its memory, and in what it hands over.
type counter struct {
	*client.Consumer
	state   map[int]counts
	records atomic.Int64
	owned   atomic.Int64
	stop    context.CancelFunc
	done    chan error
}

// counters is a group of them. It checks that no partition has two owners.
type counters struct {
	t      testing.TB
	ctx    context.Context
	config client.ConsumerConfig
	owners sync.Map
	moves  atomic.Int64
}

func newCounters(t testing.TB, c client.ConsumerConfig, addrs ...string) *counters {
	c.Group, c.Addrs = true, addrs
	return &counters{t: t, ctx: testContext(t), config: c}
}

func (g *counters) join() *counter {
	m, config := &counter{state: map[int]counts{}, done: make(chan error, 1)}, g.config
	config.OnEvent = func(e client.Event) error { return g.handle(m, e) }
	m.Consumer = newConsumer(g.t, config, config.Addrs...)
	reading, stop := context.WithCancel(g.ctx)
	m.stop = stop
	finished := make(chan struct{})
	g.t.Cleanup(func() { stop(); <-finished })
	go func() {
		defer close(finished)
		err := m.read(reading)
		if errors.Is(err, context.Canceled) {
			err = m.Leave(g.ctx)
		}
		m.done <- err
	}()
	return m
}

func (g *counters) handle(m *counter, e client.Event) error {
	switch e.Kind {
	case client.EventAssigned:
		state := counts{}
		if _, taken := g.owners.LoadOrStore(e.Partition, m); taken {
			return fmt.Errorf("partition %d has two owners", e.Partition)
		}
		m.state[e.Partition] = state
		if m.owned.Add(1); e.Origin == client.OriginHandover {
			g.moves.Add(1)
			return json.Unmarshal(e.State(), &state)
		}
	case client.EventRevoked:
		state, _ := json.Marshal(m.state[e.Partition]) // a map of numbers always can be
		delete(m.state, e.Partition)
		g.owners.Delete(e.Partition)
		m.owned.Add(-1)
		return e.HandOver(state)
	case client.EventLost:
		return fmt.Errorf("partition %d was lost", e.Partition)
	}
	return nil
}

func (m *counter) read(ctx context.Context) error {
	for {
		r, err := m.Next(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = m.state[r.Partition].apply(r)
		}
		if m.records.Add(1); err != nil {
			return err
		}
	}
}

func (m *counter) leave() error {
	m.stop()
	return <-m.done
}

// await waits until holds, and fails if m stops first.
func (m *counter) await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	until(t, what, func() bool { return holds() || len(m.done) > 0 })
	if len(m.done) > 0 {
		t.Fatalf("before %s, a member stopped: %v", what, <-m.done)
	}
}

// wantTotal waits for the members to reach the end of their input.
func wantTotal(t testing.TB, want uint64, members ...*counter) {
	t.Helper()
	got := uint64(0)
	for _, m := range members {
		ok(t, <-m.done)
		for _, state := range m.state {
			got += state.total()
		}
	}
	if got != want {
		t.Fatalf("the members have counted %d records of %d", got, want)
	}
}

// load keeps producers sending, one through each address, until the function that it returns has
// closed them and added up their records.
func load(j *job, addrs ...string) (stop func() uint64) {
	var stopped atomic.Bool
	var total atomic.Uint64
	for i, addr := range addrs {
		p := newKeyedProducer(j.t, addr, i, len(addrs))
		j.group.Go(func() error {
			sent, err := sendCounted(j.ctx, p, func(uint64) bool { return !stopped.Load() })
			total.Add(sent)
			return err
		})
	}
	return func() uint64 {
		stopped.Store(true)
		ok(j.t, j.group.Wait())
		return total.Load()
	}
}

// nextError reads until something other than a record comes.
func nextError(ctx context.Context, c *client.Consumer) error {
	for {
		if _, err := c.NextBatch(ctx); err != nil {
			return err
		}
	}
}
