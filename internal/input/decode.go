package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxWindowBytes bounds the memory that a zstd file may ask for. It is the zstd command's limit.
	maxWindowBytes = 128 << 20
	archiveBytes   = 64 << 10 // read from an archive at a time
)

// archiveFormat is a kind of compression that is read.
type archiveFormat struct {
	name       string
	extensions []string
	magics     []string
	open       func(*bufio.Reader) (io.Reader, error)
}

var archiveFormats = []archiveFormat{
	{"gzip", []string{".gz"}, []string{"\x1f\x8b"}, func(file *bufio.Reader) (io.Reader, error) { return &gzipMembers{file: file}, nil }},
	// The second magic is a skippable frame's, with which pzstd starts.
	{"zstd", []string{".zst", ".zstd"}, []string{"\x28\xb5\x2f\xfd", "\x50\x2a\x4d\x18"}, func(file *bufio.Reader) (io.Reader, error) {
		// With a concurrency of 1 it has no goroutines, and so needs no Close.
		return zstd.NewReader(file, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindowBytes))
	}},
}

// decode returns the text of a file: decompressed, and unless raw, in UTF-8 with no byte
// order mark. It reads nothing until it is read, and then waits for no byte that is not
// needed to tell the format.
func decode(name string, file io.Reader, raw bool) io.Reader {
	return lazyReader(sync.OnceValues(func() (io.Reader, error) { return openText(name, file, raw) }))
}

type lazyReader func() (io.Reader, error)

func (open lazyReader) Read(p []byte) (int, error) {
	r, err := open()
	if err != nil {
		return 0, err
	}
	return r.Read(p)
}

func openText(name string, file io.Reader, raw bool) (io.Reader, error) {
	text, err := decompress(name, bufio.NewReaderSize(file, archiveBytes))
	if err != nil {
		return nil, err
	}
	// The decoder copies all that it reads, so only a file with a mark goes through it.
	if !raw && slices.ContainsFunc([]string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"}, func(mark string) bool { return matchHead(text, mark) == len(mark) }) {
		return transform.NewReader(text, unicode.BOMOverride(transform.Nop)), nil
	}
	return text, nil
}

// matchHead returns how many bytes of prefix r starts with. The errors of r must repeat.
func matchHead(r *bufio.Reader, prefix string) int {
	for n := range len(prefix) {
		if head, _ := r.Peek(n + 1); len(head) <= n || head[n] != prefix[n] {
			return n
		}
	}
	return len(prefix)
}

func decompress(name string, file *bufio.Reader) (*bufio.Reader, error) {
	for _, format := range archiveFormats {
		for _, magic := range format.magics {
			n := matchHead(file, magic)
			if n == len(magic) || !utf8.ValidString(magic[:n]) && endsAfter(file, n) { // or it is cut within its magic
				content, err := format.open(file)
				return bufio.NewReader(&archive{format: format.name, content: content}), err
			}
		}
	}
	for _, format := range archiveFormats {
		if slices.Contains(format.extensions, strings.ToLower(filepath.Ext(name))) && !startsAsText(file) {
			return nil, fmt.Errorf("the name says %s, but the file is empty or its start is damaged; fetch or make it again", format.name)
		}
	}
	return file, nil
}

func endsAfter(r *bufio.Reader, n int) bool {
	head, _ := r.Peek(n + 1)
	return len(head) == n
}

// startsAsText tells a damaged archive from one that a download has already unpacked.
func startsAsText(r *bufio.Reader) bool {
	head, _ := r.Peek(512)
	return len(head) > 1 && strings.HasPrefix(http.DetectContentType(head), "text/")
}

// archive explains a decompressor's failures.
type archive struct {
	format  string
	content io.Reader
	err     error
}

func (a *archive) Read(p []byte) (n int, err error) {
	if a.err != nil {
		return 0, a.err
	}
	switch n, err = a.content.Read(p); {
	case err == nil || errors.Is(err, io.EOF):
		a.err = err
	case errors.Is(err, io.ErrUnexpectedEOF):
		a.err = fmt.Errorf("the %s data is cut short (%w); fetch or make the file again", a.format, err)
	case errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded):
		a.err = fmt.Errorf("the zstd data is damaged, or needs a window over the limit of %s; pipe it through zstd -dc --long=31", size(maxWindowBytes))
	default:
		a.err = fmt.Errorf("the %s data is damaged or cannot be read (%w); fetch or make the file again", a.format, err)
	}
	return n, a.err
}

// gzipMembers reads joined gzip files. The library's own way holds back the end of one
// until the next has begun, which on a pipe may be long.
type gzipMembers struct {
	file   *bufio.Reader
	member gzip.Reader
	inside bool
}

func (g *gzipMembers) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil {
		if !g.inside {
			if err := g.member.Reset(g.file); err != nil {
				return 0, err
			}
			g.member.Multistream(false)
		}
		n, err = g.member.Read(p)
		if g.inside = !errors.Is(err, io.EOF); !g.inside {
			err = nil
		}
	}
	return n, err
}

// foreignFormats are containers that would pass for lines of garbage. Each pattern is
// matched against the start of the first line, with every byte taken as one character.
var foreignFormats = []struct {
	pattern   *regexp.Regexp
	what, fix string
}{
	{regexp.MustCompile(`^\xfd7zXZ\x00`), "xz data", "pipe it through xz -dc"},
	{regexp.MustCompile(`^BZh[1-9]1AY&SY`), "bzip2 data", "pipe it through bzip2 -dc"},
	{regexp.MustCompile(`^\x04"M\x18`), "lz4 data", "pipe it through lz4 -dc"},
	{regexp.MustCompile(`^\x1f\x9d`), "data from compress", "pipe it through gzip -dc"},
	{regexp.MustCompile(`^(\x1f\x8b|\(\xb5/\xfd)`), "compressed twice", "unpack it once"},
	{regexp.MustCompile(`^PK\x03\x04`), "a zip archive or a spreadsheet", "pipe it through unzip -p, or save it as CSV"},
	{regexp.MustCompile(`^7z\xbc\xaf`), "a 7z archive", "unpack it"},
	{regexp.MustCompile(`^.{257}ustar(\x00|  \x00)`), "a tar archive", "unpack it, or pipe it through tar -xO"},
	{regexp.MustCompile(`^PAR1\x15`), "a Parquet file", "convert it to CSV or JSON Lines"},
}

// checkFormat refuses the first line of a file that is known not to be text.
func checkFormat(line []byte) error {
	var head bytes.Buffer
	for _, c := range line[:min(len(line), 512)] {
		head.WriteRune(rune(c))
	}
	for _, format := range foreignFormats {
		if format.pattern.Match(head.Bytes()) {
			return fmt.Errorf("this is %s, and only text, gzip and zstd are read; %s", format.what, format.fix)
		}
	}
	return nil
}
