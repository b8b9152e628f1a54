package format

import (
	"bufio"
	"hash/crc32"
	"io"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// VerifierBytes is the memory of a Verifier that has been used.
const VerifierBytes = 64 << 10

// Verifier reads blocks and checks them. The zero value is ready.
type Verifier struct{ in *bufio.Reader }

// Span checks every block of s.
func (v *Verifier) Span(from io.ReaderAt, l Layout, s Span) error { return v.blocks(from, l, s, nil) }

// blocks also adds what it reads to totals, unless that is nil.
func (v *Verifier) blocks(from io.ReaderAt, l Layout, s Span, totals []Total) error {
	if v.in == nil {
		v.in = bufio.NewReaderSize(nil, VerifierBytes)
	}
	v.in.Reset(io.NewSectionReader(from, s.Offset, s.Bytes))
	end := s.Offset + s.Bytes
	for at := s.Offset; at < end; s.Blocks-- {
		n, err := v.block(l, &s, at, totals)
		if err != nil {
			return cutShort(err, end)
		}
		at += n
	}
	if s.Blocks != 0 {
		return damagef("the blocks at byte %d are not as many as the index says", s.Offset)
	}
	return nil
}

// block checks the one at an offset in s, and raises s.First, since channels never go down.
func (v *Verifier) block(l Layout, s *Span, at int64, totals []Total) (int64, error) {
	prefix, err := v.in.Peek(blockPrefixBytes)
	if err != nil {
		return 0, err
	}
	h, size, err := blockHeader(prefix, at, s.Offset+s.Bytes-at)
	b, _ := wire.ParseBlock(prefix[frame.HeaderBytes:]) // it is long enough
	if err != nil || b.Producer != l.Producer || b.Incarnation != l.Incarnation || b.Channel < s.First || b.Channel > s.Last || b.Count == 0 {
		return 0, badBlock(at)
	}
	s.First = b.Channel
	sum, left := crc32.ChecksumIEEE(prefix[frame.HeaderBytes:]), h.Length-wire.BlockHeaderBytes
	if totals != nil {
		totals[b.Channel].Records += uint64(b.Count)
		totals[b.Channel].Bytes += uint64(left)
	}
	_, _ = v.in.Discard(blockPrefixBytes) // what has been peeked at is there
	for left > 0 {
		if _, err := v.in.Peek(1); err != nil {
			return 0, err
		}
		records, _ := v.in.Peek(min(left, v.in.Buffered()))
		if sum = crc32.Update(sum, crc32.IEEETable, records); totals != nil {
			totals[b.Channel].Checksum = crc32.Update(totals[b.Channel].Checksum, castagnoli, records)
		}
		_, _ = v.in.Discard(len(records))
		left -= len(records)
	}
	if sum != h.Checksum {
		return 0, badBlock(at)
	}
	return size, nil
}

// region checks the region at p.End, which must lie before end, and adds it to p.
func (v *Verifier) region(from io.ReaderAt, p *Progress, end int64) error {
	index := make([]byte, p.indexBytes())
	length, batches, err := p.readHead(from, index, p.End, end)
	if err != nil {
		return err
	}
	for at := headBytes; at < len(index); at += entryBytes {
		if !p.sealed(index[at:at+entryBytes], p.End+int64(at)) {
			return badIndex(p.End)
		}
	}
	blocks := le.Uint32(index[len(index)-entryBytes+4:])
	err = v.blocks(from, p.Layout, Span{p.End + int64(len(index)), length - int64(len(index)), uint64(blocks), 0, p.Channels - 1}, p.Totals)
	p.End, p.Batches = p.End+length, batches
	return err
}

// Resume checks an unfinished file of that size, as far as the region that brings it to so
// many batches. It reads all that, since a power cut may have lost any part.
func (v *Verifier) Resume(from io.ReaderAt, size int64, batches uint64) (*Progress, error) {
	_, l, err := ReadHeader(from)
	if err != nil {
		return nil, err
	}
	p := newProgress(l)
	for p.Batches < batches {
		if err := v.region(from, p, size); err != nil {
			return nil, err
		}
	}
	if p.Batches != batches {
		return nil, damagef("no region ends after batch %d", batches)
	}
	return p, nil
}

// File checks every byte of a finished file of that size.
func (v *Verifier) File(from io.ReaderAt, size int64) (Summary, error) {
	p, err := v.Resume(from, size, 0)
	if err != nil {
		return Summary{}, err
	}
	s, err := p.ReadSummary(from, size)
	for end := p.regionsEnd(size); err == nil && p.End < end; {
		err = v.region(from, p, end)
	}
	if err == nil {
		_, err = p.ReadSizes(from, s)
	}
	if _, found := p.footer(); err == nil && found != s {
		err = Damage("its blocks do not add up to its totals")
	}
	return s, err
}
