package wire

import (
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/fields"
)

// FeatureStore makes a connection a writer or a reader of a stored exchange. A client
// requires it or leaves it out. docs/protocol-stored.md describes it.
const FeatureStore frame.Features = 1 << 8

// The frame types of FeatureStore.
const (
	TypeList    frame.Type = 40 + iota // reader: empty
	TypeAttempt                        // daemon to reader: [Attempt]
	TypeListed                         // daemon to reader: empty
	TypeRead                           // reader: [Read]
	TypeOutcome                        // daemon to reader: [Outcome]
	TypeSizes                          // daemon to writer: [Sizes]
	TypeCheck                          // a Read that is answered with Outcomes alone
)

// Limits of FeatureStore.
const (
	MaxWanted        = 1024 // in one Read
	MaxSizes         = 4096 // in one Sizes
	BlockHeaderBytes = 24
)

// StoreHello is what FeatureStore adds to a Hello. A reader's is all zeros.
type StoreHello struct {
	Producer    uint64        // the name to store under: the index, unless the exchange is open
	WindowBytes int           // that the writer can keep unconfirmed; 0 if it never waits
	Lease       time.Duration // how long the run may go unused; 0 for the daemon's limit
	Sizes       bool          // the writer wants Sizes frames after its commit
	Unsynced    bool          // the writer can be run again after a power cut, so its commit need not wait for the disk
}

// Stored reports whether h is for a stored exchange.
func (h Hello) Stored() bool { return h.Features&h.Required&FeatureStore != 0 }

// ForStore returns h with FeatureStore required.
func (h Hello) ForStore(s StoreHello) Hello {
	h.Features, h.Required, h.Store = h.Features|FeatureStore, h.Required|FeatureRuns|FeatureStore, s
	return h
}

func (s StoreHello) append(dst []byte) []byte {
	dst = le.AppendUint32(le.AppendUint64(dst, s.Producer), uint32(s.WindowBytes))
	return append(fields.AppendMillis(dst, s.Lease), fields.Bit(s.Sizes, 1)|fields.Bit(s.Unsynced, 2))
}

func storeHello(r *fields.Reader) StoreHello {
	s := StoreHello{Producer: r.U64(), WindowBytes: int(r.U32()), Lease: r.Millis()}
	flags := r.U8()
	s.Sizes, s.Unsynced = flags&1 != 0, flags&2 != 0
	return s
}

// Attempt describes the committed attempt that holds a producer's name.
type Attempt struct {
	Producer, Incarnation  uint64
	Digest, Records, Bytes uint64
	Fault                  *frame.Error // why it cannot be read, if the daemon knows of anything
}

// Append implements [frame.Message].
func (a Attempt) Append(dst []byte) []byte {
	return appendFault(appendNumbers(dst, a.Producer, a.Incarnation, a.Digest, a.Records, a.Bytes), a.Fault)
}

// ParseAttempt reads an Attempt.
func ParseAttempt(payload []byte) (Attempt, error) {
	r := fields.Reader{Rest: payload}
	a := Attempt{r.U64(), r.U64(), r.U64(), r.U64(), r.U64(), fault(&r)}
	return a, check(r, "Attempt")
}

// Read asks for the channels from First to Last, inclusive, of some attempts.
type Read struct {
	First, Last int
	Wanted      []Wanted
}

// Wanted is one attempt in a [Read].
type Wanted struct {
	Producer    uint64
	Incarnation uint64 // 0 for whichever holds the name
	Skip        uint64 // blocks that the reader has had already
}

// Append implements [frame.Message].
func (q Read) Append(dst []byte) []byte {
	dst = fields.AppendU16(fields.AppendU16(fields.AppendU16(dst, q.First), q.Last), len(q.Wanted))
	for _, w := range q.Wanted {
		dst = appendNumbers(dst, w.Producer, w.Incarnation, w.Skip)
	}
	return dst
}

// ParseRead reads a Read.
func ParseRead(payload []byte) (Read, error) {
	r := fields.Reader{Rest: payload}
	q := Read{First: r.U16(), Last: r.U16()}
	q.Wanted = list(&r, func() Wanted { return Wanted{r.U64(), r.U64(), r.U64()} })
	return q, check(r, "Read")
}

// Outcome ends the answer for one [Wanted].
type Outcome struct {
	Producer uint64
	Blocks   uint64       // in the range, the skipped ones included
	Fault    *frame.Error // nil if all of them have been sent
}

// Append implements [frame.Message].
func (o Outcome) Append(dst []byte) []byte {
	return appendFault(appendNumbers(dst, o.Producer, o.Blocks), o.Fault)
}

// ParseOutcome reads an Outcome.
func ParseOutcome(payload []byte) (Outcome, error) {
	r := fields.Reader{Rest: payload}
	o := Outcome{r.U64(), r.U64(), fault(&r)}
	return o, check(r, "Outcome")
}

// Sizes tells a writer what its attempt holds for the channels from First on.
type Sizes struct {
	First    int
	Channels []Size
}

// Size is one channel's share of an attempt. Bytes include each record's two lengths.
type Size struct{ Records, Bytes uint64 }

// Append implements [frame.Message].
func (s Sizes) Append(dst []byte) []byte {
	dst = fields.AppendU16(fields.AppendU16(dst, s.First), len(s.Channels))
	for _, c := range s.Channels {
		dst = appendNumbers(dst, c.Records, c.Bytes)
	}
	return dst
}

// ParseSizes reads a Sizes frame.
func ParseSizes(payload []byte) (Sizes, error) {
	r := fields.Reader{Rest: payload}
	s := Sizes{First: r.U16()}
	s.Channels = list(&r, func() Size { return Size{r.U64(), r.U64()} })
	return s, check(r, "Sizes")
}

// Block is the payload of a Data frame under FeatureStore: records of one channel of one
// attempt. Files hold the same frames, so its layout is frozen.
type Block struct {
	Channel, Count        int
	Producer, Incarnation uint64
	Body                  []byte
}

// Append implements [frame.Message].
func (b Block) Append(dst []byte) []byte {
	dst = le.AppendUint32(le.AppendUint32(dst, uint32(b.Channel)), uint32(b.Count))
	return append(appendNumbers(dst, b.Producer, b.Incarnation), b.Body...)
}

// ParseBlock reads a Block, but not its records. Body is a view of payload.
func ParseBlock(payload []byte) (Block, error) {
	r := fields.Reader{Rest: payload}
	b := Block{Channel: int(r.U32()), Count: int(r.U32()), Producer: r.U64(), Incarnation: r.U64()}
	b.Body = r.Rest
	return b, check(r, "Data")
}

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = le.AppendUint64(dst, n)
	}
	return dst
}

func appendFault(dst []byte, e *frame.Error) []byte {
	if e == nil {
		e = &frame.Error{}
	}
	return fields.AppendMessage(fields.AppendU16(dst, int(e.Code)), e.Message)
}

func fault(r *fields.Reader) *frame.Error {
	if e := (frame.Error{Code: frame.Code(r.U16()), Message: r.Message()}); e.Code != 0 {
		return &e
	}
	return nil
}
