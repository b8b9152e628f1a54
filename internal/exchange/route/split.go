package route

import (
	"encoding/binary"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/memseg"
	"github.com/shuffled-dev/shuffled/selector"
)

// share is one channel's part of a batch: records in the high half, bytes in the low.
type share uint64

func (s share) records() int { return int(s >> 32) }
func (s share) bytes() int   { return int(uint32(s)) }

// split is the first pass. It returns one piece for each record of b, and adds up the shares.
func (r *Router) split(p *Source, b frame.Batch) ([]memseg.Piece, error) {
	routing, pieces := p.Routing, r.pieces[:b.Count]
	at, done := 0, 0
	if routing.Partitioner == selector.Hash && routing.KeyType == selector.Int64 && p.MaxRecordBytes >= 8+0x7f {
		at, done = pickShortInt64(&p.Selector, b.Body, pieces)
	}
	if err := p.pick(b, at, pieces, done); err != nil {
		return nil, err
	}
	shares := r.shares
	for _, k := range pieces {
		s := shares[k.Log]
		if s == 0 {
			r.fragments = append(r.fragments, Fragment{Channel: int(k.Log)})
		}
		shares[k.Log] = s + 1<<32 + share(k.End-k.Start)
	}
	return pieces, nil
}

// pickShortInt64 does the work of pick for leading records with an 8-byte key and a value
// under 128 bytes. It makes no calls, so the processor overlaps the hashes of several.
func pickShortInt64(s *selector.Selector, body []byte, pieces []memseg.Piece) (at, done int) {
	for ; done < len(pieces) && at+10 <= len(body); done++ {
		head := (*[10]byte)(body[at : at+10])
		end := at + 10 + int(head[1])
		if head[0] != 8 || head[1] >= 0x80 || end > len(body) {
			break
		}
		channel := s.SelectInt64(int64(binary.BigEndian.Uint64(head[2:])))
		pieces[done] = memseg.Piece{Start: uint32(at), End: uint32(end), Log: uint32(channel)}
		at = end
	}
	return at, done
}

// pick checks the records from the done-th on, which starts at offset at, and fills in
// their pieces.
func (p *Source) pick(b frame.Batch, at int, pieces []memseg.Piece, done int) error {
	routing, maxRecord := p.Routing, p.MaxRecordBytes
	for i := done; i < len(pieces); i++ {
		channel := 0
		if routing.Partitioner == selector.Custom && len(b.Body)-at >= 2 {
			channel = int(binary.LittleEndian.Uint16(b.Body[at:]))
			at += 2
		}
		key, value, end := frame.ParseRecord(b.Body[at:])
		number := b.First + uint64(i)
		switch {
		case end == 0:
			return frame.Errorf(frame.CodeMalformed, "batch %d ends inside record %d of its %d", b.Seq, i, b.Count)
		case end-key > maxRecord:
			return frame.Errorf(frame.CodeTooLarge, "record %d has %d bytes, limit %d: raise --max-record", number, end-key, maxRecord)
		case routing.Partitioner != selector.Custom && routing.Partitioner != selector.Broadcast:
			channel = p.Selector.Select(number, b.Body[at+key:at+value])
		}
		if channel < 0 {
			return frame.Errorf(frame.CodeInvalid, "record %d has a key of %d bytes, and an %v key has %d", number, value-key, routing.KeyType, routing.KeyType.Width())
		} else if channel >= routing.Consumers {
			return frame.Errorf(frame.CodeInvalid, "record %d names channel %d, and the exchange has %d", number, channel, routing.Consumers)
		}
		pieces[i] = memseg.Piece{Start: uint32(at), End: uint32(at + end), Log: uint32(channel)}
		at += end
	}
	if at != len(b.Body) {
		return frame.Errorf(frame.CodeMalformed, "batch %d has %d bytes after its last record", b.Seq, len(b.Body)-at)
	}
	return nil
}
