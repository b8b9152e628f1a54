package store

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestAnUnsyncedAttemptSurvivesAKillAndIsWholeOrLostAfterAPowerCut(t *testing.T) {
	const seeds = 100
	lost := 0
	for seed := range uint64(seeds) {
		r := newRig(t)
		r.commit(1, "0synced")
		check.Lines(t, r.write(r.hello(wire.StoreHello{Producer: 2, Unsynced: true}), records(0, "0a"), end(1)), "finished*")
		whole := []string{"block 2/0 *0a*", "outcome 2 1 <nil>"}
		if seed%2 == 0 {
			r.restart()
			check.Lines(t, r.reader().read(0, 3, of(2)), whole...)
		}
		r.disk.CutPower(rand.New(rand.NewPCG(seed, 0)))
		r.restart()
		check.Lines(t, r.reader().read(0, 3, of(1)), "block 1/0 *0synced*", "outcome 1 1 <nil>")
		if got := r.reader().read(0, 3, of(2)); strings.HasSuffix(got[len(got)-1], "<nil>") {
			check.Lines(t, got, whole...)
		} else {
			lost++
		}
	}
	if lost == 0 {
		t.Errorf("none of %d power cuts lost the attempt, so it was synced", seeds)
	}
}
