package input

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

var compressors = map[string]func(string) string{"gzip": inGzip, "zstd": inZstd}

// inGzip and inZstd write to memory, which cannot fail.
func inGzip(text string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	w.Name = "sample"
	_, _ = io.WriteString(w, text)
	w.Close()
	return out.String()
}

func inZstd(text string) string {
	var out strings.Builder
	w, _ := zstd.NewWriter(&out, zstd.WithZeroFrames(true))
	_, _ = io.WriteString(w, text)
	w.Close()
	return out.String()
}

func TestJoinedArchivesAreOneText(t *testing.T) {
	const skippable = "\x50\x2a\x4d\x18\x01\x00\x00\x00x"
	for _, archive := range (texts{inGzip("a\nb") + inGzip("") + inGzip("c\n"), skippable + inZstd("a\nb") + inZstd("") + inZstd("c\n")}) {
		if _, values, err := readText(Config{}, archive); err != nil || !slices.Equal(values, texts{"a", "bc"}) {
			t.Errorf("%q: got %q, %v", archive, values, err)
		}
	}
}

func TestCutArchiveIsNeverTheEndOfInput(t *testing.T) {
	for name, compress := range compressors {
		first := compress("k,v\na,1\n")
		archive := first + compress("b,2\nc,3\n")
		for n := 2; n < len(archive); n++ {
			for _, cfg := range []Config{{}, {Key: "csv:k"}, {Key: "csv:1", NoHeader: true}} {
				_, values, err := readText(cfg, archive[:n])
				if n != len(first) && (err == nil || !strings.Contains(err.Error(), "the "+name+" data is")) {
					t.Errorf("%s, first %d bytes of %d, key %q: got %q, %v", name, n, len(archive), cfg.Key, values, err)
				}
			}
		}
	}
}

func TestDamagedArchiveIsNeverMisread(t *testing.T) {
	text := strings.Repeat("lamp,north\ndesk,south\n", 20)
	for name, extension := range map[string]string{"gzip": ".gz", "zstd": ".zst"} {
		path, archive := filepath.Join(t.TempDir(), "sample"+extension), compressors[name](text)
		damaged := texts{"", archive[:1], archive + "trailing text"}
		for i := range len(archive) {
			damaged = append(damaged, archive[:i]+string([]byte{archive[i] ^ 4})+archive[i+1:])
		}
		for _, content := range damaged {
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
			// Some bytes, such as those of a date, do not matter.
			if _, values, err := readAll(Config{}, path); err == nil && (len(content) != len(archive) || strings.Join(values, "\n")+"\n" != text) {
				t.Errorf("%s: %q was read as %q", name, content, values)
			}
		}
	}
}

func TestUnpackedFileMayKeepItsName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "download.gz")
	if err := os.WriteFile(path, []byte("a\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, values, err := readAll(Config{}, path); err != nil || !slices.Equal(values, texts{"a"}) {
		t.Errorf("got %q, %v", values, err)
	}
}

func TestZstdWindowIsBounded(t *testing.T) {
	const asksFor2GiB = "\x28\xb5\x2f\xfd\x00\xa8\x11\x00\x00a\n"
	_, _, err := readText(Config{}, asksFor2GiB)
	checkError(t, err, "128 MiB", "--long=31")
}
