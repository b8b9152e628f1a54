package format

import (
	"errors"
	"hash/crc32"
	"io"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/fields"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// readAt fills b. A file that ends too soon is damaged.
func readAt(from io.ReaderAt, b []byte, offset int64) error {
	n, err := from.ReadAt(b, offset)
	if n == len(b) {
		return nil
	}
	return cutShort(err, offset+int64(len(b)))
}

func cutShort(err error, wanted int64) error {
	if errors.Is(err, io.EOF) {
		return damagef("it is truncated: it ends before byte %d", wanted)
	}
	return err
}

// ReadHeader reads the start of a file, finished or not.
func ReadHeader(from io.ReaderAt) (h Header, l Layout, err error) {
	b := make([]byte, prefixBytes)
	if err := readAt(from, b, 0); err != nil {
		return h, l, err
	}
	version, length := le.Uint32(b[len(magic):]), le.Uint32(b[len(magic)+4:])
	switch {
	case string(b[:len(magic)]) != magic || version == 0:
		return h, l, Damage("it does not start as a stored attempt does")
	case version > Version:
		return h, l, LaterVersion(version)
	case length > frame.MaxControlBytes:
		return h, l, damagef("its header claims %d bytes", length)
	}
	b = make([]byte, prefixBytes+int(length)+checkBytes)
	if err := readAt(from, b, 0); err != nil {
		return h, l, err
	}
	checked := b[:len(b)-checkBytes]
	r := fields.Reader{Rest: checked[prefixBytes:]}
	h = Header{Exchange: r.Text(), Run: r.Text(), Producer: r.U64(), Incarnation: r.U64(), Lease: r.Millis(), Grace: r.Millis(), Label: r.Text()}
	h.Declaration, err = frame.ParseDeclaration(r.Rest)
	if le.Uint32(b[len(checked):]) != crc32.Checksum(checked, castagnoli) || err != nil || rules.CheckDeclaration(h.Declaration) != nil {
		return Header{}, l, Damage("its header fails its check")
	}
	return h, h.layout(len(b)), nil
}

// ReadSummary reads the end of a finished file of that size.
func (l Layout) ReadSummary(from io.ReaderAt, size int64) (Summary, error) {
	b := make([]byte, trailerBytes)
	if l.regionsEnd(size) >= l.Start {
		if err := readAt(from, b, size-trailerBytes); err != nil {
			return Summary{}, err
		}
		if l.sealed(b, size-trailerBytes) {
			return Summary{le.Uint64(b), le.Uint64(b[8:]), le.Uint64(b[16:]), size}, nil
		}
	}
	return Summary{}, damagef("it is truncated, or its end is damaged: no trailer ends at byte %d", size)
}

// ReadSizes returns each channel's share of a finished file.
func (l Layout) ReadSizes(from io.ReaderAt, s Summary) ([]wire.Size, error) {
	b := make([]byte, l.Channels*totalBytes)
	if err := readAt(from, b, l.regionsEnd(s.FileBytes)); err != nil {
		return nil, err
	}
	if digest(b) != s.Digest {
		return nil, Damage("its totals do not match its digest")
	}
	sizes := make([]wire.Size, l.Channels)
	for i := range sizes {
		sizes[i] = wire.Size{Records: le.Uint64(b[i*totalBytes:]), Bytes: le.Uint64(b[i*totalBytes+8:])}
	}
	return sizes, nil
}

// Span is some whole blocks that lie side by side.
type Span struct {
	Offset, Bytes int64
	Blocks        uint64
	First, Last   int // the channels that they may be of
}

// Cursor finds a range of channels in one region after another. It reads a few bytes of
// each, however many channels there are.
type Cursor struct {
	layout      Layout
	from        io.ReaderAt
	first, last int
	at, end     int64 // the next region, and the end of the last
	scratch     [2 * entryBytes]byte
}

// NewCursor is for the channels from first to last, inclusive, of a finished file.
func (l Layout) NewCursor(from io.ReaderAt, s Summary, first, last int) *Cursor {
	return &Cursor{layout: l, from: from, first: first, last: last, at: l.Start, end: l.regionsEnd(s.FileBytes)}
}

// Done reports whether no region is left.
func (c *Cursor) Done() bool { return c.at >= c.end }

// Next returns the range's blocks in the next region. There may be none.
func (c *Cursor) Next() (Span, error) {
	l := c.layout
	length, _, err := l.readHead(c.from, c.scratch[:headBytes], c.at, c.end)
	if err != nil {
		return Span{}, err
	}
	lower, upper := c.scratch[:entryBytes], c.scratch[entryBytes:]
	lowerAt, upperAt := c.at+int64(headBytes+c.first*entryBytes), c.at+int64(headBytes+(c.last+1)*entryBytes)
	if c.first == c.last {
		err = readAt(c.from, c.scratch[:], lowerAt)
	} else if err = readAt(c.from, lower, lowerAt); err == nil {
		err = readAt(c.from, upper, upperAt)
	}
	if err != nil {
		return Span{}, err
	}
	start, end, before, after := int64(le.Uint32(lower)), int64(le.Uint32(upper)), le.Uint32(lower[4:]), le.Uint32(upper[4:])
	if !l.sealed(lower, lowerAt) || !l.sealed(upper, upperAt) || start > end || end > length || before > after {
		return Span{}, badIndex(c.at)
	}
	s := Span{c.at + start, end - start, uint64(after - before), c.first, c.last}
	c.at += length
	return s, nil
}

func badIndex(region int64) error {
	return damagef("the index of the region at byte %d fails its check", region)
}

// readHead reads into b the head of a region that must lie between at and end.
func (l Layout) readHead(from io.ReaderAt, b []byte, at, end int64) (length int64, batches uint64, err error) {
	if err := readAt(from, b, at); err != nil {
		return 0, 0, err
	}
	if length = int64(le.Uint64(b)); !l.sealed(b[:headBytes], at) || length < int64(l.indexBytes()) || length > end-at {
		return 0, 0, badIndex(at)
	}
	return length, le.Uint64(b[8:]), nil
}

// Skip returns s without its first blocks. It must have that many.
func (s Span) Skip(from io.ReaderAt, blocks uint64) (Span, error) {
	b := make([]byte, frame.HeaderBytes)
	for range blocks {
		if err := readAt(from, b, s.Offset); err != nil {
			return s, err
		}
		_, n, err := blockHeader(b, s.Offset, s.Bytes)
		if err != nil {
			return s, err
		}
		s.Offset, s.Bytes, s.Blocks = s.Offset+n, s.Bytes-n, s.Blocks-1
	}
	return s, nil
}

// blockHeader checks the frame header of the block at an offset, which has that much room,
// and also returns the block's size.
func blockHeader(b []byte, offset, room int64) (frame.Header, int64, error) {
	h, err := frame.ParseHeader(b, maxBlockPayload)
	n := int64(frame.HeaderBytes + h.Length)
	if err != nil || h.Type != frame.TypeData || !h.Checksummed || h.Length < wire.BlockHeaderBytes || n > room {
		return h, 0, badBlock(offset)
	}
	return h, n, nil
}

func badBlock(offset int64) error { return damagef("the block at byte %d fails its checksum", offset) }
