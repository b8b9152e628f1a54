package group

import (
	"slices"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// RelayBytes is the most of parcels that is on its way to one member, and so the most that the
// daemon holds for it. An order to fetch a chunk is the sender's credit for that chunk, and the
// receiver gives the credit back when it has taken the chunk in.
const RelayBytes = 4 * wire.ChunkBytes

// relay is a parcel on its way from its holder to another member.
type relay struct {
	to               *Member // nil if there is none
	fetched, relayed int     // bytes
}

// inbox is the relays to one member, on its present connection.
type inbox struct {
	relays   []*partition
	fetching int // bytes that have been asked for, and have not come
	unstored int // bytes that it has been sent, and has not answered
}

func (p *partition) startRelay() {
	p.relay = relay{to: p.target}
	in := &p.target.inbox
	in.relays = append(in.relays, p)
	in.fetch()
}

// fetch asks for as many chunks as there is credit for, the oldest relay first.
func (in *inbox) fetch() {
	for _, p := range in.relays {
		for r := &p.relay; r.fetched < p.size && p.holder.Present(); {
			n := min(wire.ChunkBytes, p.size-r.fetched)
			if in.fetching+in.unstored+n > RelayBytes {
				return
			}
			p.order(p.holder, wire.OrderFetch, p.epoch, uint64(r.fetched))
			r.fetched, in.fetching = r.fetched+n, in.fetching+n
		}
	}
}

// unfetch gives up on the chunks that have been asked for, and lets other relays have their credit.
func (p *partition) unfetch() {
	r := &p.relay
	r.to.inbox.fetching -= r.fetched - r.relayed
	r.fetched = r.relayed
	r.to.inbox.fetch()
}

func (p *partition) stopRelay() {
	if to := p.relay.to; to != nil {
		to.inbox.relays = slices.DeleteFunc(to.inbox.relays, func(o *partition) bool { return o == p })
		p.unfetch()
		p.relay = relay{}
	}
}

// abandonRelay also has the receiver drop the part that it has.
func (p *partition) abandonRelay() {
	p.order(p.relay.to, wire.OrderDrop, p.epoch, 0)
	p.stopRelay()
}

// interrupt is told that m's connection has ended. A relay from it goes on when it is back, and
// one to it starts again.
func (p *partition) interrupt(m *Member) {
	if p.relay.to == m {
		p.relay = relay{}
	} else if p.relay.to != nil && p.holder == m {
		p.unfetch()
	}
}

// Chunk passes one on, if it is the one that is due. It keeps no reference to the bytes.
func (c *Coordinator) Chunk(m *Member, chunk wire.Chunk) {
	if chunk.Partition >= len(c.partitions) {
		return
	}
	p := &c.partitions[chunk.Partition]
	r, to, n := &p.relay, p.relay.to, len(chunk.Bytes)
	if to == nil || m != p.holder || chunk.Epoch != p.epoch || chunk.Total != p.size || chunk.Offset != r.relayed || r.relayed+n > r.fetched {
		return
	}
	to.Peer.Send(wire.TypeChunk, chunk)
	r.relayed, to.inbox.fetching, to.inbox.unstored = r.relayed+n, to.inbox.fetching-n, to.inbox.unstored+n
	if r.relayed == p.size {
		p.stopRelay()
		p.spare, p.copied = to, false
	}
}

// Stored takes back the credit for bytes of chunks that a member has taken in.
func (c *Coordinator) Stored(m *Member, bytes uint64) error {
	if bytes > uint64(m.inbox.unstored) {
		return frame.Errorf(frame.CodeOverrun, "the member has taken in %d bytes of state, and was sent %d", bytes, m.inbox.unstored)
	}
	m.inbox.unstored -= int(bytes)
	m.inbox.fetch()
	return nil
}
