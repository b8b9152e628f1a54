package wire

import (
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/fields"
)

// The features that docs/protocol-groups.md describes. Both need FeatureRuns.
const (
	// FeatureGroups is offered by the members of a group, and by nobody else.
	FeatureGroups frame.Features = 1 << 6
	// FeatureCheckpoints has a daemon remember how many records of a channel are confirmed.
	FeatureCheckpoints frame.Features = 1 << 7
)

// The frame types between a member and each of its daemons.
const (
	TypeClaim    frame.Type = iota + 24 // member: a [Note], whose value is the first epoch of its line of clean handovers
	TypeYield                           // member: a [Note], of kind [YieldClean] or 0
	TypeGranted                         // daemon: a [Note], whose value is what earlier holders confirmed
	TypeDenied                          // daemon: a [Note], whose value is the daemon's highest epoch
	TypeInput                           // daemon: an [Input]
	TypeLayout                          // daemon: a [Layout]
	TypeConfirms                        // member: [Confirms]
	TypeJoin                            // member: a [Join]
)

// The frame types between a member and its coordinator.
const (
	TypeHolding frame.Type = iota + 32 // member: a [Note], of one of the Holds kinds
	TypeOrder                          // coordinator: a [Note], of one of the Order kinds
	TypeChunk                          // either: a [Chunk]
	TypeStored                         // member: the bytes of chunks that it has taken in
	TypePhase                          // either: a [Phase]
)

// Limits of the groups feature.
const (
	// MaxEpoch leaves room to count on, and fits a database's signed integer.
	MaxEpoch = 1 << 62
	// ChunkBytes is the size of every chunk of a parcel but its last.
	ChunkBytes = 32 << 10
	// MaxParcelBytes bounds a partition's state and checkpoint together.
	MaxParcelBytes = 1<<30 + 16<<20
	// MaxConfirms keeps a Confirms frame within the limit on a client's control frames.
	MaxConfirms = 64
)

// Note says something about one epoch of one partition. Its frame's type gives Kind and
// Value their meaning.
type Note struct {
	Partition int
	Epoch     uint64
	Kind      uint8
	Value     uint64
}

// YieldClean says that no record beyond those confirmed has been handed out, as far as the member knows.
const YieldClean = 1

// The flags that make up the kind of a Granted frame.
const (
	GrantedReplaced = 1 // the channel has had another holder here
	GrantedSuspect  = 2 // which did not pass on how far it got
)

// The kinds of a Holding frame.
const (
	HoldsNothing = iota // the value is the highest epoch that a daemon has named, or 0
	HoldsRunning        // it owns the partition
	HoldsEnded          // and has confirmed all its input
	HoldsParcel         // it keeps the parcel of that epoch, whose size is the value
)

// The kinds of an Order frame.
const (
	OrderStart  = iota + 1 // own a partition that has had no owner
	OrderAdopt             // own one that was not handed over; the value is 1 if an earlier coordinator knew it last
	OrderResume            // own one, from the parcel whose epoch is the value
	OrderRevoke            // stop, and make a parcel
	OrderFetch             // send the parcel's chunk at the offset that is the value
	OrderForget            // drop the parcel, which another member has
	OrderDrop              // drop whatever belongs to that epoch
)

// Append implements [frame.Message].
func (n Note) Append(dst []byte) []byte {
	dst = le.AppendUint64(fields.AppendU16(dst, n.Partition), n.Epoch)
	return le.AppendUint64(append(dst, n.Kind), n.Value)
}

// ParseNote reads a Claim, Yield, Granted, Denied, Holding or Order frame.
func ParseNote(payload []byte) (Note, error) {
	r := fields.Reader{Rest: payload}
	n := Note{Partition: r.U16(), Epoch: r.U64(), Kind: r.U8(), Value: r.U64()}
	if n.Epoch > MaxEpoch || n.Value > MaxEpoch {
		return n, frame.Errorf(frame.CodeMalformed, "a frame about partition %d has the numbers %d and %d, limit %d", n.Partition, n.Epoch, n.Value, uint64(MaxEpoch))
	}
	return n, check(r, "a partition's")
}

// Input is a Producer frame for one of a member's partitions.
type Input struct {
	Partition int
	Producer  frame.Producer
}

// Append implements [frame.Message].
func (i Input) Append(dst []byte) []byte {
	return i.Producer.Append(fields.AppendU16(dst, i.Partition))
}

// ParseInput reads an Input.
func ParseInput(payload []byte) (i Input, err error) {
	r := fields.Reader{Rest: payload}
	i.Partition = r.U16()
	i.Producer, err = frame.ParseProducer(r.Rest)
	return i, err
}

// Span is whole fragments of one partition.
type Span struct{ Partition, Bytes int }

// Layout says whose fragments the next Data frames hold. Each frame is made of whole spans.
type Layout []Span

