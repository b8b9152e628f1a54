package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/memseg"
)

const (
	timeout        = time.Second
	grace          = 12 * time.Second
	longestHandler = 4 * grace
)

// world is one simulation: a clock, daemons, jobs and the faults that may strike them.
type world struct {
	random
	now       time.Time
	log       zerolog.Logger
	daemons   []*daemon
	jobs      []*job      // those that faults can strike
	producers []*producer // of every job so far
	actors    []actor
	started   int64
	jobCount  int
	scratch   []byte

	socketBytes int
	linkBytes   int // a consumer's connection is cut after this many; 0 for never
	features    frame.Features
	frozen      bool // the clock stands still
	skewed      bool // daemons' clocks differ
	faults      []func(*world)
	faulty      bool
	daemonLost  bool
	reached     [hardCases]bool

	steps, quiet int
	progressAt   time.Time // when a consumer last got a record, or its handler will return
}

// actor is a daemon or a client. step reports whether it did anything.
type actor interface{ step(*world) bool }

type failure struct{ error }

func (w *world) failf(format string, args ...any) {
	panic(failure{fmt.Errorf("at %v: %s", w.now.Sub(time.Unix(0, 0)), fmt.Sprintf(format, args...))})
}

func (w *world) check(err error) {
	if err != nil {
		w.failf("%v", err)
	}
}

// soon returns a time that is mostly a few milliseconds away.
func (w *world) soon() time.Time {
	if w.frozen {
		return w.now
	}
	return w.now.Add(w.upTo(1 + w.upTo(60*time.Millisecond)))
}

func (w *world) addDaemons(n int) {
	w.socketBytes = pick(w, 700, 20_000, 200_000, 200_000)
	w.features = pick(w, 0, frame.FeatureChecksum)
	for i := range n {
		d := &daemon{index: i, startAt: w.soon()}
		w.daemons, w.actors = append(w.daemons, d), append(w.actors, d)
	}
}

func (w *world) givePools(bytes int) {
	for _, d := range w.daemons {
		var err error
		d.pool, err = memseg.NewPool(bytes + memseg.SegmentBytes - 1)
		w.check(err)
	}
}

// mixFaults gives each world its own mix, so that rare faults get their turn.
func (w *world) mixFaults(from ...func(*world)) {
	for _, f := range from {
		for range pick(w, 0, 0, 1, 3) {
			w.faults = append(w.faults, f)
		}
	}
}

// round gives every actor a turn. Time passes quickly once nothing has happened for a few.
func (w *world) round() {
	i, j := w.IntN(len(w.actors)), w.IntN(len(w.actors))
	w.actors[i], w.actors[j] = w.actors[j], w.actors[i]
	w.quiet++
	for _, a := range w.actors {
		if a.step(w) {
			w.quiet = 0
			w.steps++
		}
	}
	if !w.frozen {
		w.now = w.now.Add(time.Millisecond << min(7, max(0, w.quiet-1)*3))
	}
}

// play runs the jobs under faults for a while, and then until they have settled or are stuck.
func (w *world) play() {
	every := pick(w, 3, 10, 40)
	w.faulty = len(w.faults) > 0
	for stop := w.now.Add(grace / 3); w.faulty && w.now.Before(stop) && !w.settled(); w.round() {
		if w.quiet == 0 && w.chance(every) {
			pick(w, w.faults...)(w)
		}
		if w.chance(20) {
			joinOpenExchange(w)
		}
	}
	w.faulty = false
	for w.progress(w.now); !w.settled() && w.now.Sub(w.progressAt) < 2*grace+4*timeout; {
		w.round()
	}
	for _, d := range w.daemons {
		if d.hub != nil && *trace {
			status, _ := d.hub.Status(w.now)
			w.log.Info().Int("daemon", d.index).Interface("status", status).Send()
		}
	}
}

func (w *world) progress(at time.Time) {
	if at.After(w.progressAt) {
		w.progressAt = at
	}
}

func (w *world) wait(d time.Duration) {
	for stop := w.now.Add(d); w.now.Before(stop); {
		w.round()
	}
}

func (w *world) settled() bool {
	return !slices.ContainsFunc(w.jobs, (*job).running)
}

// endClients kills the clients that have not exited.
func (w *world) endClients() {
	for _, j := range w.jobs {
		for _, p := range j.producers {
			p.kill(w)
		}
		for _, c := range j.consumers {
			c.kill(w)
		}
		if j.group != nil {
			j.group.end(w)
		}
	}
	w.actors = slices.DeleteFunc(w.actors, func(a actor) bool { _, isDaemon := a.(*daemon); return !isDaemon })
}

// windDown ends the clients, after which each daemon must free everything by itself.
func (w *world) windDown() {
	w.endClients()
	w.frozen = false
	for _, d := range w.daemons {
		for stop := w.now.Add(4 * grace); d.hub != nil && d.pool.Stats().Free() < d.pool.Stats().Total; w.now = w.now.Add(timeout) {
			if d.step(w); w.now.After(stop) {
				w.failf("with every client gone, the pool is still %+v", d.pool.Stats())
			}
		}
		if d.hub != nil {
			d.stop(w)
		}
	}
}
