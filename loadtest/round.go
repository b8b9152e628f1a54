package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/loadtest/internal/datadir"
	"github.com/shuffled-dev/shuffled/loadtest/internal/report"
	"github.com/shuffled-dev/shuffled/loadtest/internal/trap"
)

// round is one life of the stored exchanges, in three stages. Each stage is a load of its own.
type round struct {
	*storedLoad
	left      int     // rounds, with this one
	share     options // with its part of --records or --duration
	exchanges []string
	written   *load // the first stage, which has the producers and the ledgers
}

func (r *round) run(ctx context.Context) error {
	defer func() {
		if r.written != nil {
			r.written.addTotals(r.result)
		}
	}()
	times := r.result.Stored
	// Producers wait for the faults on their links, and readers cannot. So the last round's
	// writing takes all that are left.
	if err := r.stage(ctx, &times.WriteSec, 2*r.left-1, r.write, trap.Writing, trap.Committing); err != nil {
		return err
	}
	if err := r.audit(ctx, r.exchanges, "after writing"); err != nil {
		return err
	}
	for i := 0; r.o.Cold && i < r.o.Daemons; i++ {
		if err := datadir.Evict(r.cluster.dataDir(i)); err != nil {
			return err
		}
	}
	if err := r.stage(ctx, &times.ReadSec, 2*r.left-1, r.read, trap.Reading); err != nil {
		return err
	}
	return r.stage(ctx, &times.DeleteSec, 0, r.delete, trap.Deleting)
}

// A stageFunc makes a stage's clients, and returns what runs them to their end.
type stageFunc func(*load) (run func(context.Context) error, err error)

// stage runs one, with a kill in each of those phases, and adds its time to sec. The faults that
// links are still owed are divided into so many parts, and it takes one.
func (r *round) stage(ctx context.Context, sec *float64, parts int, prepare stageFunc, phases ...trap.Phase) error {
	l := r.newLoad(parts)
	if l.chaos != nil {
		defer r.tally(l.chaos)
	}
	defer l.closeClients()
	if err := r.killer.aim(phases); err != nil {
		return err
	}
	run, err := prepare(l)
	if err != nil {
		return err
	}
	stopKiller := r.killer.start(ctx, l)
	if err := run(ctx); err != nil {
		r.fail(err)
	}
	*sec += time.Since(l.start).Seconds()
	stopKiller()
	return context.Cause(ctx)
}

func (r *round) newLoad(parts int) *load {
	o := r.share
	l := &load{workload: r.workload, options: r.options, fail: r.fail}
	l.meter = meter{o: &o, cluster: r.cluster, start: time.Now()}
	if had := r.result.Injected; had != nil {
		o.Kills, o.ConsumerKills, o.Seed = 0, 0, r.killer.random.Uint64()
		o.Cuts, o.Stalls, o.HalfOpen, o.Flips = part(o.Cuts-had.Cuts, parts), part(o.Stalls-had.Stalls, parts), part(o.HalfOpen-had.HalfOpen, parts), part(o.Flips-had.Flips, parts)
		l.chaos = newChaos(l)
	}
	return l
}

// part returns one of so many parts of n, rounded to the nearest, or 0 if there are none.
func part(n, parts int) int {
	if n <= 0 || parts == 0 {
		return 0
	}
	return (n + parts/2) / parts
}

// tally ends a stage's chaos, and adds its faults to the result.
func (r *round) tally(c *chaos) {
	c.close()
	sum, had := r.result.Injected, c.tally()
	sum.Cuts, sum.Stalls, sum.HalfOpen, sum.Flips = sum.Cuts+had.Cuts, sum.Stalls+had.Stalls, sum.HalfOpen+had.HalfOpen, sum.Flips+had.Flips
	for _, d := range c.noted {
		r.result.Disturbances = append(r.result.Disturbances, report.Disturbance{At: c.load.start.Sub(r.start) + d.At, Kind: d.Kind})
	}
}

func (r *round) write(l *load) (func(context.Context) error, error) {
	l.latencies = newLatencies(l.o, r.workload, &l.start)
	for _, name := range r.exchanges {
		books, err := l.addProducers(name, r.owners)
		if err != nil {
			return nil, err
		}
		l.ledgers = append(l.ledgers, books)
	}
	r.written = l
	l.expected, l.arrived = l.o.Records, func() (n uint64) {
		for _, p := range l.producers {
			n += p.posted.Load()
		}
		return n
	}
	r.follow(l.arrived)
	return l.drive, nil
}

func (r *round) delete(l *load) (func(context.Context) error, error) {
	addrs, err := l.routes("the canceller")
	return func(ctx context.Context) error {
		for _, name := range r.exchanges {
			if err := r.cancel(ctx, client.CancelConfig{Addrs: addrs, Exchange: name, Options: r.options}); err != nil {
				return fmt.Errorf("cancelling %s: %w", name, err)
			}
		}
		return r.audit(ctx, nil, "after deleting")
	}, err
}

// cancel asks until every daemon has answered. One that was killed meanwhile may have finished
// the work at its start, and then knows of no such run.
func (r *round) cancel(ctx context.Context, config client.CancelConfig) error {
	for again := false; ; again = true {
		err := client.Cancel(ctx, config)
		switch {
		case r.o.Chaos && errors.Is(err, client.ErrUnavailable) || errors.Is(err, frame.CodeWait):
		case again && (errors.Is(err, client.ErrInvalid) || errors.Is(err, client.ErrAlreadyFinished)):
			return nil
		default:
			return err
		}
		if err := sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}
