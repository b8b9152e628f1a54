package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/shuffled-dev/shuffled/client"
)

// churn is the faults that change who is in a group. It runs on chaos's goroutine.
type churn struct {
	*chaos
	leaving sync.WaitGroup
}

func (c *churn) pickGroup() *group { return c.load.groups[c.random.IntN(len(c.load.groups))] }

// joinOrLeave keeps a group at from one member to twice --members, until as many have left as have
// joined. Most changes are waited for. The others are still going on when the next fault comes.
func (c *churn) joinOrLeave(ctx context.Context) error {
	o, g, wait := c.load.o, c.pickGroup(), c.random.IntN(4) > 0
	joinsLeft, leavesLeft := c.injected.Joins < o.Joins, c.injected.Leaves < o.Joins
	if n := len(g.members); joinsLeft && (!leavesLeft || n == 1 || n < 2*o.Members && c.random.IntN(2) == 0) {
		c.count(&c.injected.Joins, "joins")
		return c.join(ctx, g, wait)
	}
	for len(g.members) == 1 {
		g = c.pickGroup()
	}
	c.count(&c.injected.Leaves, "leaves")
	return c.leave(ctx, g, wait)
}

func (c *churn) join(ctx context.Context, g *group, wait bool) error {
	m, err := g.join()
	if err != nil {
		return err
	}
	m.start(c.life)
	return await(ctx, func() bool { return !wait || m.assigned.Load() || len(g.members) > c.load.o.Consumers })
}

// leave closes a member, once another is known to be there to take its state.
func (c *churn) leave(ctx context.Context, g *group, wait bool) error {
	var m *member
	if err := await(ctx, func() bool {
		m = g.members[c.random.IntN(len(g.members))]
		return slices.ContainsFunc(g.members, func(o *member) bool { return o != m && o.assigned.Load() })
	}); err != nil {
		return err
	}
	g.remove(m)
	in, left := m.present.Load(), make(chan struct{})
	c.routes = slices.DeleteFunc(c.routes, func(r route) bool { return happened(r.gone) })
	var own []route
	for i, r := range c.routes {
		if r.client == m.name {
			c.routes[i].gone, own = left, append(own, r)
		}
	}
	in.kill()
	c.leaving.Add(1)
	c.funerals.Go(func() {
		defer c.leaving.Done()
		<-in.stopped
		// Whether state may go untaken is for the ledger to judge.
		if err := in.Leave(c.life); err != nil && !errors.Is(err, client.ErrStateNotTaken) {
			c.load.fail(named(m.name, err))
		}
		close(left)
		closeRoutes(own)
	})
	return await(ctx, func() bool { return !wait || happened(left) })
}

// kill replaces a member with no goodbye, so that its partitions wait for its timeout.
func (c *churn) kill(ctx context.Context) error {
	g := c.pickGroup()
	m := g.members[c.random.IntN(len(g.members))]
	g.remove(m)
	c.destroy(&m.consumer)
	m.books.Excuse()
	c.count(&c.injected.MemberKills, "member kills")
	return c.join(ctx, g, false)
}

// freeze stops a member's reading and its links for longer than its timeout. It then goes on with
// the records that it holds, beside the next owners.
func (c *churn) freeze(ctx context.Context) error {
	g := c.pickGroup()
	m := g.members[c.random.IntN(len(g.members))]
	length := c.load.o.MemberTimeout*5/4 + 100*time.Millisecond
	m.frozenUntil.Store(int64(time.Since(c.load.start) + length))
	for _, r := range c.routes {
		if r.client == m.name {
			r.sever()
			defer r.SetTarget(c.load.cluster.addr(r.daemon, false))
		}
	}
	m.books.Excuse()
	c.count(&c.injected.MemberFreezes, "member freezes")
	return sleep(ctx, length)
}

// settle keeps the input from ending before the last member has joined, which would be refused.
func (c *churn) settle(ctx context.Context) error {
	c.leaving.Wait()
	return await(ctx, func() bool {
		return !slices.ContainsFunc(c.load.groups, func(g *group) bool { return !g.balanced() }) && c.load.absent() == ""
	})
}
