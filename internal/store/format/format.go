// Package format reads and writes the file of one attempt of a stored exchange.
// docs/stored-format.md describes every field.
//
//	┌────────┬──────────┬──────────┬─────┬────────┬─────────┐
//	│ header │ region 0 │ region 1 │ ... │ totals │ trailer │
//	└────────┴──────────┴──────────┴─────┴────────┴─────────┘
//	         ┌──────┬───────┬─────────────────────┬─────────────────────┬─────┐
//	region = │ head │ index │ blocks of channel 0 │ blocks of channel 1 │ ... │
//	         └──────┴───────┴─────────────────────┴─────────────────────┴─────┘
//
// A block is a whole Data frame with its checksum, so a range of channels goes from the file
// to a socket as it is. Every other byte is under a check too. Nothing that a file holds can
// cause a panic, and memory does not grow with its size.
//
// The layout is frozen: a change needs a new [Version], and every earlier one must still
// open. Values are not safe for concurrent use.
package format

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/fields"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// Version is the format that this release writes, and the latest that it reads.
const Version = 1

// Frozen sizes.
const (
	magic        = "shuffled"
	prefixBytes  = len(magic) + 4 + 4 // and the version, and the length of the header's fields
	checkBytes   = 4
	headBytes    = 8 + 8 + checkBytes
	entryBytes   = 4 + 4 + checkBytes
	totalBytes   = 8 + 8 + 4
	trailerBytes = 8 + 8 + 8 + checkBytes

	blockPrefixBytes = frame.HeaderBytes + wire.BlockHeaderBytes
	maxBlockPayload  = wire.BlockHeaderBytes + frame.MaxRecordBytes + frame.MaxRecordOverhead
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Damage says what is wrong with a file's contents. Other errors are the disk's.
type Damage string

func (d Damage) Error() string { return string(d) }

func damagef(format string, args ...any) error { return Damage(fmt.Sprintf(format, args...)) }

// LaterVersion is the error for a file of that version.
type LaterVersion uint32

func (v LaterVersion) Error() string {
	return fmt.Sprintf("it has format version %d, and this daemon reads up to version %d", uint32(v), Version)
}

// Header says whose attempt a file holds.
type Header struct {
	Exchange, Run string
	Producer      uint64
	Incarnation   uint64
	Lease, Grace  time.Duration
	Label         string
	Declaration   frame.Declaration
}

func (h Header) encode() []byte {
	b := fields.AppendBytes(fields.AppendBytes(nil, h.Exchange), h.Run)
	b = le.AppendUint64(le.AppendUint64(b, h.Producer), h.Incarnation)
	b = fields.AppendBytes(fields.AppendMillis(fields.AppendMillis(b, h.Lease), h.Grace), h.Label)
	b = fields.AppendBytes(le.AppendUint32([]byte(magic), Version), h.Declaration.Append(b))
	return le.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

// Layout is what is needed to find one's way in a file.
type Layout struct {
	Producer, Incarnation uint64
	Channels              int
	Start                 int64 // of the first region
}

// Channels is how many a file holds. A broadcast has one, for all its consumers.
func Channels(d frame.Declaration) int {
	if selector.Partitioner(d.Partitioner) == selector.Broadcast {
		return 1
	}
	return d.Consumers
}

func (h Header) layout(headerBytes int) Layout {
	return Layout{h.Producer, h.Incarnation, Channels(h.Declaration), int64(headerBytes)}
}

// indexBytes is the size of a region's head and index.
func (l Layout) indexBytes() int { return headBytes + (l.Channels+1)*entryBytes }

// regionsEnd is where the totals start, in a finished file of that size.
func (l Layout) regionsEnd(size int64) int64 {
	return size - trailerBytes - int64(l.Channels)*totalBytes
}

// check covers b, which lies at an offset. It fails for the same bytes at another offset, or
// in another attempt's file.
func (l Layout) check(b []byte, offset int64) uint32 {
	return crc32.Checksum(b, castagnoli) ^ uint32(l.Incarnation) ^ uint32(offset)
}

// seal fills in the check with which b ends.
func (l Layout) seal(b []byte, offset int64) {
	n := len(b) - checkBytes
	le.PutUint32(b[n:], l.check(b[:n], offset))
}

func (l Layout) sealed(b []byte, offset int64) bool {
	n := len(b) - checkBytes
	return le.Uint32(b[n:]) == l.check(b[:n], offset)
}

// Total is one channel's share of an attempt. It does not depend on how the records were
// divided into batches, blocks or regions.
type Total struct {
	wire.Size
	Checksum uint32 // CRC-32C of the records, joined
}

// Summary describes a finished file.
type Summary struct {
	Records, Bytes uint64
	Digest         uint64 // equal for attempts that gave each channel the same records
	FileBytes      int64
}
