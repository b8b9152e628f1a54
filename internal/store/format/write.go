package format

import (
	"crypto/sha256"
	"hash/crc32"
	"io"
	"iter"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// Progress is an unfinished file, as of the end of its last region.
type Progress struct {
	Layout
	End     int64  // where the next region goes
	Batches uint64 // of the producer's, that the regions hold
	Totals  []Total
}

// Begin writes a file's header.
func Begin(to io.WriterAt, h Header) (*Progress, error) {
	b := h.encode()
	if _, err := to.WriteAt(b, 0); err != nil {
		return nil, err
	}
	return newProgress(h.layout(len(b))), nil
}

func newProgress(l Layout) *Progress {
	return &Progress{Layout: l, End: l.Start, Totals: make([]Total, l.Channels)}
}

// ProgressBytes bounds the memory of a Progress and of a Region over it, apart from its buffer.
func ProgressBytes(channels int) int { return 256 + channels*(24+max(entryBytes, totalBytes)) }

// Region appends one region to a file. After an error, the Progress is of no more use.
type Region struct {
	p       *Progress
	to      io.WriterAt
	err     error
	index   []byte
	entries int // of the index, that are filled in
	blocks  uint32

	buffer []byte // what has yet to be written
	base   int64  // where that goes
	space  []byte // all of which buffer is the start
}

// NewRegion starts a region. It writes in pieces as large as the capacity of buffer, which
// must be at least 64 bytes.
func (p *Progress) NewRegion(to io.WriterAt, buffer []byte) *Region {
	r := &Region{p: p, to: to, index: make([]byte, p.indexBytes()), space: buffer[:0]}
	r.bufferAt(p.End + int64(p.indexBytes()))
	return r
}

// bufferAt empties the buffer, and has it end at a multiple of its full size in the file. Aligned
// writes let the system cache the file in large pages.
func (r *Region) bufferAt(base int64) {
	r.base, r.buffer = base, r.space
	if room := cap(r.space) - int(base%int64(cap(r.space))); room >= blockPrefixBytes {
		r.buffer = r.space[:0:room]
	}
}

func (r *Region) offset() int64 { return r.base + int64(len(r.buffer)) }

func (r *Region) write(b []byte, offset int64) {
	if r.err == nil && len(b) > 0 {
		_, r.err = r.to.WriteAt(b, offset)
	}
}

func (r *Region) flush() {
	r.write(r.buffer, r.base)
	r.bufferAt(r.offset())
}

// indexTo says that the channels up to this one, if they have not begun, begin here.
func (r *Region) indexTo(channel int) {
	for ; r.entries <= channel; r.entries++ {
		at := headBytes + r.entries*entryBytes
		entry := r.index[at : at+entryBytes]
		le.PutUint32(entry, uint32(r.offset()-r.p.End))
		le.PutUint32(entry[4:], r.blocks)
		r.p.seal(entry, r.p.End+int64(at))
	}
}

// Block adds so many records, which are the slices joined. Channels must not go down.
func (r *Region) Block(channel, records int, slices iter.Seq[[]byte]) {
	if r.indexTo(channel); cap(r.buffer)-len(r.buffer) < blockPrefixBytes {
		r.flush()
	}
	start, total := r.offset(), &r.p.Totals[channel]
	block := wire.Block{Channel: channel, Count: records, Producer: r.p.Producer, Incarnation: r.p.Incarnation}
	r.buffer = block.Append(r.buffer[:len(r.buffer)+frame.HeaderBytes])
	from := len(r.buffer)
	h := frame.Header{Type: frame.TypeData, Checksummed: true, Checksum: crc32.ChecksumIEEE(r.buffer[from-wire.BlockHeaderBytes:])}
	sum := func() {
		h.Checksum = crc32.Update(h.Checksum, crc32.IEEETable, r.buffer[from:])
		total.Checksum = crc32.Update(total.Checksum, castagnoli, r.buffer[from:])
	}
	for s := range slices {
		// The copy joins fragments into large writes, and lets both checksums run in the cache.
		for len(s) > 0 {
			if len(r.buffer) == cap(r.buffer) {
				sum()
				r.flush()
				from = 0
			}
			n := min(len(s), cap(r.buffer)-len(r.buffer))
			r.buffer, s = append(r.buffer, s[:n]...), s[n:]
		}
	}
	sum()
	h.Length = int(r.offset()-start) - frame.HeaderBytes
	if start >= r.base {
		h.Put(r.buffer[start-r.base:])
	} else { // its place has been written already
		header := make([]byte, frame.HeaderBytes)
		h.Put(header)
		r.write(header, start)
	}
	total.Records += uint64(records)
	total.Bytes += uint64(h.Length - wire.BlockHeaderBytes)
	r.blocks++
}

// Close writes the rest of the blocks, and then the index that leads to them. The file then
// holds that many of the producer's batches.
func (r *Region) Close(batches uint64) error {
	p := r.p
	r.indexTo(p.Channels)
	r.flush()
	le.PutUint64(r.index, uint64(r.base-p.End))
	le.PutUint64(r.index[8:], batches)
	p.seal(r.index[:headBytes], p.End)
	r.write(r.index, p.End)
	p.End, p.Batches = r.base, batches
	return r.err
}

// Finish writes the totals and the trailer. It may be repeated.
func (p *Progress) Finish(to io.WriterAt) (Summary, error) {
	b, s := p.footer()
	_, err := to.WriteAt(b, p.End)
	return s, err
}

func (p *Progress) footer() (b []byte, s Summary) {
	b = make([]byte, 0, len(p.Totals)*totalBytes+trailerBytes)
	for _, t := range p.Totals {
		b = le.AppendUint32(le.AppendUint64(le.AppendUint64(b, t.Records), t.Bytes), t.Checksum)
		s.Records, s.Bytes = s.Records+t.Records, s.Bytes+t.Bytes
	}
	s.Digest, s.FileBytes = digest(b), p.End+int64(cap(b))
	b = le.AppendUint64(le.AppendUint64(le.AppendUint64(b, s.Records), s.Bytes), s.Digest)[:cap(b)]
	p.seal(b[len(b)-trailerBytes:], s.FileBytes-trailerBytes)
	return b, s
}

func digest(totals []byte) uint64 {
	sum := sha256.Sum256(totals)
	return le.Uint64(sum[:])
}
