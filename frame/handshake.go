package frame

import (
	"time"

	"github.com/shuffled-dev/shuffled/internal/fields"
)

// Features is a set of optional parts of the protocol. A client offers some in its
// Hello, and the daemon's Welcome says which are in force.
type Features uint32

// The features.
const (
	FeatureEvents   Features = 1 << iota // watermarks, idleness and barriers
	FeatureChecksum                      // checksums on Batch and Data frames
	FeatureS2                            // the sender of records compresses its side with s2
	FeatureZstd                          // the same with zstd
)

// Hello is the first frame on a connection.
type Hello struct {
	Features Features
	Consumer bool          // the role; otherwise a producer
	Resume   bool          // this daemon, or one before it, has welcomed this incarnation
	Manual   bool          // a consumer that wants Waiting frames
	Timeout  time.Duration // silence after which either end drops the link
	Grace    time.Duration // how long others wait for this client to return
	Exchange string
	Label    string // names the client in errors and status
	Token    string

	// Position gives every client's incarnation, index and start. The rest of it is
	// a producer's state as of its last confirmed batch.
	Position Position

	Sent        uint64      // producer: batches written to any connection so far
	Finished    Set         // producer: consumers known to have confirmed its End
	Declaration Declaration // producer
}

// Append implements [Message].
func (h Hello) Append(dst []byte) []byte {
	dst = le.AppendUint32(fields.AppendU16(dst, Version), uint32(h.Features))
	dst = append(dst, fields.Bit(h.Consumer, 1)|fields.Bit(h.Resume, 2)|fields.Bit(h.Manual, 4))
	dst = fields.AppendMillis(fields.AppendMillis(dst, h.Timeout), h.Grace)
	dst = fields.AppendBytes(fields.AppendBytes(fields.AppendBytes(dst, h.Exchange), h.Label), h.Token)
	dst = h.Position.Append(dst)
	if h.Consumer {
		return dst
	}
	return h.Declaration.Append(fields.AppendBytes(le.AppendUint64(dst, h.Sent), h.Finished))
}

// ParseHello reads a Hello. Finished is a view of payload.
func ParseHello(payload []byte) (Hello, error) {
	r := read(payload)
	if v := r.U16(); v != Version && !r.Short {
		return Hello{}, Errorf(CodeUnsupported, "the client speaks protocol version %d and this daemon version %d: upgrade the older one", v, Version)
	}
	h := Hello{Features: Features(r.U32())}
	flags := r.U8()
	h.Consumer, h.Resume, h.Manual = flags&1 != 0, flags&2 != 0, flags&4 != 0
	h.Timeout, h.Grace = r.Millis(), r.Millis()
	h.Exchange, h.Label, h.Token = r.Text(), r.Text(), r.Text()
	h.Position = r.position()
	if !h.Consumer {
		h.Sent, h.Finished, h.Declaration = r.U64(), r.Bytes(), r.declaration()
	}
	return h, r.done("Hello")
}

// Welcome accepts a Hello.
type Welcome struct {
	Features Features
	Daemon   uint64 // random, and new each time that the daemon starts
	Next     uint64 // producer: the batch to send next
	Replaced bool   // consumer: another incarnation held its index here before it
}

// Append implements [Message].
func (w Welcome) Append(dst []byte) []byte {
	dst = le.AppendUint64(le.AppendUint32(dst, uint32(w.Features)), w.Daemon)
	return append(le.AppendUint64(dst, w.Next), fields.Bit(w.Replaced, 1))
}

// ParseWelcome reads a Welcome.
func ParseWelcome(payload []byte) (Welcome, error) {
	r := read(payload)
	w := Welcome{Features: Features(r.U32()), Daemon: r.U64(), Next: r.U64(), Replaced: r.U8()&1 != 0}
	return w, r.done("Welcome")
}

// Declaration is the shape of an exchange. It is comparable.
type Declaration struct {
	Partitioner    uint8 // a selector.Partitioner
	KeyType        uint8 // a selector.KeyType
	Unbounded      bool  // the partition is pipelined rather than pipelined-bounded
	Producers      int   // 0 for an open exchange
	Consumers      int
	KeyGroups      int
	MaxRecordBytes int    // bytes of key plus value
	Schema         string // opaque to the daemon, unless CSVHeader is set
	CSVHeader      bool   // Schema is a CSV header, or is empty because the input is
}

// Append implements [Message].
func (d Declaration) Append(dst []byte) []byte {
	dst = append(dst, d.Partitioner, d.KeyType, fields.Bit(d.Unbounded, 1)|fields.Bit(d.CSVHeader, 2))
	dst = fields.AppendU16(fields.AppendU16(fields.AppendU16(dst, d.Producers), d.Consumers), d.KeyGroups)
	return fields.AppendBytes(le.AppendUint32(dst, uint32(d.MaxRecordBytes)), d.Schema)
}

func (r *reader) declaration() Declaration {
	partitioner, keyType, flags := r.U8(), r.U8(), r.U8()
	return Declaration{
		Partitioner: partitioner, KeyType: keyType, Unbounded: flags&1 != 0, CSVHeader: flags&2 != 0,
		Producers: r.U16(), Consumers: r.U16(), KeyGroups: r.U16(),
		MaxRecordBytes: int(r.U32()), Schema: r.Text(),
	}
}

// ParseDeclaration reads a Declaration.
func ParseDeclaration(payload []byte) (Declaration, error) {
	r := read(payload)
	d := r.declaration()
	return d, r.done("Declaration")
}
