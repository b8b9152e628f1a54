package stream

import (
	"io"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// A compressed stream is a series of Packed frames, each one block. The codecs' own
// stream formats will not do: they leave lengths and chunk types unchecked, so one
// flipped bit can make a reader skip whole frames, or wait for ever.
const (
	blockBytes  = 128 << 10 // before compression; this is what bounds a decoder's memory
	packedBytes = blockBytes + 1<<10
)

// Codecs is the features that choose one.
const Codecs = frame.FeatureS2 | frame.FeatureZstd

// CodecBytes is an upper bound on the memory of one compressor or decompressor.
func CodecBytes(f frame.Features) int {
	switch {
	case f&frame.FeatureS2 != 0:
		return 384 << 10
	case f&frame.FeatureZstd != 0:
		return 1 << 20
	}
	return 0
}

// Writer compresses a stream. Its reader can decode everything written before a Flush.
type Writer struct {
	to            io.Writer
	encode        func(src, dst []byte) []byte // appends
	plain, packed []byte
}

// Compress returns a writer for the codec in f, or nil if there is none. It starts no
// goroutine and needs no closing.
func Compress(to io.Writer, f frame.Features) (*Writer, error) {
	if f&Codecs == 0 {
		return nil, nil
	}
	w := &Writer{to: to, plain: make([]byte, 0, blockBytes), packed: make([]byte, frame.HeaderBytes, frame.HeaderBytes+packedBytes)}
	if f&frame.FeatureS2 != 0 {
		w.encode = func(src, dst []byte) []byte { return dst[:len(dst)+len(s2.Encode(dst[len(dst):cap(dst)], src))] }
		return w, nil
	}
	z, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(blockBytes), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
	w.encode = z.EncodeAll
	return w, err
}

func (w *Writer) Write(b []byte) (n int, err error) {
	for n < len(b) && err == nil {
		k := min(len(b)-n, blockBytes-len(w.plain))
		if w.plain, n = append(w.plain, b[n:n+k]...), n+k; len(w.plain) == blockBytes {
			err = w.Flush()
		}
	}
	return n, err
}

// Flush sends what has been written as one Packed frame.
func (w *Writer) Flush() error {
	if len(w.plain) == 0 {
		return nil
	}
	f := w.encode(w.plain, w.packed)
	w.plain = w.plain[:0]
	frame.Seal(f, frame.TypePacked, true)
	_, err := w.to.Write(f)
	return err
}

type reader struct {
	from          io.Reader
	decode        func(src, dst []byte) ([]byte, error) // within dst's capacity
	frames        wire.Reader
	packed, plain []byte
	unread        []byte
}

// Decompress returns a reader for the codec in f, or from itself if there is none. It
// starts no goroutine and needs no closing.
func Decompress(from io.Reader, f frame.Features) (io.Reader, error) {
	if f&Codecs == 0 {
		return from, nil
	}
	r := &reader{from: from, decode: decodeS2, plain: make([]byte, 0, blockBytes)}
	r.frames = wire.Reader{MaxPayload: packedBytes, Space: r.space}
	if f&frame.FeatureS2 != 0 {
		return r, nil
	}
	z, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(blockBytes), zstd.WithDecoderLowmem(true))
	r.decode = z.DecodeAll
	return r, err
}

func decodeS2(src, dst []byte) ([]byte, error) {
	if n, err := s2.DecodedLen(src); err == nil && n > cap(dst) {
		return nil, s2.ErrTooLarge
	}
	return s2.Decode(dst[:cap(dst)], src)
}

func (r *reader) Read(b []byte) (int, error) {
	for len(r.unread) == 0 {
		if err := r.next(); err != nil {
			return 0, err
		}
	}
	n := copy(b, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *reader) space(h frame.Header) ([]byte, error) {
	r.packed = slices.Grow(r.packed[:0], h.Length)[:h.Length]
	return r.packed, nil
}

func (r *reader) next() error {
	f, err := r.frames.Read(r.from)
	if err != nil {
		return err
	}
	if r.unread, err = r.decode(f.Payload, r.plain); err != nil || f.Type != frame.TypePacked {
		r.unread = nil
		return frame.Errorf(frame.CodeMalformed, "a frame of type %d is not one compressed block of up to %d bytes: %v", f.Type, blockBytes, err)
	}
	return nil
}
