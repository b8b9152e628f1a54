package frame

import (
	"time"

	"github.com/shuffled-dev/shuffled/internal/fields"
)

// Position is one row of a consumer's producer table: how far it has confirmed that
// producer, and what the producer's events add up to at that point. It is all that
// a new daemon or a replacement consumer needs to carry on.
type Position struct {
	Incarnation uint64 // random, new for each client, never 0
	Index       int
	Started     int64 // Unix nanoseconds; orders two claims to one index
	Replace     bool  // the producer asked to replace an earlier one

	Next uint64 // every batch before this one is confirmed,
	Skip int    // and so are this many records of this one's fragment

	Idle      bool
	Ended     bool
	Done      bool   // the producer knows that this consumer confirmed its End
	Watermark int64  // the last watermark, or math.MinInt64
	Barrier   uint64 // the last barrier, or 0
	Resolved  uint64 // the last barrier that the consumer aligned or aborted, or 0
}

// Merge adds what o knows to p, and reports whether p changed. Positions only move
// forward, so they can arrive in any order and any number of times.
func (p *Position) Merge(o Position) bool {
	before := *p
	if o.Next > p.Next || o.Next == p.Next && o.Skip > p.Skip {
		p.Next, p.Skip, p.Idle = o.Next, o.Skip, o.Idle
	}
	p.Ended, p.Done = p.Ended || o.Ended, p.Done || o.Done
	p.Watermark, p.Barrier, p.Resolved = max(p.Watermark, o.Watermark), max(p.Barrier, o.Barrier), max(p.Resolved, o.Resolved)
	return *p != before
}

// Append implements [Message].
func (p Position) Append(dst []byte) []byte {
	dst = le.AppendUint64(fields.AppendU16(le.AppendUint64(dst, p.Incarnation), p.Index), uint64(p.Started))
	dst = append(dst, fields.Bit(p.Replace, 1)|fields.Bit(p.Idle, 2)|fields.Bit(p.Ended, 4)|fields.Bit(p.Done, 8))
	dst = fields.AppendU16(le.AppendUint64(dst, p.Next), p.Skip)
	return le.AppendUint64(le.AppendUint64(le.AppendUint64(dst, uint64(p.Watermark)), p.Barrier), p.Resolved)
}

func (r *reader) position() Position {
	p := Position{Incarnation: r.U64(), Index: r.U16(), Started: int64(r.U64())}
	flags := r.U8()
	p.Replace, p.Idle, p.Ended, p.Done = flags&1 != 0, flags&2 != 0, flags&4 != 0, flags&8 != 0
	p.Next, p.Skip = r.U64(), r.U16()
	p.Watermark, p.Barrier, p.Resolved = int64(r.U64()), r.U64(), r.U64()
	return p
}

// ParsePosition reads a Confirm frame.
func ParsePosition(payload []byte) (Position, error) {
	r := read(payload)
	p := r.position()
	return p, r.done("Confirm")
}

// Producer tells a consumer about one producer, before any of its fragments and again
// whenever the daemon learns something that the consumer may not know.
type Producer struct {
	Position Position
	Local    bool // it is this daemon's; otherwise the row is one that a consumer reported
	Gone     bool // it has left an open exchange, and nothing more of it will come
	Grace    time.Duration

	// Batches before Replayed may have gone through an earlier daemon, and those
	// before Inherited to an earlier consumer through this one.
	Replayed, Inherited uint64

	Label string
}

// Append implements [Message].
func (p Producer) Append(dst []byte) []byte {
	dst = fields.AppendMillis(append(p.Position.Append(dst), fields.Bit(p.Local, 1)|fields.Bit(p.Gone, 2)), p.Grace)
	return fields.AppendBytes(le.AppendUint64(le.AppendUint64(dst, p.Replayed), p.Inherited), p.Label)
}

// ParseProducer reads a Producer frame.
func ParseProducer(payload []byte) (Producer, error) {
	r := read(payload)
	p := Producer{Position: r.position()}
	flags := r.U8()
	p.Local, p.Gone, p.Grace = flags&1 != 0, flags&2 != 0, r.Millis()
	p.Replayed, p.Inherited, p.Label = r.U64(), r.U64(), r.Text()
	return p, r.done("Producer")
}
