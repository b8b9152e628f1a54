package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/shuffled-dev/shuffled/internal/testkit/process"
)

// lane is a set of daemons that run one job after another.
type lane struct {
	options
	number  int
	stalls  *stalls
	daemons []*daemon
}

type daemon struct {
	*process.Daemon
	busy sync.Mutex // held by a fault that stops or replaces the process
}

func (l *lane) run(ctx context.Context, jobs int, t *tally) error {
	defer l.closeDaemons()
	r := rand.New(rand.NewPCG(l.Seed, uint64(l.number)))
	var previous *job
	for number := range jobs {
		if err := l.startDaemons(ctx); err != nil {
			return err
		}
		j := newJob(l, fmt.Sprintf("lane%d-job%d", l.number, number), newPlan(r, len(l.daemons), l.Timeout))
		if previous != nil {
			process.Sleep(ctx, j.gap)
		}
		if err := j.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", j.name, err)
		}
		evidence := j.evidence()
		evidence.afterAbandoned = previous != nil && previous.ending == abandoned
		j.verdict = evidence.judge()
		t.add(j, previous)
		switch previous = j; {
		case j.verdict.broken(): // one fault should not count again in the next job
			l.closeDaemons()
			previous = nil
		case j.verdict.unsettled() && !l.RunIDs:
			process.Sleep(ctx, l.Grace+2*l.Timeout)
		}
	}
	return nil
}

// startDaemons starts those that the lane lacks.
func (l *lane) startDaemons(ctx context.Context) error {
	for len(l.daemons) < l.Daemons[l.number%len(l.Daemons)] {
		d, err := process.StartDaemon(ctx, l.Binary, "--memory", "64MiB", "--loops", "1")
		if err != nil {
			return err
		}
		l.daemons = append(l.daemons, &daemon{Daemon: d})
	}
	return nil
}

func (l *lane) closeDaemons() {
	for _, d := range l.daemons {
		d.Close()
	}
	l.daemons = nil
}
