package storesim

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/testkit/fakedisk"
)

var (
	seeds = flag.Int("seeds", 400, "how many seeds to run")
	first = flag.Int("first", 1, "the first of them")
)

// simulate runs one seed, and returns what went wrong, or "".
func simulate(t *testing.T, seed int, ignored fakedisk.Op, seen map[string]int) (wrong string) {
	pool, err := memseg.NewPool(32 << 20)
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	w := &world{random: rand.New(rand.NewPCG(uint64(seed), 0)), now: time.Unix(17e8, 0), pool: pool, seen: seen}
	if *seeds == 1 {
		w.log = t.Logf
	}
	defer func() {
		switch p := recover().(type) {
		case nil:
		case failure:
			wrong = string(p)
		default:
			wrong = fmt.Sprintf("%v\n%s", p, debug.Stack())
		}
	}()
	w.build(ignored)
	w.run()
	return ""
}

func TestSeeds(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(2000)) // the heap is tiny, and each start allocates
	seen := map[string]int{}
	for seed := *first; seed < *first+*seeds; seed++ {
		if wrong := simulate(t, seed, "", seen); wrong != "" {
			t.Fatalf("seed %d: %s", seed, wrong)
		}
	}
	t.Logf("%d seeds: %v", *seeds, seen)
	for _, event := range []string{
		"attempt succeeded", "read to the end", "read found damage", "read found two winners", "run cancelled", "daemon killed", "link cut",
		"bit flipped", "file truncated", "file removed", "attempt failed: disk full", "attempt failed: conflict", "attempt failed: damaged data",
		"power cut after an unsynced attempt",
	} {
		if seen[event] == 0 && *seeds >= 400 {
			t.Errorf("no seed had %q", event)
		}
	}
}

func TestASkippedSyncIsCaught(t *testing.T) {
	for _, op := range []fakedisk.Op{fakedisk.OpSync, fakedisk.OpSyncDir} {
		caught := false
		for seed := 1; seed <= 50 && !caught; seed++ {
			caught = strings.Contains(simulate(t, seed, op, map[string]int{}), "is lost")
		}
		if !caught {
			t.Errorf("no attempt was lost without %s", op)
		}
	}
}
