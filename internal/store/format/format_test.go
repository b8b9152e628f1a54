package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// The golden files were packed from the tables in docs/stored-format.md, without this package.
// They never change: every release must open them.
const golden = "../testdata/v1"

func goldenFile(t testing.TB, kind Kind) []byte {
	paths, _ := filepath.Glob(filepath.Join(golden, "*."+string(kind)))
	if len(paths) != 1 {
		t.Fatalf("found %v", paths)
	}
	b, err := os.ReadFile(paths[0])
	if err != nil {
		t.Fatal(err)
	}
	return b
}

var goldenHeader = Header{
	Exchange: "visits", Run: "mönday", Incarnation: 0x1122334455667788, Lease: time.Hour, Grace: time.Minute, Label: "east",
	Declaration: frame.Declaration{Partitioner: 7, KeyType: 3, Producers: 2, Consumers: 3, KeyGroups: 32768, MaxRecordBytes: 1000, Schema: "who,where", CSVHeader: true},
}

type memory struct{ bytes []byte }

func (m *memory) WriteAt(b []byte, offset int64) (int, error) {
	m.bytes = append(m.bytes, make([]byte, max(0, int(offset)+len(b)-len(m.bytes)))...)
	return copy(m.bytes[offset:], b), nil
}

type block struct {
	channel int
	values  []string
}

// write returns a finished file. Region i brings it to 2(i+1) batches.
func write(bufferBytes int, regions ...[]block) ([]byte, Summary) {
	var file memory
	p, _ := Begin(&file, goldenHeader)
	for i, blocks := range regions {
		r := p.NewRegion(&file, make([]byte, bufferBytes))
		for _, b := range blocks {
			var records [][]byte
			for _, v := range b.values {
				records = append(records, frame.AppendRecord(nil, []byte(v[:1]), []byte(v)))
			}
			r.Block(b.channel, len(records), slices.Values(records))
		}
		_ = r.Close(uint64(2 * (i + 1)))
	}
	s, _ := p.Finish(&file)
	return file.bytes, s
}

var goldenRegions = [][]block{
	{{0, []string{"ann,/home", "ann,/cart"}}, {2, []string{"cy,/home"}}},
	{{2, []string{"cy,/help"}}, {2, []string{"dee,/a/path/that/is/longer/than/the/smallest/buffer/that/a/region/takes"}}},
}

func TestTheGoldenFileIsWhatIsWritten(t *testing.T) {
	for _, bufferBytes := range []int{64, 65, 100, 4096} {
		if got, _ := write(bufferBytes, goldenRegions...); !bytes.Equal(got, goldenFile(t, Data)) {
			t.Errorf("with a buffer of %d bytes, wrote\n%x", bufferBytes, got)
		}
	}
}

// read returns a range's blocks from the skip-th on, checking only what a daemon and its client would.
func read(file []byte, first, last int, skip uint64) (blocks []string, err error) {
	from := bytes.NewReader(file)
	_, l, err := ReadHeader(from)
	if err != nil {
		return nil, err
	}
	s, err := l.ReadSummary(from, from.Size())
	if err != nil {
		return nil, err
	}
	for c := l.NewCursor(from, s, min(first, l.Channels-1), min(last, l.Channels-1)); !c.Done(); {
		span, err := c.Next()
		if err != nil {
			return nil, err
		}
		n := min(skip, span.Blocks)
		if span, err = span.Skip(from, n); err == nil {
			skip, err = skip-n, new(Verifier).Span(from, l, span)
		}
		if err != nil {
			return nil, err
		}
		for in := io.NewSectionReader(from, span.Offset, span.Bytes); span.Blocks > 0; span.Blocks-- {
			f, _ := (&wire.Reader{MaxPayload: len(file)}).Read(in)
			b, _ := wire.ParseBlock(f.Payload)
			blocks = append(blocks, fmt.Sprintf("%d:%d:%q", b.Channel, b.Count, b.Body))
		}
	}
	return blocks, nil
}

func TestTheGoldenFileOpens(t *testing.T) {
	file := goldenFile(t, Data)
	h, l, err := ReadHeader(bytes.NewReader(file))
	check.Equal(t, err, nil)
	check.Equal(t, h, goldenHeader)
	s, err := new(Verifier).File(bytes.NewReader(file), int64(len(file)))
	check.Equal(t, err, nil)
	sizes, _ := l.ReadSizes(bytes.NewReader(file), s)
	check.Prints(t, fmt.Sprint(s.Records, s.Bytes, sizes), "5 120 [{2 24} {0 0} {3 96}]")

	blocks, _ := read(file, 0, 2, 0)
	check.Lines(t, blocks, "0:2:*ann,/home*ann,/cart*", "2:1:*cy,/home*", "2:1:*cy,/help*", "2:1:*dee,*")
	blocks, _ = read(file, 1, 2, 2)
	check.Lines(t, blocks, "2:1:*dee,*")
	blocks, _ = read(file, 1, 1, 0)
	check.Lines(t, blocks)
}

