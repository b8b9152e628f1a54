package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/shuffled-dev/shuffled/loadtest/internal/datadir"
	"github.com/shuffled-dev/shuffled/loadtest/internal/report"
	"github.com/shuffled-dev/shuffled/loadtest/internal/trap"
)

// maxMisses is how many rounds in a row may go by without reaching the step of a kill.
const maxMisses = 50

// killer kills the daemons of a stored load. It divides the kills evenly among the phases, and
// within each among the steps. A kill counts only if the daemon had stopped at its step.
//
// Between start and stop, other goroutines must leave it and the cluster's daemons alone.
type killer struct {
	*meter
	random *rand.Rand
	owed   map[trap.Phase][]trap.Step
	misses map[trap.Phase]int // since the last kill
	passes map[trap.Step]int  // by daemon 0, in the first round

	victim int
	phases []trap.Phase // in which this stage has yet to kill

	kills map[trap.Phase]map[string]int
	noted []report.Disturbance
}

func newKiller(m *meter) *killer {
	k := &killer{
		meter: m, random: rand.New(rand.NewPCG(m.o.Seed, 2)), owed: map[trap.Phase][]trap.Step{},
		misses: map[trap.Phase]int{}, passes: map[trap.Step]int{}, kills: map[trap.Phase]map[string]int{},
	}
	for i := 0; m.o.Chaos && m.o.Kills > 0 && i < max(m.o.Kills, len(trap.Phases)); i++ {
		p := trap.Phases[i%len(trap.Phases)]
		k.owed[p] = append(k.owed[p], 0)
	}
	for _, p := range trap.Phases {
		steps := p.Steps()
		order := k.random.Perm(len(steps))
		for i := range k.owed[p] {
			k.owed[p][i] = steps[order[i%len(order)]]
		}
	}
	return k
}

// roundsNeeded is how many the kills that are left will take, at least.
func (k *killer) roundsNeeded() (n int) {
	for _, steps := range k.owed {
		n = max(n, len(steps))
	}
	return n
}

// aim picks a daemon to be killed once in each of those phases, if any is owed there.
func (k *killer) aim(phases []trap.Phase) error {
	k.phases, k.victim = nil, 0
	for _, p := range phases {
		if len(k.owed[p]) > 0 {
			k.phases = append(k.phases, p)
		}
	}
	if len(k.phases) == 0 {
		return nil
	}
	if !k.rehearsing() {
		k.victim = k.random.IntN(min(k.o.Daemons, k.o.allProducers()))
	}
	return k.arm()
}

// rehearsing reports whether the stage runs for the first time, and is only to be watched.
func (k *killer) rehearsing() bool {
	_, known := k.passes[k.owed[k.phases[0]][0]]
	return !known
}

// arm gives the victim its orders. After each miss, it aims at an earlier passing of the step.
func (k *killer) arm() error {
	orders := trap.Orders{}
	for _, p := range k.phases {
		if step := k.owed[p][0]; !k.rehearsing() {
			orders[step] = k.random.IntN(max(1, k.passes[step]>>k.misses[p]))
		}
	}
	_, err := k.cluster.daemons[k.victim].CheckTrap(orders)
	return err
}

// start watches the victim in the background, until stop is called at the end of l.
func (k *killer) start(ctx context.Context, l *load) (stop func()) {
	if len(k.phases) == 0 {
		return func() {}
	}
	over := make(chan struct{})
	var running sync.WaitGroup
	goOrFail(&running, l.fail, func() error { return named("chaos", k.watch(ctx, l.chaos, over)) })
	return func() {
		close(over)
		running.Wait()
	}
}

func (k *killer) watch(ctx context.Context, c *chaos, over <-chan struct{}) error {
	for len(k.phases) > 0 && sleep(ctx, pollInterval) == nil {
		var next trap.Orders
		if happened(over) {
			next = trap.Orders{}
		}
		state, err := k.cluster.daemons[k.victim].CheckTrap(next)
		switch {
		case err != nil:
			return err
		case state.Stopped != nil:
			if err := k.kill(c, *state.Stopped); err != nil {
				return err
			}
		case next != nil:
			return k.missed(state)
		}
	}
	return nil
}

// missed is for a stage that has ended with kills still to make.
func (k *killer) missed(state trap.State) error {
	rehearsal := k.rehearsing()
	for _, p := range k.phases {
		if rehearsal {
			for _, step := range p.Steps() {
				k.passes[step] = state.Passed[step]
			}
		} else if k.misses[p]++; k.misses[p] == maxMisses {
			return fmt.Errorf("in %d rounds, no daemon could be killed while %s, %v: send more records", maxMisses, p, k.owed[p][0])
		}
	}
	return nil
}

// kill ends the victim, which has stopped at that step, and starts another on its directory.
func (k *killer) kill(c *chaos, step trap.Step) error {
	c.retarget(k.victim, func(int, bool) string { return "" })
	config, err := k.cluster.kill(k.victim)
	if err != nil {
		return err
	}
	p := step.Phase()
	if found, err := datadir.Has(config.DataDir, step.Leaves()); err != nil {
		return err
	} else if !found {
		return fmt.Errorf("daemon %d was killed while %s, %v, and has left no %s file", k.victim, p, step, step.Leaves())
	}
	k.count(step)
	time.Sleep(time.Duration(k.random.Int64N(int64(maxDowntime))))
	if err := k.cluster.start(k.victim, config); err != nil {
		return err
	}
	defer c.retarget(k.victim, k.cluster.addr)
	return k.arm()
}

func (k *killer) count(step trap.Step) {
	p := step.Phase()
	if k.kills[p] == nil {
		k.kills[p] = map[string]int{}
	}
	k.kills[p][step.String()]++
	k.owed[p], k.misses[p] = k.owed[p][1:], 0
	k.phases = slices.DeleteFunc(k.phases, func(o trap.Phase) bool { return o == p })
	k.noted = append(k.noted, report.Disturbance{At: time.Since(k.meter.start), Kind: "daemon kills"})
}

// enter adds the kills to r.
func (k *killer) enter(r *report.Result) {
	r.Stored.Kills, r.Disturbances = k.kills, append(r.Disturbances, k.noted...)
	if r.Injected != nil {
		r.Injected.Kills = len(k.noted)
	}
}
