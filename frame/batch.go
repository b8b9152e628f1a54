package frame

import "encoding/binary"

// Sizes of batches and fragments.
const (
	BatchHeaderBytes = 20
	RunHeaderBytes   = 24

	// A batch with a longer body than MaxBatchBytes is a large one. That may be as long as
	// the exchange's largest record, and costs more.
	MaxBatchBytes   = 64<<10 - HeaderBytes - BatchHeaderBytes
	MaxBatchRecords = 16384

	// MaxRecordOverhead is the most that encoding adds to a key and a value: two
	// lengths and, on a custom exchange, a channel.
	MaxRecordOverhead = 10

	fragmentCost = RunHeaderBytes + 8 // a header and an event's body
	batchCost    = 256                // the daemon's bookkeeping
)

// Kind says what the body of a batch or a fragment holds.
type Kind uint8

// The kinds. All but KindRecords are events, which go to every consumer wired to the
// producer and have an 8-byte body. Those after KindEnd need [FeatureEvents].
const (
	KindRecords   Kind = iota
	KindEnd            // the producer's last batch
	KindWatermark      // the body is a signed timestamp
	KindIdle
	KindActive
	KindBarrier // the body is an id
)

// Batch is what a producer sends, retains and replays. Its identity is the
// producer's incarnation and Seq.
type Batch struct {
	Kind  Kind
	Count int    // records in Body
	Seq   uint64 // batches before this one
	First uint64 // records before this batch
	Body  []byte
}

// PutHeader writes all but the body to the first BatchHeaderBytes of dst.
func (b Batch) PutHeader(dst []byte) {
	le.PutUint16(dst, uint16(b.Kind))
	le.PutUint16(dst[2:], uint16(b.Count))
	le.PutUint64(dst[4:], b.Seq)
	le.PutUint64(dst[12:], b.First)
}

// ParseBatch reads a Batch and checks its limits, but not its records. Body is a
// view of payload.
func ParseBatch(payload []byte) (Batch, error) {
	r := read(payload)
	b := Batch{Kind: Kind(r.Fixed(2)[0]), Count: r.U16(), Seq: r.U64(), First: r.U64()}
	b.Body = r.Rest
	if err := r.done("Batch"); err != nil {
		return b, err
	}
	if b.Count > MaxBatchRecords {
		return b, Errorf(CodeTooLarge, "batch has %d records, limit %d", b.Count, MaxBatchRecords)
	}
	return b, checkBody(b.Kind, b.Count, len(b.Body))
}

func checkBody(k Kind, count, bodyBytes int) error {
	if k == KindRecords && count > 0 || k > KindRecords && k <= KindBarrier && count == 0 && bodyBytes == 8 {
		return nil
	}
	return Errorf(CodeMalformed, "kind %d cannot have %d records in %d bytes", k, count, bodyBytes)
}

// Cost is the credit that a batch takes: all the memory that it can need in the
// daemon. An event has a count of 0. A large batch counts twice, because it is
// gathered whole before it is copied to its channels.
func Cost(count, bodyBytes, consumers int) int {
	fragments := consumers
	if count > 0 {
		fragments = min(count, consumers)
	}
	if bodyBytes > MaxBatchBytes {
		bodyBytes *= 2
	}
	return bodyBytes + fragments*fragmentCost + batchCost
}

// Run is the header of a fragment: the share of one batch that goes to one consumer. A
// channel's log is a series of fragments, and a Data frame is a slice of that log.
type Run struct {
	Kind        Kind
	Count       int
	Length      int // of the body that follows
	Incarnation uint64
	Seq         uint64
}

// Put writes r to the first RunHeaderBytes of dst.
func (r Run) Put(dst []byte) {
	_ = dst[RunHeaderBytes-1]
	le.PutUint64(dst, uint64(r.Kind)|uint64(r.Count)<<16|uint64(r.Length)<<32)
	le.PutUint64(dst[8:], r.Incarnation)
	le.PutUint64(dst[16:], r.Seq)
}

// RunHeader reads what [Run.Put] wrote, without checking it.
func RunHeader(b *[RunHeaderBytes]byte) Run {
	return Run{Kind: Kind(b[0]), Count: int(le.Uint16(b[2:])), Length: int(le.Uint32(b[4:])), Incarnation: le.Uint64(b[8:]), Seq: le.Uint64(b[16:])}
}

// ParseRun reads the fragment at the start of a Data frame's payload. The body and the
// rest are views of b.
func ParseRun(b []byte) (r Run, body, rest []byte, err error) {
	if len(b) >= RunHeaderBytes {
		r, rest = RunHeader((*[RunHeaderBytes]byte)(b)), b[RunHeaderBytes:]
		if r.Length <= len(rest) {
			return r, rest[:r.Length], rest[r.Length:], checkBody(r.Kind, r.Count, r.Length)
		}
	}
	return r, nil, nil, Errorf(CodeMalformed, "Data frame ends inside a fragment")
}

// AppendRecord appends a record: the two lengths as varints, the key, the value.
func AppendRecord(dst, key, value []byte) []byte {
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(len(key))), uint64(len(value)))
	return append(append(dst, key...), value...)
}

// ParseRecord locates the record at the start of b: its key is b[key:value] and its
// value b[value:end]. If b does not start with a whole record, end is 0.
func ParseRecord(b []byte) (key, value, end int) {
	if len(b) > 2 && b[0] < 0x80 && b[1]&b[2] < 0x80 { // a key under 128 bytes, a value under 16 KiB
		key, end = 2, int(b[1])
		if end >= 0x80 {
			key, end = 3, end&0x7f|int(b[2])<<7
		}
		if value = key + int(b[0]); value+end <= len(b) {
			return key, value, value + end
		}
		return 0, 0, 0
	}
	keyBytes, n := binary.Uvarint(b)
	if n <= 0 || n > 4 {
		return 0, 0, 0
	}
	valueBytes, m := binary.Uvarint(b[n:])
	if m <= 0 || m > 4 || keyBytes+valueBytes > uint64(len(b)-n-m) {
		return 0, 0, 0
	}
	key = n + m
	value = key + int(keyBytes)
	return key, value, value + int(valueBytes)
}
