package group

import (
	"slices"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

const timeout = 3 * time.Second

// peer keeps what its member is sent.
type peer struct {
	Member
	orders []wire.Note
	chunks int
}

func (p *peer) Send(_ frame.Type, m frame.Message) {
	switch m := m.(type) {
	case wire.Note:
		p.orders = append(p.orders, m)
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

// rig is a coordinator of one partition, whose daemon starts at the start of time.
type rig struct {
	*Coordinator
	t   *testing.T
	now time.Time
}

func newRig(t *testing.T) *rig {
	now := time.Unix(0, 0)
	r := &rig{New(now, now, now), t, now}
	r.SetPartitions(now, 1)
	return r
}

func (r *rig) wait(d time.Duration) {
	for stop := r.now.Add(d); r.now.Before(stop); {
		r.now = r.now.Add(100 * time.Millisecond)
		r.Tick(r.now)
	}
}

func (r *rig) join(resumed bool, holds ...wire.Note) *peer {
	p := &peer{}
	p.Member = Member{Peer: p, Timeout: timeout, Resumed: resumed}
	r.Join(r.now, &p.Member)
	for _, n := range holds {
		r.say(p, n)
	}
	r.Phase(r.now, &p.Member, 0)
	return p
}

func (r *rig) say(p *peer, n wire.Note) { check.Equal(r.t, r.Holding(r.now, &p.Member, n), nil) }

func TestANewDaemonWaitsOnlyForMembersToConnectAgain(t *testing.T) {
	r := newRig(t)
	m := r.join(false)
	r.wait(timeout/6 - 100*time.Millisecond)
	m.want(t)
	r.wait(100 * time.Millisecond)
	check.Equal(t, m.want(t, wire.OrderStart).Epoch, uint64(r.now.UnixMicro()))
}

func TestARestartedCoordinatorWaitsForReportsAndIssuesAboveThem(t *testing.T) {
	r := newRig(t)
	stale := r.join(true, wire.Note{Epoch: 1e15, Kind: wire.HoldsRunning})
	r.wait(timeout - 100*time.Millisecond)
	owner := r.join(true, wire.Note{Epoch: 2e15, Kind: wire.HoldsParcel, Value: 1})
	stale.want(t, wire.OrderDrop)
	owner.want(t)
	r.wait(100 * time.Millisecond)
	check.Equal(t, owner.want(t, wire.OrderResume), wire.Note{Epoch: 2e15 + 1, Kind: wire.OrderResume, Value: 2e15})
}

func TestTimeForWhichTheDaemonWasStoppedCountsAgainstNobody(t *testing.T) {
	r := newRig(t)
	owner, other := r.join(false), r.join(false)
	r.wait(timeout)
	heardAt := r.now
	r.now = r.now.Add(time.Minute)
	r.Disconnect(r.now, &owner.Member, heardAt)
	r.wait(timeout)
	other.want(t)
	r.wait(200 * time.Millisecond)
	other.want(t, wire.OrderAdopt)
}

func TestAParcelIsRelayedUnderCreditAndForgottenBeforeTheNextOwnerStarts(t *testing.T) {
	const chunks = RelayBytes/wire.ChunkBytes + 1
	r := newRig(t)
	old, next := r.join(false), r.join(false)
	r.wait(timeout)
	parcel := wire.Note{Epoch: old.want(t, wire.OrderStart).Epoch, Kind: wire.HoldsParcel, Value: chunks * wire.ChunkBytes}
	r.Phase(r.now, &old.Member, wire.PhaseLeaving)
	old.want(t, wire.OrderRevoke)
	r.say(old, parcel)
	old.want(t, slices.Repeat([]uint8{wire.OrderFetch}, chunks-1)...)
	sendAll := func() {
		for i := range chunks {
			r.Chunk(&old.Member, wire.Chunk{Epoch: parcel.Epoch, Total: int(parcel.Value), Offset: i * wire.ChunkBytes, Bytes: make([]byte, wire.ChunkBytes)})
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
