// Package checkpoint is the format of a checkpoint token, which applications store, and of the
// parcel that carries one from a partition's owner to the next. The functions share no state.
//
// Version 1 is frozen: every later release must read it. Fields are written as on the wire.
//
//	"shck"           4 bytes
//	version          u8, 1
//	exchange, run    text each
//	partition        u16
//	mark             u64
//	watermark        i64
//	barrier          u64
//	rows             u32 count; then for each a position (53 bytes), u64 suspect and u32 grace in ms
//	check            u32, the CRC-32 (IEEE) of all that comes before
//
// Without a run id, a token can hold rows of several runs. The resolved field of a position is the
// highest barrier of the tokens that its row has passed through, and counts once that producer is met.
package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/fields"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

const (
	magic         = "shck"
	version       = 1
	positionBytes = 53
)

var le = binary.LittleEndian

// ErrBad is matched by every error about a token.
var ErrBad = errors.New("bad checkpoint")

// Token is all that one channel's consumer has been handed.
type Token struct {
	Exchange, Run string
	Partition     int    // or a fixed consumer's index
	Mark          uint64 // counts the records, over all the channel's holders
	Watermark     int64  // the last one, or math.MinInt64
	Barrier       uint64 // the last one that was aligned or aborted, or 0
	Rows          []Row
}

// Row is how far it has got with one producer.
type Row struct {
	Position frame.Position
	Suspect  uint64        // batches before this may have been seen beyond the position
	Grace    time.Duration // the producer's
}

// Encode returns the bytes to store.
func (t Token) Encode() []byte {
	b := fields.AppendBytes(fields.AppendBytes(append([]byte(magic), version), t.Exchange), t.Run)
	b = le.AppendUint64(fields.AppendU16(b, t.Partition), t.Mark)
	b = le.AppendUint64(le.AppendUint64(b, uint64(t.Watermark)), t.Barrier)
	b = le.AppendUint32(b, uint32(len(t.Rows)))
	for _, row := range t.Rows {
		b = fields.AppendMillis(le.AppendUint64(row.Position.Append(b), row.Suspect), row.Grace)
	}
	return le.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// Decode reads a token, and checks that it is one of that partition of that run.
func Decode(b []byte, exchange, run string, partition int) (Token, error) {
	const checkBytes = 4
	if len(b) <= len(magic)+checkBytes || !bytes.HasPrefix(b, []byte(magic)) {
		return Token{}, fmt.Errorf("%w: these %d bytes are not a token: pass the bytes that Checkpoint returned, unchanged", ErrBad, len(b))
	}
	body := b[:len(b)-checkBytes]
	damaged := fmt.Errorf("%w: the token of %d bytes is damaged or cut short: store the bytes that Checkpoint returned, unchanged", ErrBad, len(b))
	if crc32.ChecksumIEEE(body) != le.Uint32(b[len(body):]) {
		return Token{}, damaged
	}
	r := fields.Reader{Rest: body[len(magic):]}
	if v := r.U8(); v != version {
		return Token{}, fmt.Errorf("%w: the token has version %d, and this client reads version %d: upgrade the client", ErrBad, v, version)
	}
	t := Token{Exchange: r.Text(), Run: r.Text(), Partition: r.U16(), Mark: r.U64(), Watermark: int64(r.U64()), Barrier: r.U64()}
	for n := r.U32(); n > 0 && !r.Short; n-- {
		position, _ := frame.ParsePosition(r.Fixed(positionBytes)) // r notes if it is short
		t.Rows = append(t.Rows, Row{position, r.U64(), r.Millis()})
	}
	switch {
	case r.Short || len(r.Rest) > 0 || t.Mark > wire.MaxEpoch:
		return Token{}, damaged
	case t.Exchange != exchange || t.Run != run || t.Partition != partition:
		return Token{}, fmt.Errorf("%w: the token is from partition %d of %s, and was given to partition %d of %s: keep one token for each partition of each run, and start a new run without one",
			ErrBad, t.Partition, rules.Title(t.Exchange, t.Run), partition, rules.Title(exchange, run))
	}
	return t, nil
}

// Stale is the error for a token whose mark is below what has been confirmed.
func Stale(partition int, mark, confirmed uint64) error {
	return fmt.Errorf("%w: the token of partition %d covers %d records, and %d have been confirmed and cannot be read again: store a token before each Confirm, and restore the latest",
		ErrBad, partition, mark, confirmed)
}
