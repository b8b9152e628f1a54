package group

import (
	"slices"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestAHandoverNamesItsStepAndWhoHoldsItUp(t *testing.T) {
	for name, c := range map[string]struct {
		step
		then func(*handover)
		want string // from, to, step and who holds it up
	}{
		"the application is busy":  {revokeSent, func(*handover) {}, "[old next revoking old]"},
		"no chunk has come":        {fetchesSent, func(h *handover) { h.cut(h.join(false)) }, "[old next relaying old]"},
		"a chunk is not taken in":  {fetchesSent, func(h *handover) { h.Chunk(&h.old.Member, chunkOf(h.parcel, 0)) }, "[old next relaying next]"},
		"the copy is not answered": {chunksSent, func(*handover) {}, "[old next relaying next]"},
		"forget is not answered":   {forgetSent, func(*handover) {}, "[old next releasing old]"},
		"the sender is away":       {fetchesSent, func(h *handover) { h.cut(h.old) }, "[old next away old]"},
		"the only taker is away": {fetchesSent, func(h *handover) {
			h.enter(h.old, wire.PhaseLeaving)
			h.cut(h.next)
		}, "[old nobody away next]"},
	} {
		t.Run(name, func(t *testing.T) {
			h := handoverAt(t, c.step)
			since, names := h.now, map[*Member]string{&h.old.Member: "old", &h.next.Member: "next", nil: "nobody"}
			h.wait(time.Second)
			c.then(h)
			all := h.Handovers()
			got := all[len(all)-1]
			check.Prints(t, []string{names[got.From], names[got.To], got.Step, names[got.HeldUpBy]}, c.want)
			check.Equal(t, got.Partition, 1)
			check.Equal(t, got.Since, since)
		})
	}
}

func TestAHandoverThatIsOverIsNotListed(t *testing.T) {
	t.Run("it is complete", func(t *testing.T) {
		h := handoverAt(t, resumeSent)
		check.Equal(t, len(h.Handovers()), 0)
		check.Equal(t, slices.Equal(h.Holders(), []*Member{&h.old.Member, &h.next.Member}), true)
	})
	t.Run("it is called off", func(t *testing.T) {
		h := handoverAt(t, revokeSent)
		h.cut(h.old)
		h.drop(h.next)
		h.report(h.old, 0, h.kept, holds(wire.HoldsRunning, h.parcel))
		check.Equal(t, len(h.Handovers()), 0)
	})
}

func TestOnlyARestartedCoordinatorIsRecovering(t *testing.T) {
	r := newRig(t, 1)
	r.join(false)
	check.Equal(t, r.Recovering(), false)
	owner := r.join(true, wire.Note{Epoch: 1, Kind: wire.HoldsParcel, Value: 1})
	check.Equal(t, r.Recovering(), true)
	check.Equal(t, r.Handovers()[0], Handover{From: &owner.Member, Step: StepRecovering, Since: r.now})
	r.wait(timeout)
	check.Equal(t, r.Recovering(), false)
}
