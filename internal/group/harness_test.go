package group

import (
	"slices"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

const (
	timeout = 3 * time.Second
	tick    = 100 * time.Millisecond
)

// peer keeps what its member is sent.
type peer struct {
	Member
	orders []wire.Note
	phases []wire.Phase
	chunks int
}

func (p *peer) Send(_ frame.Type, m frame.Message) {
	switch m := m.(type) {
	case wire.Note:
		p.orders = append(p.orders, m)
	case wire.Phase:
		p.phases = append(p.phases, m)
	case wire.Chunk:
		p.chunks++
	}
}

// want takes the orders so far, which must be of those kinds, and returns the last.
func (p *peer) want(t *testing.T, kinds ...uint8) (last wire.Note) {
	t.Helper()
	var got []uint8
	for _, last = range p.orders {
		got = append(got, last.Kind)
	}
	if p.orders = nil; !slices.Equal(got, kinds) {
		t.Fatalf("got orders of kinds %v, want %v", got, kinds)
	}
	return last
}

// wantFetches takes the orders so far, which must be for the chunks of a parcel with those numbers.
func (p *peer) wantFetches(t *testing.T, parcel wire.Note, chunks ...uint64) {
	t.Helper()
	var want []wire.Note
	for _, i := range chunks {
		want = append(want, wire.Note{Partition: parcel.Partition, Epoch: parcel.Epoch, Kind: wire.OrderFetch, Value: i * wire.ChunkBytes})
	}
	if !slices.Equal(p.orders, want) {
		t.Fatalf("got orders %+v, want %+v", p.orders, want)
	}
	p.orders = nil
}

// wantPhases takes the phases so far, which must be those.
func (p *peer) wantPhases(t *testing.T, phases ...wire.Phase) {
	t.Helper()
	if !slices.Equal(p.phases, phases) {
		t.Fatalf("got phases %v, want %v", p.phases, phases)
	}
	p.phases = nil
}

// rig is a coordinator whose daemon starts at the start of time.
type rig struct {
	*Coordinator
	t   *testing.T
	now time.Time
}

// newRig leaves the number of partitions unknown if it is 0.
func newRig(t *testing.T, partitions int) *rig {
	now := time.Unix(0, 0)
	r := &rig{New(now, now, now), t, now}
	if partitions > 0 {
		r.SetPartitions(now, partitions)
	}
	return r
}

func (r *rig) wait(d time.Duration) {
	for stop := r.now.Add(d); r.now.Before(stop); {
		r.jump(tick)
	}
}

// jump moves the clock on with one tick.
func (r *rig) jump(d time.Duration) {
	r.now = r.now.Add(d)
	r.Tick(r.now)
}

func newPeer(resumed bool) *peer {
	p := &peer{}
	p.Member = Member{Peer: p, Timeout: timeout, Resumed: resumed}
	return p
}

func (r *rig) join(resumed bool, holds ...wire.Note) *peer {
	p := newPeer(resumed)
	r.report(p, 0, holds...)
	return p
}

// report is all that a member says on a new connection.
func (r *rig) report(p *peer, phase wire.Phase, holds ...wire.Note) {
	r.startReport(p, holds...)
	r.enter(p, phase)
}

func (r *rig) startReport(p *peer, holds ...wire.Note) {
	r.Join(r.now, &p.Member)
	for _, n := range holds {
		r.say(p, n)
	}
}

func (r *rig) say(p *peer, n wire.Note)        { check.Equal(r.t, r.Holding(r.now, &p.Member, n), nil) }
func (r *rig) enter(p *peer, phase wire.Phase) { r.Phase(r.now, &p.Member, phase) }
func (r *rig) cut(p *peer)                     { r.Disconnect(r.now, &p.Member, r.now) }
func (r *rig) drop(p *peer)                    { r.Remove(r.now, &p.Member) }

// holds is what a member says that it has of the epoch of an order or another note.
func holds(kind uint8, of wire.Note) wire.Note {
	return wire.Note{Partition: of.Partition, Epoch: of.Epoch, Kind: kind}
}

func parcelOf(of wire.Note, bytes uint64) wire.Note {
	n := holds(wire.HoldsParcel, of)
	n.Value = bytes
	return n
}

// chunkOf returns the chunk of a parcel with that number.
func chunkOf(parcel wire.Note, i int) wire.Chunk {
	total, offset := int(parcel.Value), i*wire.ChunkBytes
	return wire.Chunk{Partition: parcel.Partition, Epoch: parcel.Epoch, Total: total, Offset: offset, Bytes: make([]byte, min(wire.ChunkBytes, total-offset))}
}

// step is how far a handover has got.
type step int

const (
	revokeSent step = iota
	fetchesSent
	chunksSent
	forgetSent
	resumeSent
)

// handover is a group in which old keeps partition 0, and gives partition 1 to next.
type handover struct {
	*rig
	old, next *peer
	kept      wire.Note // what old says of partition 0
	parcel    wire.Note // of partition 1, in two chunks
}

// handoverAt takes a handover as far as a step, whose order has no answer yet.
func handoverAt(t *testing.T, last step) *handover {
	t.Helper()
	h := &handover{rig: newRig(t, 2)}
	h.old = h.join(false)
	h.wait(timeout)
	h.kept = holds(wire.HoldsRunning, h.old.orders[0])
	h.parcel = parcelOf(h.old.want(t, wire.OrderStart, wire.OrderStart), wire.ChunkBytes+1)
	h.next = h.join(false)
	h.old.want(t, wire.OrderRevoke)
	if last >= fetchesSent {
		h.say(h.old, h.parcel)
		h.old.wantFetches(t, h.parcel, 0, 1)
	}
	if last >= chunksSent {
		h.Chunk(&h.old.Member, chunkOf(h.parcel, 0))
		h.Chunk(&h.old.Member, chunkOf(h.parcel, 1))
	}
	if last >= forgetSent {
		h.say(h.next, h.parcel)
		h.old.want(t, wire.OrderForget)
	}
	if last >= resumeSent {
		h.say(h.old, holds(wire.HoldsNothing, h.parcel))
		h.resumes(h.next)
	}
	return h
}

// resumes checks that p's only order is to start from the parcel, under a new epoch.
func (h *handover) resumes(p *peer) {
	h.t.Helper()
	if order := p.want(h.t, wire.OrderResume); order.Value != h.parcel.Epoch || order.Epoch <= h.parcel.Epoch {
		h.t.Fatalf("got %+v for the parcel %+v", order, h.parcel)
	}
}
