package stream

import (
	"io"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/shuffled-dev/shuffled/frame"
)

// windowBytes is the largest s2 block and zstd window that either end writes or
// accepts. It is what bounds a decoder's memory, whatever the stream claims.
const windowBytes = 128 << 10

// Codecs is the features that choose one.
const Codecs = frame.FeatureS2 | frame.FeatureZstd

// CodecBytes is an upper bound on the memory of one compressor or decompressor.
func CodecBytes(f frame.Features) int {
	switch {
	case f&frame.FeatureS2 != 0:
		return 512 << 10
	case f&frame.FeatureZstd != 0:
		return 1 << 20
	}
	return 0
}

// Writer is a stream whose reader can decode everything written before a Flush.
type Writer interface {
	io.Writer
	Flush() error
}

// Compress returns a writer for the codec in f, or nil if there is none. It starts no
// goroutine and needs no closing.
func Compress(w io.Writer, f frame.Features) (Writer, error) {
	switch {
	case f&frame.FeatureS2 != 0:
		return s2.NewWriter(w, s2.WriterConcurrency(1), s2.WriterBlockSize(windowBytes)), nil
	case f&frame.FeatureZstd != 0:
		return zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(windowBytes), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
	}
	return nil, nil
}

// Decompress returns a reader for the codec in f, or r itself if there is none. It
// starts no goroutine and needs no closing.
func Decompress(r io.Reader, f frame.Features) (io.Reader, error) {
	switch {
	case f&frame.FeatureS2 != 0:
		return s2.NewReader(r, s2.ReaderMaxBlockSize(windowBytes)), nil
	case f&frame.FeatureZstd != 0:
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(windowBytes), zstd.WithDecoderLowmem(true))
	}
	return r, nil
}
