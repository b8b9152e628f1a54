package stream

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/shuffled-dev/shuffled/frame"
)

var codecs = map[string]frame.Features{"s2": frame.FeatureS2, "zstd": frame.FeatureZstd}

func compressed(t testing.TB, f frame.Features, pieces ...[]byte) []byte {
	var out bytes.Buffer
	w, err := Compress(&out, f)
	for _, p := range pieces {
		if err == nil {
			_, err = w.Write(p)
		}
		if err == nil {
			err = w.Flush()
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestWhatIsFlushedIsReadWithoutWaitingForMore(t *testing.T) {
	for name, f := range codecs {
		from, to := io.Pipe()
		defer to.Close()
		go func() { _, _ = to.Write(compressed(t, f, []byte("hello"))) }()
		r, err := Decompress(from, f)
		b := make([]byte, 100)
		if n, readErr := r.Read(b); err != nil || readErr != nil || string(b[:n]) != "hello" {
			t.Errorf("%s: read %q, %v, %v", name, b[:n], err, readErr)
		}
	}
}

func packed(block []byte) io.Reader {
	f := append(make([]byte, frame.HeaderBytes), block...)
	frame.Seal(f, frame.TypePacked, true)
	return bytes.NewReader(f)
}

func TestABlockThatExpandsTooFarIsRefused(t *testing.T) {
	data := make([]byte, blockBytes+1)
	z, _ := zstd.NewWriter(nil)
	for f, block := range map[frame.Features][]byte{frame.FeatureS2: s2.Encode(nil, data), frame.FeatureZstd: z.EncodeAll(data, nil)} {
		r, _ := Decompress(packed(block), f)
		if n, err := io.Copy(io.Discard, r); !errors.Is(err, frame.CodeMalformed) || n > 0 {
			t.Errorf("features %d: decoded %d bytes, %v", f, n, err)
		}
	}
}

func TestIncompressibleDataFits(t *testing.T) {
	data := make([]byte, 3*blockBytes+7)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for name, f := range codecs {
		r, _ := Decompress(bytes.NewReader(compressed(t, f, data)), f)
		if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%s: %d bytes, %v", name, len(got), err)
		}
	}
}

func TestNoFlippedBitSkipsOrStallsABlock(t *testing.T) {
	for name, f := range codecs {
		b := compressed(t, f, []byte("first"), []byte("second"))
		for i := range 8 * len(b) {
			b[i/8] ^= 1 << (i % 8)
			r, _ := Decompress(bytes.NewReader(b), f)
			if got, err := io.ReadAll(r); !errors.Is(err, frame.CodeCorrupt) || len(got) > 0 && string(got) != "first" {
				t.Fatalf("%s, bit %d: read %q, %v", name, i, got, err)
			}
			b[i/8] ^= 1 << (i % 8)
		}
	}
}

// FuzzDecompress checks that no block panics a decoder or outgrows its limit, and that any data survives.
func FuzzDecompress(f *testing.F) {
	for _, codec := range codecs {
		f.Add(compressed(f, codec, bytes.Repeat([]byte("abc"), 1000))[frame.HeaderBytes:])
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		for name, codec := range codecs {
			r, _ := Decompress(packed(input), codec)
			if n, _ := io.Copy(io.Discard, r); n > blockBytes {
				t.Fatalf("%s: one block gave %d bytes", name, n)
			}
			r, _ = Decompress(bytes.NewReader(compressed(t, codec, input)), codec)
			got := make([]byte, len(input))
			if _, err := io.ReadFull(r, got); err != nil || !bytes.Equal(got, input) {
				t.Fatalf("%s: %v", name, err)
			}
		}
	})
}

// BenchmarkCodecMemory reports what one end of a busy link holds, beside its charge.
func BenchmarkCodecMemory(b *testing.B) {
	data := make([]byte, 4<<20)
	for i := range data {
		data[i] = byte(rand.IntN(16))
	}
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc) / 1024
	}
	for name, f := range codecs {
		input := compressed(b, f, data)
		start := heap()
		w, _ := Compress(io.Discard, f)
		_, _ = w.Write(data)
		_ = w.Flush()
		withWriter := heap()
		r, _ := Decompress(bytes.NewReader(input), f)
		_, _ = io.CopyN(io.Discard, r, int64(len(data)))
		b.ReportMetric(withWriter-start, name+"-writer-KiB")
		b.ReportMetric(heap()-withWriter, name+"-reader-KiB")
		b.ReportMetric(float64(CodecBytes(f))/1024, name+"-charged-KiB")
		runtime.KeepAlive([]any{w, r, data})
	}
}
