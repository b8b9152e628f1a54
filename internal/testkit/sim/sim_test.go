package sim

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
)

var (
	seeds = flag.Uint64("seeds", quickSeeds, "how many seeds to run")
	from  = flag.Uint64("from", 1, "the first of them")
	only  = flag.Uint64("seed", 0, "run only this seed")
	kinds = flag.String("scenarios", "", "run only the seeds that play these scenarios, such as reruns,frozen")
	trace = flag.Bool("log", false, "log faults, frames, and what the daemons log")
)

func scenarioOf(seed uint64) int {
	total := 0
	for _, s := range scenarios {
		total += s.weight
	}
	n := int(seed % uint64(total))
	for i := 0; ; i++ {
		if n -= scenarios[i].weight; n < 0 {
			return i
		}
	}
}

func simulate(seed uint64) (w *world, excused bool, err error) {
	w = &world{random: random{seed << 32}, now: time.Unix(0, 0), log: zerolog.Nop()}
	if *trace {
		w.log = zerolog.New(os.Stderr).Hook(zerolog.HookFunc(func(e *zerolog.Event, _ zerolog.Level, _ string) { e.Int64("ms", w.now.UnixMilli()) }))
	}
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
			if f, ok := r.(failure); ok {
				err = f.error
			}
		}
		for _, d := range w.daemons {
			if d.pool != nil {
				_ = d.pool.Close()
			}
		}
	}()
	excused = scenarios[scenarioOf(seed)].play(w)
	w.windDown()
	return w, excused, nil
}

func TestSeeds(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	first, last := *from, *from+*seeds-1
	if *only != 0 {
		first, last = *only, *only
	}
	var next, failed atomic.Uint64
	counts := make([]struct{ seeds, steps, excused atomic.Uint64 }, len(scenarios))
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed := first + next.Add(1) - 1; seed <= last && failed.Load() < 8; seed = first + next.Add(1) - 1 {
				i := scenarioOf(seed)
				if *kinds != "" && !slices.Contains(strings.Split(*kinds, ","), scenarios[i].name) {
					continue
				}
				w, excused, err := simulate(seed)
				counts[i].seeds.Add(1)
				counts[i].steps.Add(uint64(w.steps))
				if err != nil {
					failed.Add(1)
					t.Errorf("-seed %d (%s): %v", seed, scenarios[i].name, err)
				} else if excused {
					counts[i].excused.Add(1)
				}
			}
		})
	}
	workers.Wait()
	for i, s := range scenarios {
		n, excused := counts[i].seeds.Load(), counts[i].excused.Load()
		t.Logf("%s: %d seeds, %d steps; %d ended in a documented failure", s.name, n, counts[i].steps.Load(), excused)
		if n >= 100 && excused > n/4 {
			t.Errorf("%s: too few jobs had to complete for that to be a check", s.name)
		}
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