// Append implements [frame.Message].
func (l Layout) Append(dst []byte) []byte {
	dst = fields.AppendU16(dst, len(l))
	for _, s := range l {
		dst = le.AppendUint32(fields.AppendU16(dst, s.Partition), uint32(s.Bytes))
	}
	return dst
}

// ParseLayout reads a Layout into the memory of dst.
func ParseLayout(dst Layout, payload []byte) (Layout, error) {
	r := fields.Reader{Rest: payload}
	dst = dst[:0]
	for n := r.U16(); n > 0 && !r.Short; n-- {
		dst = append(dst, Span{r.U16(), int(r.U32())})
	}
	return dst, check(r, "Layout")
}

// Confirm is a Confirm frame with FeatureCheckpoints.
type Confirm struct {
	Position frame.Position
	// Mark counts the channel's confirmed records, over all its holders. A checkpoint with a
	// lower one is out of date.
	Mark uint64
}

// positionBytes is the size of a position on the wire.
const positionBytes = 53

// Append implements [frame.Message].
func (c Confirm) Append(dst []byte) []byte { return le.AppendUint64(c.Position.Append(dst), c.Mark) }

// ParseConfirm reads a Confirm frame. Without a mark, that is 0.
func ParseConfirm(payload []byte) (c Confirm, err error) {
	if c.Position, err = frame.ParsePosition(payload); len(payload) >= positionBytes+8 {
		c.Mark = min(le.Uint64(payload[positionBytes:]), MaxEpoch)
	}
	return c, err
}

// PartitionConfirm is a Confirm for one of a member's partitions.
type PartitionConfirm struct {
	Partition int
	Confirm
}

// Confirms carries up to MaxConfirms.
type Confirms []PartitionConfirm

// Append implements [frame.Message].
func (cs Confirms) Append(dst []byte) []byte {
	dst = fields.AppendU16(dst, len(cs))
	for i := range cs {
		dst = cs[i].Append(fields.AppendU16(dst, cs[i].Partition))
	}
	return dst
}

// ParseConfirms reads a Confirms frame into the memory of dst.
func ParseConfirms(dst Confirms, payload []byte) (Confirms, error) {
	r := fields.Reader{Rest: payload}
	dst = dst[:0]
	for n := r.U16(); n > 0 && !r.Short; n-- {
		partition := r.U16()
		c, _ := ParseConfirm(r.Fixed(positionBytes + 8)) // r notes if it is short
		dst = append(dst, PartitionConfirm{partition, c})
	}
	return dst, check(r, "Confirms")
}

// Join tells a daemon whether it is the member's coordinator.
type Join struct {
	Here bool
	Name string // the coordinator as the member was told it, for errors
}

// Append implements [frame.Message].
func (j Join) Append(dst []byte) []byte {
	return fields.AppendMessage(append(dst, fields.Bit(j.Here, 1)), j.Name)
}

// ParseJoin reads a Join.
func ParseJoin(payload []byte) (Join, error) {
	r := fields.Reader{Rest: payload}
	j := Join{Here: r.U8()&1 != 0, Name: r.Message()}
	return j, check(r, "Join")
}

// Chunk is part of a parcel: what the owner of a partition leaves to the next.
type Chunk struct {
	Partition     int
	Epoch         uint64
	Total, Offset int
	Bytes         []byte
}

// Append implements [frame.Message].
func (c Chunk) Append(dst []byte) []byte {
	dst = le.AppendUint64(fields.AppendU16(dst, c.Partition), c.Epoch)
	return fields.AppendBytes(le.AppendUint32(le.AppendUint32(dst, uint32(c.Total)), uint32(c.Offset)), c.Bytes)
}

// ParseChunk reads a Chunk. Its bytes are a view of payload.
func ParseChunk(payload []byte) (Chunk, error) {
	r := fields.Reader{Rest: payload}
	c := Chunk{Partition: r.U16(), Epoch: r.U64(), Total: int(r.U32()), Offset: int(r.U32()), Bytes: r.Bytes()}
	if !r.Short && (c.Total > MaxParcelBytes || c.Offset >= c.Total || len(c.Bytes) != min(ChunkBytes, c.Total-c.Offset)) {
		return c, frame.Errorf(frame.CodeMalformed, "a parcel of %d bytes cannot have a chunk of %d at offset %d", c.Total, len(c.Bytes), c.Offset)
	}
	return c, check(r, "Chunk")
}

// Phase is where a member, or its group, is in its life.
type Phase uint8

// The flags.
const (
	PhaseLeaving   Phase = 1 << iota // member: it wants no partitions
	PhaseEnded                       // either: the input of every partition has ended
	PhaseDismissed                   // coordinator: every member knows that
	PhaseLate                        // coordinator: it had ended before this member came
)

// Append implements [frame.Message].
func (p Phase) Append(dst []byte) []byte { return append(dst, uint8(p)) }

// ParsePhase reads a Phase.
func ParsePhase(payload []byte) (Phase, error) {
	r := fields.Reader{Rest: payload}
	p := Phase(r.U8())
	return p, check(r, "Phase")
}
