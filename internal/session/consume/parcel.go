package consume

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/checkpoint"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// parcel is a partition between two owners: the state and the positions that one epoch has left.
type parcel struct {
	partition int
	epoch     uint64
	bytes     []byte
}

// maxTokenBytes is above what the rows of any exchange need.
const maxTokenBytes = 16 << 20

// pack makes the channel's parcel, from what is confirmed.
func (ch *channel) pack(state []byte) *parcel {
	unconfirmed := ch.marks.handed > ch.marks.confirmed
	for _, p := range ch.known {
		if at := p.confirmed; unconfirmed && (p.seen.Next > at.Next || p.seen.Skip > at.Skip) {
			p.suspect = max(p.suspect, p.seen.Next+uint64(min(1, p.seen.Skip)))
		}
	}
	// The next owner trusts every row, so those that may be from another run stay out.
	dormant := slices.DeleteFunc(slices.Clone(ch.dormant), func(p *row) bool { return !p.expected })
	t := ch.token(slices.Concat(ch.known, dormant), func(p *row) frame.Position { return p.confirmed })
	if t.Mark, t.Barrier = ch.marks.confirmed, ch.barriers.confirmed; unconfirmed {
		t.Watermark = math.MinInt64 // the records that come again must be followed by it again
	}
	p := checkpoint.Parcel{Since: ch.since, Doubt: !ch.doubtSince.IsZero(), State: state, Token: t.Encode()}
	return &parcel{ch.index, ch.epoch, p.Encode()}
}

// keep holds a parcel until the coordinator says what is to become of it.
func (g *membership) keep(p *parcel) {
	if old := g.parcels[p.partition]; old != nil {
		g.dropParcel(old, old.epoch == p.epoch)
	}
	if g.parcels[p.partition] = p; g.ended() {
		g.dropParcel(p, false)
	} else {
		g.tellParcel(p)
	}
}

func (g *membership) tellParcel(p *parcel) {
	send(g, wire.TypeHolding, wire.Note{Partition: p.partition, Epoch: p.epoch, Kind: wire.HoldsParcel, Value: uint64(len(p.bytes))})
}

// dropParcel gives the state back to the application, unless it is known to live on.
func (g *membership) dropParcel(p *parcel, taken bool) {
	delete(g.parcels, p.partition)
	if contents, err := checkpoint.DecodeParcel(p.bytes); !taken && err == nil {
		g.notTaken(p.partition, p.epoch, contents.State)
	}
	g.c.notify()
}

func (g *membership) dropParcels() {
	for _, index := range slices.Sorted(maps.Keys(g.parcels)) {
		g.dropParcel(g.parcels[index], false)
	}
}

func (g *membership) notTaken(partition int, epoch uint64, state []byte) {
	if state == nil {
		return
	}
	g.c.events.Push(Event{Kind: EventStateNotTaken, Partition: partition, Epoch: epoch, State: state})
	if g.leaving() {
		g.untaken = append(g.untaken, partition)
	}
}

func (g *membership) sendChunk(now time.Time, p *parcel, offset uint64) {
	if offset >= uint64(len(p.bytes)) {
		return
	}
	rest := p.bytes[offset:]
	send(g, wire.TypeChunk, wire.Chunk{Partition: p.partition, Epoch: p.epoch, Total: len(p.bytes), Offset: int(offset), Bytes: rest[:min(len(rest), wire.ChunkBytes)]})
	g.moved(now)
}

// receiveChunk gathers a parcel. One that is over the member's limit fails it, and stays with its sender.
func (g *membership) receiveChunk(now time.Time, chunk wire.Chunk) {
	g.link.SendNumbers(wire.TypeStored, uint64(len(chunk.Bytes)))
	if chunk.Offset == 0 {
		if size := max(checkpoint.StateBytes(chunk.Bytes), chunk.Total-maxTokenBytes); size > g.MaxStateBytes {
			g.c.Fail(now, stateTooLarge(chunk.Partition, size, g.MaxStateBytes))
			return
		}
		g.arriving[chunk.Partition] = &parcel{chunk.Partition, chunk.Epoch, make([]byte, 0, chunk.Total)}
	}
	p := g.arriving[chunk.Partition]
	if p == nil || p.epoch != chunk.Epoch || len(p.bytes) != chunk.Offset || cap(p.bytes) != chunk.Total {
		return
	}
	if p.bytes = append(p.bytes, chunk.Bytes...); len(p.bytes) == chunk.Total {
		delete(g.arriving, p.partition)
		g.tookOver = true
		g.keep(p)
	}
}