func TestADigestDependsOnRecordsAndTheirOrderAlone(t *testing.T) {
	digest := func(regions ...[]block) uint64 { _, s := write(64, regions...); return s.Digest }
	whole := digest([]block{{0, []string{"a", "b"}}, {1, []string{"c"}}})
	check.Equal(t, digest([]block{{0, []string{"a"}}}, []block{{0, []string{"b"}}, {1, []string{"c"}}}), whole)
	check.Equal(t, digest([]block{{0, []string{"b", "a"}}, {1, []string{"c"}}}) == whole, false)
	check.Equal(t, digest([]block{{0, []string{"a", "b"}}, {2, []string{"c"}}}) == whole, false)
}

func isRefusal(err error) bool {
	_, damaged := errors.AsType[Damage](err)
	_, later := errors.AsType[LaterVersion](err)
	return damaged || later
}

func TestEveryFlippedBitAndEveryTruncationIsFound(t *testing.T) {
	sound := goldenFile(t, Data)
	want, _ := read(sound, 0, 2, 0)
	var v Verifier
	try := func(what string, file []byte) {
		if _, err := v.File(bytes.NewReader(file), int64(len(file))); !isRefusal(err) {
			t.Fatalf("%s: verifying gave %v", what, err)
		}
		if got, err := read(file, 0, 2, 0); !isRefusal(err) && !slices.Equal(got, want) {
			t.Fatalf("%s: reading gave %q and %v", what, got, err)
		}
	}
	for at := range sound {
		try(fmt.Sprint("cut to ", at), sound[:at])
		for bit := range 8 {
			file := bytes.Clone(sound)
			file[at] ^= 1 << bit
			try(fmt.Sprint("flipped at ", at), file)
		}
	}
}

func TestALaterVersionIsNamed(t *testing.T) {
	file := goldenFile(t, Data)
	file[len(magic)] = Version + 1
	_, _, err := ReadHeader(bytes.NewReader(file))
	check.Equal(t, err, error(LaterVersion(Version+1)))
}

func TestAnUnfinishedFileResumesAtTheEndOfARegion(t *testing.T) {
	file := goldenFile(t, Data)
	for batches, ok := range []bool{true, false, true, false, true, false} {
		p, err := new(Verifier).Resume(bytes.NewReader(file), int64(len(file)), uint64(batches))
		if ok != (err == nil) {
			t.Fatalf("%d batches: %v", batches, err)
		}
		if ok {
			resumed := memory{bytes.Clone(file[:p.End])}
			_, _ = p.Finish(&resumed)
			if want, _ := write(64, goldenRegions[:batches/2]...); !bytes.Equal(resumed.bytes, want) {
				t.Errorf("%d batches: the file differs from one that was never interrupted", batches)
			}
		}
	}
}

func TestOnlyTheStoresOwnNamesParse(t *testing.T) {
	name := Name{KeyOf("../x", ""), 12, 1 << 63, 5}
	got, kind, ok := ParseName(name.With(Witness))
	check.Equal(t, ok && got == name && kind == Witness, true)
	for _, other := range []string{"", "notes.data", name.With("txt"), name.With(Data) + ".bak", name.With(Data) + " 2", "0" + name.With(Data), "ab-1-2-0000000000000005.data"} {
		if _, _, ok := ParseName(other); ok {
			t.Errorf("%q passed", other)
		}
	}
	check.Equal(t, KeyOf("a", "b") == KeyOf("ab", ""), false)
}

// FuzzFile lays a patch over a sound file, since a fuzzer would never find its checks.
func FuzzFile(f *testing.F) {
	sound := goldenFile(f, Data)
	want, _ := read(sound, 0, 2, 0)
	f.Add([]byte{}, uint16(0), uint16(0), uint8(0))
	f.Add(sound[100:200], uint16(250), uint16(3), uint8(2))
	f.Fuzz(func(t *testing.T, patch []byte, at, cut uint16, n uint8) {
		file := memory{bytes.Clone(sound[:len(sound)-int(cut)%len(sound)])}
		_, _ = file.WriteAt(patch, int64(at)%int64(len(sound)))
		reseal(file.bytes, n >= 128)
		from, v := bytes.NewReader(file.bytes), new(Verifier)
		_, resumeErr := v.Resume(from, from.Size(), uint64(n%8))
		_, verifyErr := v.File(from, from.Size())
		_, skipErr := read(file.bytes, int(n%3), 2, uint64(n/3%4))
		got, readErr := read(file.bytes, 0, 2, 0)
		for _, err := range []error{resumeErr, verifyErr, skipErr, readErr} {
			if err != nil && !isRefusal(err) {
				t.Errorf("damage passes for a failure of the disk: %v", err)
			}
		}
		if readErr == nil && n < 128 && !reflect.DeepEqual(got, want) {
			t.Errorf("read %q", got)
		}
	})
}

// reseal makes the first region's index pass its checks, whatever it says.
func reseal(file []byte, on bool) {
	l := goldenHeader.layout(len(goldenHeader.encode()))
	if start := int(l.Start); on && len(file) >= start+l.indexBytes() {
		l.seal(file[start:start+headBytes], l.Start)
		for at := start + headBytes; at < start+l.indexBytes(); at += entryBytes {
			l.seal(file[at:at+entryBytes], int64(at))
		}
	}
}

func FuzzName(f *testing.F) {
	f.Add(Name{Serial: 3}.With(Part))
	f.Fuzz(func(t *testing.T, s string) {
		if n, kind, ok := ParseName(s); ok && (n.With(kind) != s || filepath.Base(s) != s) {
			t.Errorf("%q passed as %v", s, n)
		}
	})
}
