package route

import (
	"encoding/binary"
	"math/bits"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/keyhash"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// share is one channel's part of a batch: records in the high half, bytes in the low.
type share uint64

func (s share) records() int { return int(s >> 32) }
func (s share) bytes() int   { return int(uint32(s)) }

// split is the first pass. It returns one piece for each record of b, and adds up the shares.
func (r *Router) split(from *Source, b frame.Batch) ([]memseg.Piece, error) {
	pieces, at := r.pieces[:b.Count], 0
	for i := 0; i < len(pieces); i++ {
		n := 0
		if from.Routing.Partitioner == selector.Hash {
			at, n = from.pickWords(b.Body, at, pieces[i:])
		}
		if i += n; from.Routing.Partitioner != selector.Custom { // where one key is longer, others will be
			at, n = from.pickShort(b.Body, at, pieces[i:], b.First+uint64(i))
			i += n
		}
		if i == len(pieces) {
			break
		}
		var err error
		if pieces[i], err = from.pickAny(&b, at, i); err != nil {
			return nil, err
		}
		at = int(pieces[i].End)
	}
	if at != len(b.Body) {
		return nil, frame.Errorf(frame.CodeMalformed, "batch %d has %d bytes after its last record", b.Seq, len(b.Body)-at)
	}
	shares := r.shares
	for _, p := range pieces {
		s := shares[p.Log]
		if s == 0 {
			r.fragments = append(r.fragments, Fragment{Channel: int(p.Log)})
		}
		shares[p.Log] = s + 1<<32 + share(p.End-p.Start)
	}
	return pieces, nil
}

// pickWords does the work of pickAny for leading short records whose keys fit in a word, of
// any of Flink's key types. It makes no calls, so it stays in registers, and the processor
// overlaps the hashes of several records.
func (s *Source) pickWords(body []byte, at int, pieces []memseg.Piece) (_, n int) {
	body = body[:len(body):len(body)]
	for ; n < len(pieces); n++ {
		key, value, end := wire.ShortRecord(body, at)
		if end > len(body) || end-key > s.MaxRecordBytes || key+8 > len(body) {
			break
		}
		pieces[n].Start, pieces[n].End = uint32(at), uint32(end)
		word, width := binary.LittleEndian.Uint64(body[key:key+8]), uint(value-key)
		var code uint32 // Java's hashCode of the key
		switch t := s.Routing.KeyType; {
		case t == selector.Int64 && width == 8:
			code = bits.ReverseBytes32(uint32(word ^ word>>32))
		case t == selector.String && width-1 < 8 && word<<((64-8*width)&63)&keyhash.NonASCII == 0:
			code = keyhash.ASCII(word << ((64 - 8*width) & 63))
		case t == selector.Int32 && width == 4:
			code = bits.ReverseBytes32(uint32(word))
		default:
			return at, n
		}
		pieces[n].Log, at = uint32(s.Selector.SelectInt64(int64(code))), end // a Long below 2^32 is its own hash code
	}
	return at, n
}

// pickShort is the same for any key and partitioner, with a call for each record.
func (s *Source) pickShort(body []byte, at int, pieces []memseg.Piece, number uint64) (_, n int) {
	for ; n < len(pieces); n++ {
		key, value, end := wire.ShortRecord(body, at)
		if end > len(body) || end-key > s.MaxRecordBytes {
			break
		}
		channel := s.channel(number+uint64(n), body[key:value])
		if channel < 0 {
			break
		}
		pieces[n], at = memseg.Piece{Start: uint32(at), End: uint32(end), Log: uint32(channel)}, end
	}
	return at, n
}

func (s *Source) channel(number uint64, key []byte) int {
	if s.Routing.Partitioner == selector.Broadcast {
		return 0
	}
	return s.Selector.Select(number, key)
}

// pickAny checks the i-th record, which starts at offset at, and picks its channel.
func (s *Source) pickAny(b *frame.Batch, at, i int) (piece memseg.Piece, err error) {
	routing, channel, number := s.Routing, 0, b.First+uint64(i)
	if routing.Partitioner == selector.Custom && len(b.Body)-at >= 2 {
		channel = int(binary.LittleEndian.Uint16(b.Body[at:]))
		at += 2
	}
	key, value, end := wire.AnyRecord(b.Body, at)
	switch {
	case end > len(b.Body):
		return piece, frame.Errorf(frame.CodeMalformed, "batch %d ends inside record %d of its %d", b.Seq, i, b.Count)
	case end-key > s.MaxRecordBytes:
		return piece, frame.Errorf(frame.CodeTooLarge, "record %d has %d bytes, limit %d: raise --max-record", number, end-key, s.MaxRecordBytes)
	case routing.Partitioner != selector.Custom:
		channel = s.channel(number, b.Body[key:value])
	}
	if channel < 0 {
		return piece, frame.Errorf(frame.CodeInvalid, "record %d has a key of %d bytes, and an %v key has %d", number, value-key, routing.KeyType, routing.KeyType.Width())
	} else if channel >= routing.Consumers {
		return piece, frame.Errorf(frame.CodeInvalid, "record %d names channel %d, and the exchange has %d", number, channel, routing.Consumers)
	}
	return memseg.Piece{Start: uint32(at), End: uint32(end), Log: uint32(channel)}, nil
}
