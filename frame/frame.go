// Package frame is shuffled's wire format, as docs/protocol.md describes it.
//
// Encoders append to the caller's slice. Decoders return views of their input,
// never panic, and ignore trailing bytes in fixed layouts, so that later versions
// can add fields. Only messages that hold text allocate, and those cross a link
// once per connection or per producer. The package has no shared state.
package frame

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/shuffled-dev/shuffled/internal/fields"
)

// Version is the protocol version. The protocol grows by [Features] instead.
const Version = 1

// Limits of the wire format.
const (
	HeaderBytes     = 12
	MaxControlBytes = 80 << 10 // payload of any frame but Batch, Data and Packed
	MaxRecordBytes  = 64 << 20 // key plus value, whatever an exchange declares
	MaxNameBytes    = 255      // an exchange's name
	MaxLabelBytes   = 64       // a client's description of itself
	MaxTokenBytes   = 4 << 10
	MaxSchemaBytes  = 64 << 10
)

// Type says what a frame's payload holds.
type Type uint8

// The frame types. The comments give the direction and the payload.
const (
	TypeHello       Type = iota + 1 // client to daemon: [Hello]
	TypeWelcome                     // daemon to client: [Welcome]
	TypeClose                       // either way: [Error]
	TypeHeartbeat                   // either way: empty
	TypeCredit                      // receiver to sender of records: bytes granted
	TypeBacklog                     // sender to receiver: cost of the next item, cost of all that wait
	TypeRelease                     // sender to receiver: bytes of credit handed back
	TypeWaiting                     // producer to daemon to manual consumers: empty
	TypeBatch                       // producer to daemon: [Batch]
	TypeConfirmed                   // daemon to producer: batches confirmed, last barrier resolved
	TypeConsumers                   // daemon to producer: [Consumers]
	TypeDone                        // producer to daemon: a [Set] of consumers
	TypeDeclaration                 // daemon to consumer: [Declaration]
	TypeProducer                    // daemon to consumer: [Producer]
	TypeData                        // daemon to consumer: whole fragments, see [Run]
	TypeConfirm                     // consumer to daemon: one [Position]
	TypePacked                      // sender of records: a compressed block of the other frames
)

const flagChecksum = 1

// reader adds this package's messages to the fields that it can take.
type reader struct{ fields.Reader }

func read(payload []byte) reader { return reader{fields.Reader{Rest: payload}} }

func (r *reader) done(what string) error {
	if r.Short {
		return Errorf(CodeMalformed, "%s frame ends before its last field", what)
	}
	return nil
}

// ErrIncomplete means that the bytes so far are the start of a frame.
var ErrIncomplete = errors.New("frame: incomplete")

var le = binary.LittleEndian

// Header starts every frame.
type Header struct {
	Type        Type
	Length      int    // of the payload
	Checksummed bool   // whether Checksum is in use
	Checksum    uint32 // CRC-32 (IEEE) of the payload
}

// Put writes h to the first HeaderBytes of dst.
func (h Header) Put(dst []byte) {
	dst[0], dst[1] = byte(h.Type), fields.Bit(h.Checksummed, flagChecksum)
	le.PutUint32(dst[2:], uint32(h.Length))
	le.PutUint32(dst[6:], h.Checksum)
	le.PutUint16(dst[10:], uint16(crc32.ChecksumIEEE(dst[:10])))
}

// ParseHeader reads the header at the start of b. The header carries its own check,
// so a damaged length is found at once instead of being waited for. A Batch, Data or
// Packed frame may be as long as maxPayload, any other MaxControlBytes.
func ParseHeader(b []byte, maxPayload int) (Header, error) {
	if len(b) < HeaderBytes {
		return Header{}, ErrIncomplete
	}
	if le.Uint16(b[10:]) != uint16(crc32.ChecksumIEEE(b[:10])) {
		return Header{}, Retryf(CodeCorrupt, "frame header %x fails its check: the link damaged it, or the peer does not speak shuffled's protocol", b[:HeaderBytes])
	}
	h := Header{Type: Type(b[0]), Length: int(le.Uint32(b[2:])), Checksummed: b[1]&flagChecksum != 0, Checksum: le.Uint32(b[6:])}
	if h.Type != TypeBatch && h.Type != TypeData && h.Type != TypePacked {
		maxPayload = MaxControlBytes
	}
	if h.Length > maxPayload {
		return Header{}, Errorf(CodeTooLarge, "frame of type %d has %d bytes, limit %d", h.Type, h.Length, maxPayload)
	}
	return h, nil
}

// Verify checks payload against the header's checksum, if it has one.
func (h Header) Verify(payload []byte) error {
	if h.Checksummed && crc32.ChecksumIEEE(payload) != h.Checksum {
		return Retryf(CodeCorrupt, "frame of type %d and %d bytes fails its checksum: the link damaged it", h.Type, h.Length)
	}
	return nil
}

// Decode reads the frame at the start of b, which takes HeaderBytes+len(payload)
// bytes of it. The payload is a view of b. With [ErrIncomplete], the header is
// valid if b was long enough to hold one.
func Decode(b []byte, maxPayload int) (h Header, payload []byte, err error) {
	if h, err = ParseHeader(b, maxPayload); err != nil {
		return h, nil, err
	}
	if len(b) < HeaderBytes+h.Length {
		return h, nil, ErrIncomplete
	}
	payload = b[HeaderBytes : HeaderBytes+h.Length]
	return h, payload, h.Verify(payload)
}

// Seal fills in the header of f, whose payload follows HeaderBytes of free space.
func Seal(f []byte, t Type, checksum bool) {
	h := Header{Type: t, Length: len(f) - HeaderBytes, Checksummed: checksum}
	if checksum {
		h.Checksum = crc32.ChecksumIEEE(f[HeaderBytes:])
	}
	h.Put(f)
}

// Message is a payload that can encode itself.
type Message interface {
	// Append appends the payload, without a frame header.
	Append(dst []byte) []byte
}

// Append appends a whole, checksummed frame. Only Batch and Data frames, where it
// costs something, ever go without a checksum.
func Append[M Message](dst []byte, t Type, m M) []byte {
	start := len(dst)
	dst = m.Append(append(dst, make([]byte, HeaderBytes)...))
	Seal(dst[start:], t, true)
	return dst
}

// AppendNumbers appends a whole frame whose payload is zero or more 64-bit numbers:
// Heartbeat, Waiting, Credit, Backlog, Release or Confirmed.
func AppendNumbers(dst []byte, t Type, numbers ...uint64) []byte {
	start := len(dst)
	dst = append(dst, make([]byte, HeaderBytes)...)
	for _, n := range numbers {
		dst = le.AppendUint64(dst, n)
	}
	Seal(dst[start:], t, true)
	return dst
}

// ParseNumbers reads a payload written by [AppendNumbers].
func ParseNumbers(payload []byte, numbers ...*uint64) error {
	r := read(payload)
	for _, n := range numbers {
		*n = r.U64()
	}
	return r.done("control")
}
