package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/loadtest/internal/ledger"
)

// defaultPartitions takes the place of the default for --consumers under --members.
const defaultPartitions = 64

var errKilled = errors.New("the member has been killed")

// group is the members of one exchange.
type group struct {
	load     *load
	exchange string
	ledger   *ledger.Group
	name     string // of its members, before their number
	joined   int

	mu      sync.Mutex
	members []*member // that have not been killed or told to leave
}

// member is a consumer with one incarnation, which reads whatever partitions it is given.
type member struct {
	consumer
	books    *ledger.Member // its account
	assigned atomic.Bool    // it has had a partition, so the coordinator knows of it
}

func (l *load) addGroup(exchange string, books *ledger.Ledger) error {
	g := &group{load: l, exchange: exchange, ledger: ledger.NewGroup(books, l.o.calm()), name: "member"}
	if l.o.Exchanges > 1 {
		g.name = fmt.Sprintf("exchange %d's member", len(l.groups))
	}
	l.groups = append(l.groups, g)
	for i := range l.o.Members {
		m, err := g.join()
		if err != nil {
			return err
		}
		if m.slow = i < l.o.SlowConsumers; i == 0 && len(l.groups) == 1 {
			m.freeze = l.o.Freeze
		}
	}
	return nil
}

// calm reports whether no fault can keep a living member from its coordinator.
func (o *options) calm() bool {
	return !o.Chaos || o.Kills+o.Cuts+o.Stalls+o.HalfOpen+o.Flips+o.MemberFreezes == 0
}

// join connects a new member, which has yet to be started.
func (g *group) join() (*member, error) {
	m := &member{books: g.ledger.Join()}
	m.load, m.name, m.exchange, m.account, m.configure = g.load, fmt.Sprint(g.name, " ", g.joined), g.exchange, m.books, m.enrol
	if err := m.connect(); err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members, g.joined = append(g.members, m), g.joined+1
	return m, nil
}

func (g *group) remove(m *member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members = slices.DeleteFunc(g.members, func(o *member) bool { return o == m })
}

// enrol makes a consumer's configuration a member's. The first daemon coordinates.
func (m *member) enrol(c *client.ConsumerConfig) {
	c.Group, c.Coordinator, c.MemberTimeout, c.Label, c.OnEvent = true, c.Addrs[0], m.load.o.MemberTimeout, m.name, m.onEvent
}

func (m *member) onEvent(e client.Event) error {
	if m.present.Load().destroyed.Load() {
		return errKilled
	}
	state := m.books.Event(e, e.State())
	switch e.Kind {
	case client.EventAssigned:
		m.assigned.Store(true)
	case client.EventRevoked:
		return e.HandOver(state)
	}
	return nil
}

// readers returns the fixed consumers and the present members. Any goroutine may call it.
func (l *load) readers() []*consumer {
	all := slices.Clip(l.consumers)
	for _, g := range l.groups {
		g.mu.Lock()
		for _, m := range g.members {
			all = append(all, &m.consumer)
		}
		g.mu.Unlock()
	}
	return all
}

// balanced reports whether every partition has an owner, and shares differ by at most one.
func (g *group) balanced() bool {
	var shares []int
	total := 0
	for _, m := range g.members {
		n := m.books.Holds()
		shares, total = append(shares, n), total+n
	}
	return total == g.load.o.Consumers && slices.Max(shares)-slices.Min(shares) <= 1
}

// awaitShares returns when the first members have their partitions, so that sharing out is not
// measured. They have not been started, and hear of partitions only when they read.
func (l *load) awaitShares(ctx context.Context) error {
	deadline := time.Now().Add(l.o.Patience + l.o.MemberTimeout)
	for _, g := range l.groups {
		for !g.balanced() {
			for _, m := range g.members {
				batch, err := m.present.Load().TryNextBatch()
				if m.books.Check(batch); err != nil {
					return named(m.name, err)
				}
			}
			if time.Now().After(deadline) {
				return fmt.Errorf("the members do not have even shares after %v (see --patience)", l.o.Patience)
			}
			if err := sleep(ctx, pollInterval); err != nil {
				return err
			}
		}
	}
	return nil
}
