package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled-dev/shuffled/internal/testkit/faultproxy"
	"github.com/shuffled-dev/shuffled/loadtest/internal/report"
)

const (
	pollInterval = time.Millisecond
	// closingFaults is how many more faults are aimed at the closing handshake.
	closingFaults = 3
)

// A fault returns once it has happened.
type fault func(context.Context) error

// chaos spreads faults over a run. Producers keep only a step ahead of the plan, and none
// closes before it is complete, so every count is reached while records are in flight.
//
// Between start and stop, other goroutines may use only limit and closing.
type chaos struct {
	load   *load
	life   context.Context // the load's, which outlasts the faults
	random *rand.Rand
	plan   []fault
	routes []route

	completed atomic.Int64 // of the plan
	closing   atomic.Bool  // a producer has got to its end

	injected report.Injected
	noted    []report.Disturbance
	flips    []<-chan struct{} // all that were armed
	funerals sync.WaitGroup
}

// route is one client's own proxy to one daemon.
type route struct {
	*faultproxy.Proxy
	client   string
	daemon   int
	producer bool
	gone     <-chan struct{} // if the client is a member that has been told to leave: closed when it has
}

// sever cuts the client off, until the route is given a target again.
func (r route) sever() {
	r.SetTarget("")
	r.CutAll()
}

func closeRoutes(routes []route) {
	for _, r := range routes {
		r.Close()
	}
}

func newChaos(l *load) *chaos {
	o := l.o
	c := &chaos{load: l, random: rand.New(rand.NewPCG(o.Seed, 1))}
	add := func(f fault, n int) { c.plan = append(c.plan, slices.Repeat([]fault{f}, n)...) }
	add(c.killDaemon, o.Kills)
	add(c.cut, o.Cuts)
	add(c.stall, o.Stalls)
	add(c.halfOpen, o.HalfOpen)
	add(c.flip, o.Flips)
	add(c.killConsumer, o.ConsumerKills)
	members := &churn{chaos: c}
	add(members.joinOrLeave, 2*o.Joins)
	add(members.kill, o.MemberKills)
	add(members.freeze, o.MemberFreezes)
	c.random.Shuffle(len(c.plan), func(i, j int) { c.plan[i], c.plan[j] = c.plan[j], c.plan[i] })
	add(members.settle, min(o.Members, 1))
	return c
}

// route returns the address of a new proxy to a daemon.
func (c *chaos) route(client string, daemon int, producer bool) (string, error) {
	p, err := faultproxy.Start(c.load.cluster.addr(daemon, producer))
	if err != nil {
		return "", err
	}
	c.routes = append(c.routes, route{Proxy: p, client: client, daemon: daemon, producer: producer})
	return p.Addr(), nil
}

// mark returns the part of the load that comes before the plan's fault i.
func (c *chaos) mark(i int) float64 { return float64(i+1) / float64(len(c.plan)+2) }

// limit returns how far a producer with that goal may go for now, and whether the plan
// still holds it. While it does, a run for a duration goes on past it.
func (c *chaos) limit(goal uint64) (limit uint64, held bool) {
	completed := int(c.completed.Load())
	switch {
	case completed == len(c.plan):
		return goal, false
	case c.load.o.Records == 0:
		return math.MaxUint64, true
	}
	return uint64(math.Ceil(float64(goal) * c.mark(completed+1))), true
}

// start injects faults in the background. The function that it returns stops that, but
// lets a killed daemon restart first.
func (c *chaos) start(ctx context.Context) (stop func()) {
	c.life = ctx
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		if err := c.run(ctx); err != nil && !errors.Is(err, context.Canceled) {
			c.load.fail(fmt.Errorf("chaos: %w", err))
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func (c *chaos) run(ctx context.Context) error {
	l := c.load
	for i, inject := range c.plan {
		// Most faults wait for a recovery from the last one. The others land in it.
		if before := l.arrived(); i == 0 || c.random.IntN(4) > 0 {
			due := func() bool { return l.done() >= c.mark(i) && (l.o.Records > 0 || l.arrived() > before) }
			if err := await(ctx, due); err != nil {
				return err
			}
		}
		if err := inject(ctx); err != nil {
			return err
		}
		c.completed.Add(1)
	}
	return c.disturbClosing(ctx)
}

// disturbClosing kills no consumer: one that dies along with every daemon takes with it
// the knowledge that a producer has finished.
func (c *chaos) disturbClosing(ctx context.Context) error {
	o := c.load.o
	if err := await(ctx, c.closing.Load); err != nil || o.Kills+o.Cuts == 0 {
		return err
	}
	for range closingFaults {
		inject := c.cut
		if o.Cuts == 0 || o.Kills > 0 && c.random.IntN(2) == 0 {
			inject = c.killDaemon
		}
		if err := c.pause(ctx, 10*time.Millisecond); err != nil {
			return err
		}
		if err := inject(ctx); err != nil {
			return err
		}
	}
	return nil
}

// pause waits for a random time below most.
func (c *chaos) pause(ctx context.Context, most time.Duration) error {
	return sleep(ctx, time.Duration(c.random.Int64N(int64(most))))
}

func await(ctx context.Context, condition func() bool) error {
	for !condition() {
		if err := sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
	return nil
}

// note keeps the time of a fault, for the report's plot.
func (c *chaos) note(kind string) {
	c.noted = append(c.noted, report.Disturbance{At: time.Since(c.load.start), Kind: kind})
}

func (c *chaos) count(n *int, kind string) {
	*n++
	c.note(kind)
}

// tally returns the faults that have happened. It comes after stop.
func (c *chaos) tally() *report.Injected {
	injected := c.injected
	for _, flipped := range c.flips {
		if happened(flipped) {
			injected.Flips++
		}
	}
	return &injected
}

func happened(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}

func (c *chaos) close() {
	closeRoutes(c.routes)
	c.funerals.Wait()
}
