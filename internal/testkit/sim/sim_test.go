package sim

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
)

var (
	seeds = flag.Uint64("seeds", quickSeeds, "how many seeds to run, from 1")
	only  = flag.Uint64("seed", 0, "run only this seed")
	trace = flag.Bool("log", false, "log faults, and what the daemons log")
)

func simulate(seed uint64) (w *world, excused bool, err error) {
	w = &world{Rand: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(0, 0)}
	if *trace {
		w.log = zerolog.New(os.Stderr).Hook(zerolog.HookFunc(func(e *zerolog.Event, _ zerolog.Level, _ string) { e.Int64("ms", w.now.UnixMilli()) }))
	}
	defer func() {
		if r := recover(); r != nil {
			if err = fmt.Errorf("panic: %v\n%s", r, debug.Stack()); isFailure(r) {
				err = r.(failure).error
			}
		}
		for _, d := range w.daemons {
			_ = d.pool.Close()
		}
	}()
	return w, w.run(), nil
}

func isFailure(r any) bool { _, ok := r.(failure); return ok }

func TestSeeds(t *testing.T) {
	first, last := uint64(1), *seeds
	if *only != 0 {
		first, last = *only, *only
	}
	var next, excused, failed, steps atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed := first + next.Add(1) - 1; seed <= last && failed.Load() < 8; seed = first + next.Add(1) - 1 {
				w, wasExcused, err := simulate(seed)
				steps.Add(uint64(w.steps))
				if err != nil {
					failed.Add(1)
					t.Errorf("-seed %d: %v", seed, err)
				} else if wasExcused {
					excused.Add(1)
				}
			}
		})
	}
	workers.Wait()
	t.Logf("%d seeds, %d steps; %d ended in a documented failure", last-first+1, steps.Load(), excused.Load())
	if *only == 0 && excused.Load() > last/4 {
		t.Errorf("too few runs had to complete for that to be a check")
	}
}

func TestASeedReplays(t *testing.T) {
	for seed := range uint64(quickSeeds / 30) {
		a, _, _ := simulate(seed)
		b, _, _ := simulate(seed)
		if a.steps != b.steps || a.now != b.now || a.Uint64() != b.Uint64() {
			t.Errorf("seed %d ran differently the second time", seed)
		}
	}
}
