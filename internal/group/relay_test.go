package group

import (
	"slices"
	"testing"

	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestAParcelIsRelayedUnderCreditAndForgottenBeforeTheNextOwnerStarts(t *testing.T) {
	const chunks = RelayBytes/wire.ChunkBytes + 1
	r := newRig(t, 1)
	old, next := r.join(false), r.join(false)
	r.wait(timeout)
	parcel := parcelOf(old.want(t, wire.OrderStart), chunks*wire.ChunkBytes)
	r.enter(old, wire.PhaseLeaving)
	old.want(t, wire.OrderRevoke)
	r.say(old, parcel)
	old.want(t, slices.Repeat([]uint8{wire.OrderFetch}, chunks-1)...)
	sendAll := func() {
		for i := range chunks {
			r.Chunk(&old.Member, chunkOf(parcel, i))
		}
	}
	sendAll()
	check.Equal(t, next.chunks, chunks-1)
	check.Equal(t, r.Handovers()[0].HeldUpBy, &next.Member)
	check.Equal(t, r.Stored(&next.Member, RelayBytes+1) != nil, true)
	check.Equal(t, r.Stored(&next.Member, wire.ChunkBytes), nil)
	old.want(t, wire.OrderFetch)
	sendAll()
	check.Equal(t, next.chunks, chunks)

	old.want(t)
	r.say(next, parcel)
	old.want(t, wire.OrderForget)
	next.want(t)
	check.Equal(t, r.Handovers()[0].Step, StepReleasing)
	r.say(old, wire.Note{Epoch: parcel.Epoch})
	check.Equal(t, next.want(t, wire.OrderResume).Value, parcel.Epoch)
}

// twoRelays has two leavers with parcels of those sizes for one member, in that order.
func twoRelays(t *testing.T, sizes ...uint64) (r *rig, from [2]*peer, parcels [2]wire.Note, to *peer) {
	r = newRig(t, 2)
	from[0], from[1], to = r.join(false), r.join(false), r.join(false)
	r.wait(timeout)
	for i, p := range from {
		parcels[i] = parcelOf(p.want(t, wire.OrderStart), sizes[i])
		r.enter(p, wire.PhaseLeaving)
		p.want(t, wire.OrderRevoke)
	}
	for i, p := range from {
		r.say(p, parcels[i])
	}
	return r, from, parcels, to
}

func TestAShortChunkTakesOnlyItsOwnSizeInCredit(t *testing.T) {
	_, from, parcels, _ := twoRelays(t, wire.ChunkBytes+1, 3*wire.ChunkBytes-1)
	from[0].wantFetches(t, parcels[0], 0, 1)
	from[1].wantFetches(t, parcels[1], 0, 1, 2)
}

func TestAChunkHoldsItsCreditUntilItIsStored(t *testing.T) {
	r, from, parcels, to := twoRelays(t, 2*RelayBytes, 1)
	from[0].wantFetches(t, parcels[0], 0, 1, 2, 3)
	for i := range 4 {
		r.Chunk(&from[0].Member, chunkOf(parcels[0], i))
	}
	check.Equal(t, r.Stored(&to.Member, wire.ChunkBytes), nil)
	from[0].wantFetches(t, parcels[0], 4)
	from[1].want(t)
}

func TestTheCreditOfARelayThatStopsGoesToTheNext(t *testing.T) {
	for name, stop := range map[string]func(*rig, *peer, wire.Note){
		"its sender is cut off": func(r *rig, p *peer, _ wire.Note) { r.cut(p) },
		"its parcel is dropped": func(r *rig, p *peer, parcel wire.Note) { r.say(p, holds(wire.HoldsNothing, parcel)) },
	} {
		t.Run(name, func(t *testing.T) {
			r, from, parcels, _ := twoRelays(t, 2*RelayBytes, 2*RelayBytes)
			from[0].wantFetches(t, parcels[0], 0, 1, 2, 3)
			r.Chunk(&from[0].Member, chunkOf(parcels[0], 0)) // which keeps its credit
			from[1].want(t)
			stop(r, from[0], parcels[0])
			from[0].want(t)
			from[1].wantFetches(t, parcels[1], 0, 1, 2)
		})
	}
}

func TestARelayGoesOnFromWhereItsSenderWasCutOff(t *testing.T) {
	h := handoverAt(t, fetchesSent)
	h.Chunk(&h.old.Member, chunkOf(h.parcel, 0))
	h.cut(h.join(false)) // a bystander's link is of no concern
	h.old.want(t)
	h.cut(h.old)
	h.report(h.old, 0, h.kept, h.parcel)
	h.old.wantFetches(t, h.parcel, 1)
	h.next.want(t)
}

func TestARelayIsAbandonedWhenItsSenderHasSomethingElse(t *testing.T) {
	t.Run("a parcel of another size", func(t *testing.T) {
		h := handoverAt(t, fetchesSent)
		h.say(h.old, parcelOf(h.parcel, 1))
		h.next.want(t, wire.OrderDrop)
		h.old.wantFetches(t, h.parcel, 0)
	})
	t.Run("the partition itself", func(t *testing.T) {
		h := handoverAt(t, fetchesSent)
		h.say(h.old, holds(wire.HoldsRunning, h.parcel))
		h.next.want(t, wire.OrderDrop)
		h.old.want(t, wire.OrderRevoke)
	})
}

func TestARelayStopsWhenACopyTurnsUp(t *testing.T) {
	t.Run("with its receiver", func(t *testing.T) {
		h := handoverAt(t, fetchesSent)
		h.say(h.next, h.parcel)
		h.next.want(t)
		h.old.want(t, wire.OrderForget)
	})
	t.Run("with another member", func(t *testing.T) {
		h := handoverAt(t, fetchesSent)
		h.join(true, h.parcel).want(t)
		h.next.want(t, wire.OrderDrop)
		h.old.want(t, wire.OrderForget)
	})
}

func TestOnlyTheChunkThatIsDueIsPassedOn(t *testing.T) {
	h := handoverAt(t, fetchesSent)
	for name, spoil := range map[string]func(*wire.Chunk){
		"a partition out of range":    func(c *wire.Chunk) { c.Partition = 2 },
		"a partition with no relay":   func(c *wire.Chunk) { c.Partition, c.Epoch = 0, h.kept.Epoch },
		"another epoch":               func(c *wire.Chunk) { c.Epoch-- },
		"a parcel of another size":    func(c *wire.Chunk) { c.Total++ },
		"the chunk after the one due": func(c *wire.Chunk) { *c = chunkOf(h.parcel, 1) },
	} {
		chunk := chunkOf(h.parcel, 0)
		spoil(&chunk)
		if h.Chunk(&h.old.Member, chunk); h.next.chunks > 0 {
			t.Fatalf("%s was passed on", name)
		}
	}
	h.Chunk(&h.next.Member, chunkOf(h.parcel, 0))
	check.Equal(t, h.next.chunks, 0)
	h.Chunk(&h.old.Member, chunkOf(h.parcel, 0))
	check.Equal(t, h.next.chunks, 1)
}
