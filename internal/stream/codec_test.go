package stream

import (
	"bytes"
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
	var packed bytes.Buffer
	w, err := Compress(&packed, f)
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
	return packed.Bytes()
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

func TestAStreamThatNeedsALargerWindowIsRefused(t *testing.T) {
	data := bytes.Repeat([]byte("0123456789"), 200_000)
	var wideS2, wideZstd bytes.Buffer
	z, _ := zstd.NewWriter(&wideZstd, zstd.WithWindowSize(8<<20))
	for _, w := range []io.WriteCloser{s2.NewWriter(&wideS2, s2.WriterBlockSize(4<<20)), z} {
		if _, err := w.Write(data); err != nil || w.Close() != nil {
			t.Fatal(err)
		}
	}
	for f, packed := range map[frame.Features]*bytes.Buffer{frame.FeatureS2: &wideS2, frame.FeatureZstd: &wideZstd} {
		r, _ := Decompress(packed, f)
		if n, err := io.Copy(io.Discard, r); err == nil || n > 0 {
			t.Errorf("features %d: decoded %d bytes, %v", f, n, err)
		}
	}
}

// FuzzDecompress checks that no stream panics a decoder, and that any data survives.
func FuzzDecompress(f *testing.F) {
	for _, codec := range codecs {
		f.Add(compressed(f, codec, bytes.Repeat([]byte("abc"), 1000), []byte("x")))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		for name, codec := range codecs {
			r, _ := Decompress(bytes.NewReader(input), codec)
			_, _ = io.CopyN(io.Discard, r, 1<<20)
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
		packed := compressed(b, f, data)
		start := heap()
		w, _ := Compress(io.Discard, f)
		_, _ = w.Write(data)
		_ = w.Flush()
		withWriter := heap()
		r, _ := Decompress(bytes.NewReader(packed), f)
		_, _ = io.CopyN(io.Discard, r, int64(len(data)))
		b.ReportMetric(withWriter-start, name+"-writer-KiB")
		b.ReportMetric(heap()-withWriter, name+"-reader-KiB")
		b.ReportMetric(float64(CodecBytes(f))/1024, name+"-charged-KiB")
		runtime.KeepAlive([]any{w, r, data})
	}
}
