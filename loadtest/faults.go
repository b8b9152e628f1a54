package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/internal/testkit/faultproxy"
)

const (
	// maxDowntime bounds the time that a killed daemon or consumer stays away.
	maxDowntime = 50 * time.Millisecond
	// trafficWait is how long an armed fault waits for bytes to set it off.
	trafficWait = 10 * time.Millisecond
)

func (c *chaos) killDaemon(context.Context) error {
	daemons := c.load.cluster
	victim := c.random.IntN(len(daemons.daemons))
	c.retarget(victim, func(int, bool) string { return "" }) // its port is about to be anybody's
	config, err := daemons.kill(victim)
	if err != nil {
		return err
	}
	c.count(&c.injected.Kills, "daemon kills")
	if err := c.pause(c.life, maxDowntime); err != nil {
		return err
	}
	if err := daemons.start(victim, config); err != nil {
		return err
	}
	c.retarget(victim, daemons.addr)
	return nil
}

func (c *chaos) retarget(daemon int, addr func(daemon int, producer bool) string) {
	for _, r := range c.routes {
		if r.daemon == daemon {
			r.SetTarget(addr(daemon, r.producer))
		}
	}
}

// destroy severs a consumer's proxies for good before it lets go of the client, so
// no daemon hears another byte from it.
func (c *chaos) destroy(consumer *consumer) {
	victim := consumer.present.Load()
	var severed []route
	c.routes = slices.DeleteFunc(c.routes, func(r route) bool {
		if r.client != consumer.name {
			return false
		}
		r.sever()
		severed = append(severed, r)
		return true
	})
	victim.kill()
	<-victim.stopped
	victim.destroyed.Store(true)
	c.funerals.Go(func() {
		victim.Close()
		closeRoutes(severed)
	})
}

func (c *chaos) killConsumer(ctx context.Context) error {
	l := c.load
	i := c.random.IntN(len(l.consumers))
	consumer := l.consumers[i]
	c.destroy(consumer)
	c.count(&c.injected.ConsumerKills, "consumer kills")
	if err := c.pause(ctx, maxDowntime); err != nil {
		return err
	}
	l.ledgers[i/l.o.Consumers].Accounts[i%l.o.Consumers].Replace()
	if err := consumer.connect(); err != nil {
		return err
	}
	consumer.start(c.life)
	return nil
}

// pickLink waits for an open link, and returns it with its proxy and a direction.
func (c *chaos) pickLink(ctx context.Context) (r route, link *faultproxy.Link, d faultproxy.Direction, err error) {
	err = await(ctx, func() bool {
		r = c.routes[c.random.IntN(len(c.routes))]
		if links := r.Links(); len(links) > 0 {
			link = links[len(links)-1] // any other is one that its client has given up
		}
		return link != nil
	})
	return r, link, faultproxy.Direction(c.random.IntN(2)), err
}

// offset returns a number below 2^maxBits, with small ones as likely as large.
func (c *chaos) offset(maxBits int) int { return c.random.IntN(1 << (1 + c.random.IntN(maxBits))) }

// cut ends a link at some byte of one direction, half the time after swallowing what came
// the other way.
func (c *chaos) cut(ctx context.Context) error {
	_, link, d, err := c.pickLink(ctx)
	if err != nil {
		return err
	}
	if c.random.IntN(2) == 0 {
		link.Swallow(1 - d)
	}
	link.CutAfter(d, c.offset(20))
	select {
	case <-link.Done():
	case <-time.After(trafficWait):
		link.Cut()
	}
	c.count(&c.injected.Cuts, "cuts")
	return nil
}

// stall holds a link up, for about as long as its ends will bear or less.
func (c *chaos) stall(ctx context.Context) error {
	_, link, _, err := c.pickLink(ctx)
	if err != nil {
		return err
	}
	link.Stall()
	time.AfterFunc(time.Duration(c.random.Float64()*1.25*float64(c.load.o.Timeout)), link.Resume)
	c.count(&c.injected.Stalls, "stalls")
	return nil
}

// halfOpen silences a link, one way or both, until its client has made another. What the
// old link held then arrives late.
func (c *chaos) halfOpen(ctx context.Context) error {
	r, link, d, err := c.pickLink(ctx)
	if err != nil {
		return err
	}
	silent := "both ways"
	if c.random.IntN(2) == 0 {
		silent = [...]string{faultproxy.ToTarget: "towards the daemon", faultproxy.ToClient: "towards the client"}[d]
		link.Swallow(d)
	} else {
		link.Stall()
		defer link.Resume()
	}
	c.count(&c.injected.HalfOpen, "half-open links")
	limit := c.load.o.Timeout + c.load.o.Patience
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%s has not replaced its link to daemon %d, silent %s for %v", r.client, r.daemon, silent, limit))
	defer cancel()
	return await(ctx, func() bool {
		links := r.Links()
		return len(links) > 0 && links[len(links)-1] != link || happened(r.gone)
	})
}

// flip inverts a bit somewhere ahead, or on a quiet link one of the very next bytes.
func (c *chaos) flip(ctx context.Context) error {
	for {
		_, link, d, err := c.pickLink(ctx)
		if err != nil {
			return err
		}
		far := link.Flip(d, c.offset(22))
		c.flips = append(c.flips, far)
		select {
		case <-far:
			c.note("bit flips")
			return nil
		case <-time.After(trafficWait):
		}
		near := link.Flip(d, c.random.IntN(64))
		c.flips = append(c.flips, near)
		err = await(ctx, func() bool { return happened(near) || happened(far) || happened(link.Done()) })
		if happened(near) || happened(far) {
			c.note("bit flips")
			return err
		} else if err != nil {
			return err
		}
	}
}
