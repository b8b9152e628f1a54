package input

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"unicode/utf16"

	"github.com/shuffled-dev/shuffled/selector"
)

// readAll returns the keys, with integers in decimal, and the values up to the first error.
func readAll(cfg Config, paths ...string) (keys, values []string, err error) {
	r, err := Open(cfg, paths)
	if err != nil {
		return nil, nil, err
	}
	defer r.Close()
	for {
		key, value, err := r.Next()
		if errors.Is(err, io.EOF) {
			return keys, values, nil
		}
		if err != nil {
			return keys, values, err
		}
		values = append(values, string(value))
		switch {
		case key == nil:
		case cfg.KeyType == selector.Int32 && len(key) == 4:
			keys = append(keys, strconv.Itoa(int(int32(binary.BigEndian.Uint32(key)))))
		case cfg.KeyType == selector.Int64 && len(key) == 8:
			keys = append(keys, strconv.FormatInt(int64(binary.BigEndian.Uint64(key)), 10))
		default:
			keys = append(keys, string(key))
		}
	}
}

func readText(cfg Config, text string) (keys, values []string, err error) {
	cfg.Stdin = strings.NewReader(text)
	return readAll(cfg)
}

func writeFiles(t *testing.T, texts ...string) []string {
	dir := t.TempDir()
	var paths []string
	for i, text := range texts {
		paths = append(paths, filepath.Join(dir, "part"+strconv.Itoa(i)))
		if err := os.WriteFile(paths[i], []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return paths
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

type texts = []string

var longLine = strings.Repeat("x", 2*readBytes+1)

// Where a case gives no values, they are the lines of its text.
var recordCases = []struct {
	name         string
	cfg          Config
	text         string
	keys, values texts
}{
	{"no key keeps blank lines", Config{}, "a\n\n \nb", nil, nil},
	{"line ends", Config{}, "a\r\nb\nc\r\r\nd\r", nil, texts{"a", "b", "c", "d"}},
	{"CR inside a later line", Config{}, "a\n1%\r2%", nil, nil},
	{"not UTF-8", Config{}, "\xff\x00caf\xe9\n\xfe", nil, nil},
	{"not UTF-8 after a BOM", Config{}, "\uFEFFcaf\xe9", nil, texts{"caf\xe9"}},
	{"raw", Config{Raw: true}, "\xff\xfea\rb\r\nc\r", nil, nil},
	{"skipped lines", Config{SkipLines: 2, MaxRecordBytes: 1}, "title\n\na", nil, texts{"a"}},
	{"longer than a read", Config{}, "a\n" + longLine + "\nb", nil, nil},
	{"at the limit", Config{MaxRecordBytes: len(longLine)}, longLine + "\r\n", nil, texts{longLine}},
	{"line", Config{Key: "line", MaxRecordBytes: 8}, " a b\n\n ", texts{" a b", "", " "}, nil},
	{"bytes", Config{Key: "line", KeyType: selector.Bytes}, "caf\xe9", texts{"caf\xe9"}, nil},
	{"blanks", Config{Key: "field:2"}, "a b c\n \ta \t bb\n\n \n# CL 1", texts{"b", "bb", "", "", "CL"}, nil},
	{"delimiter", Config{Key: "field:2", Delimiter: ";"}, "a; b;c\n;;\n\"a\";d", texts{" b", "", "d"}, nil},
	{"tab", Config{Key: "field:2", Delimiter: "tab"}, "a b\tc d", texts{"c d"}, nil},
	{"escaped tab", Config{Key: "field:2", Delimiter: `\t`}, "\tc", texts{"c"}, nil},
	{"wide delimiter", Config{Key: "field:2", Delimiter: "§"}, "a§b§c", texts{"b"}, nil},
	{"raw quotes", Config{Key: "field:2", Delimiter: ",", Raw: true}, `"a,b`, texts{"b"}, nil},
	{"default field", Config{Key: "field:2", DefaultKey: "none"}, "a\nb c", texts{"none", "c"}, nil},
	{"int32", Config{Key: "line", KeyType: selector.Int32}, "+42\n 042 \n42.00\n-2147483648", texts{"42", "42", "42", "-2147483648"}, nil},
	{"integer keys skip blank lines", Config{Key: "field:1", KeyType: selector.Int64}, "\n-1 a\n \n", texts{"-1"}, texts{"-1 a"}},
	{
		"JSON numbers", Config{Key: "json:k"},
		`{"k":42}` + "\n" + `{"k":"42"}` + "\n" + `{"k":42.0}` + "\n" + `{"k":4.2E+1}` + "\n" + `{"k":"42.0"}` + "\n" +
			`{"k":-0}` + "\n" + `{"k":1.50}` + "\n" + `{"k":9007199254740993.0}`,
		texts{"42", "42", "42", "42", "42.0", "0", "1.5", "9007199254740993"}, nil,
	},
	{
		"JSON integers", Config{Key: "json:k", KeyType: selector.Int64},
		`{"k":"42"}` + "\n" + `{"k":420e-1}` + "\n" + `{"k":9223372036854775807}`, texts{"42", "42", "9223372036854775807"}, nil,
	},
	{
		"JSON strings", Config{Key: "json:k"},
		`{"k":"é/😀"}` + "\n" + `{"\u006b":"\u00e9\/\ud83d\ude00"}` + "\n" + `{"k":""}` + "\n" + `{"k":true}`,
		texts{"é/😀", "é/😀", "", "true"}, nil,
	},
	{"JSON paths", Config{Key: `json:a.1.b\.c`}, `{"a":[0,{"b.c":"x"}]}`, texts{"x"}, nil},
	{"JSON skips blank lines", Config{Key: "json:k"}, "\n{\"k\":1}\n \n", texts{"1"}, texts{`{"k":1}`}},
	{"JSON default", Config{Key: "json:k", KeyType: selector.Int32, DefaultKey: "-1"}, "{}\n{\"k\":null}", texts{"-1", "-1"}, nil},
	{
		"CSV rows stay as written", Config{Key: "csv:k"}, "v,k\r\n\"a\r\n\r\nb\",\"x\"\"y\"\r\n1, \"z\"\r\n2, z \r\n3,\r\n",
		texts{`x"y`, "z", "z", ""}, texts{"\"a\r\n\r\nb\",\"x\"\"y\"", `1, "z"`, "2, z ", "3,"},
	},
	{"CSV empty first key", Config{Key: "csv:k"}, "k,v\n,1", texts{""}, texts{",1"}},
	{"CSV blank rows", Config{Key: "csv:k"}, ",\n\nk,v\n,,,\n \n\"\", \na,1\n,\n", texts{"a"}, texts{"a,1"}},
	{"CSV lenient names", Config{Key: "csv:Größe kg"}, "v, GRO\u0308SSE  KG \n1,a", texts{"a"}, texts{"1,a"}},
	{"CSV with tabs", Config{Key: "csv:k", Delimiter: "tab"}, "u\tv\tk\n\t\ta", texts{"a"}, texts{"\t\ta"}},
	{"CSV title", Config{Key: "csv:k", SkipLines: 1}, "5\" disks\nk,v\na,1", texts{"a"}, texts{"a,1"}},
	{"CSV header over the record limit", Config{Key: "csv:k", MaxRecordBytes: 4}, "k,value\na,1", texts{"a"}, texts{"a,1"}},
	{"CSV long row", Config{Key: "csv:k"}, "k,v\na," + longLine, texts{"a"}, texts{"a," + longLine}},
	{"CSV default", Config{Key: "csv:k", KeyType: selector.Int32, DefaultKey: "0"}, "k,v\n,1", texts{"0"}, texts{",1"}},
	{"CSV header alone", Config{Key: "csv:k"}, "k,v", nil, texts{}},
	{"empty", Config{Key: "csv:k"}, "", nil, texts{}},
}

func TestRecords(t *testing.T) {
	for _, c := range recordCases {
		t.Run(c.name, func(t *testing.T) {
			want := c.values
			if want == nil {
				want = strings.Split(c.text, "\n")
			}
			keys, values, err := readText(c.cfg, c.text)
			if err != nil || !slices.Equal(keys, c.keys) || !slices.Equal(values, want) {
				t.Errorf("got %.80q, %.80q, %v; want %.80q, %.80q", keys, values, err, c.keys, want)
			}
		})
	}
}

func TestSamplesRouteAlikeHoweverSaved(t *testing.T) {
	samples := map[string]struct {
		key  string
		keys texts
	}{
		"orders.csv":   {"csv:city", texts{"Zürich", "Lyon", "São Paulo", "Lyon", "Zürich"}},
		"events.jsonl": {"json:user.city", texts{"Zürich", "Lyon", "Zürich", "São Paulo"}},
		"access.txt":   {"field:2", texts{"/home", "/café", "/home", "/login"}},
	}
	for name, sample := range samples {
		data, err := os.ReadFile(filepath.Join("testdata", name))
		if err != nil {
			t.Fatal(err)
		}
		clean := string(data)
		for form, text := range map[string]string{
			"clean":            clean,
			"BOM":              "\uFEFF" + clean,
			"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
			"no final newline": strings.TrimSuffix(clean, "\n"),
			"UTF-16LE":         inUTF16(binary.LittleEndian, clean),
			"UTF-16BE":         inUTF16(binary.BigEndian, clean),
		} {
			keys, _, err := readAll(Config{Key: sample.key, Stdin: iotest.OneByteReader(strings.NewReader(text))})
			if err != nil || !slices.Equal(keys, sample.keys) {
				t.Errorf("%s, %s: got %q, %v; want %q", name, form, keys, err, sample.keys)
			}
		}
	}
}

func TestSeveralFilesAreOneInput(t *testing.T) {
	paths := writeFiles(t, "", "title\nK,v\na,1", "title\nk,v\n", "\uFEFFtitle\r\n\"k\", V\r\nc,3\r\n")
	cfg := Config{Key: "csv:k", SkipLines: 1, Stdin: strings.NewReader("title\nk,v\nb,2")}
	_, values, err := readAll(cfg, slices.Insert(paths, 2, "-")...)
	if want := (texts{"a,1", "b,2", "c,3"}); err != nil || !slices.Equal(values, want) {
		t.Errorf("got %q, %v; want %q", values, err, want)
	}
}

func TestHeaderIsKnownBeforeTheFirstRecord(t *testing.T) {
	r, err := Open(Config{Key: "csv:k"}, writeFiles(t, "\n", "\uFEFF K ,\"v\"\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	if got, want := r.Header(), ` K ,"v"`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCanonicalHeader(t *testing.T) {
	for header, same := range map[string]bool{
		` "ID" , First  Name `: true,
		"id,firstname":         false,
		"first name,id":        false,
		"id;first name":        false,
		"id,first name,":       false,
	} {
		if got := CanonicalHeader(header) == CanonicalHeader("id,first name"); got != same {
			t.Errorf("%q: same is %t, want %t", header, got, same)
		}
	}
	if CanonicalHeader("caf\xe9") == CanonicalHeader("caf\xe8") {
		t.Error("bytes that are not UTF-8 lost their difference")
	}
}

// A reader that waits for more input deadlocks the bubble, which fails the test.
func TestRecordsAreNotHeldBack(t *testing.T) {
	for _, c := range []struct{ key, text, want string }{
		{"", "\n", ""},
		{"", "a\n", "a"},
		{"", "\xff\n", "\xff"},
		{"line", "\uFEFFa\r\n", "a"},
		{"line", inUTF16(binary.LittleEndian, "a\n"), "a"},
		{"json:k", "{\"k\":1}\n", `{"k":1}`},
		{"csv:k", "k\n\"a\nb\"\n", "\"a\nb\""},
	} {
		synctest.Test(t, func(t *testing.T) {
			stdin, pipe := io.Pipe()
			defer pipe.Close()
			go func() { _, _ = io.WriteString(pipe, c.text) }()
			r, err := Open(Config{Key: c.key, Stdin: stdin}, nil)
			if err != nil {
				t.Fatal(err)
			}
			if _, value, err := r.Next(); err != nil || string(value) != c.want {
				t.Errorf("%q: got %q, %v; want %q", c.text, value, err, c.want)
			}
		})
	}
}

func TestProgressCountsFileBytes(t *testing.T) {
	paths := writeFiles(t, "a\nb\n", inUTF16(binary.BigEndian, "c\n"))
	for wantTotal, paths := range map[int64][]string{10: paths, -1: append(texts{"-"}, paths...)} {
		r, err := Open(Config{Stdin: strings.NewReader("")}, paths)
		if err != nil {
			t.Fatal(err)
		}
		early := make(chan int64)
		go func() { _, total := r.Progress(); early <- total }()
		for err == nil {
			_, _, err = r.Next()
		}
		if read, total := r.Progress(); read != 10 || total != wantTotal || <-early != wantTotal {
			t.Errorf("got %d of %d, want 10 of %d", read, total, wantTotal)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, c := range recordCases {
		if len(c.text) < 1<<10 {
			f.Add(c.text, c.cfg.Key, c.cfg.Delimiter, uint8(c.cfg.KeyType), uint8(200))
		}
	}
	for _, c := range errorCases {
		if len(c.text) < 1<<10 {
			f.Add(c.text, c.cfg.Key, c.cfg.Delimiter, uint8(c.cfg.KeyType), uint8(c.cfg.MaxRecordBytes))
		}
	}
	f.Fuzz(func(t *testing.T, text, key, delimiter string, keyType, limit uint8) {
		cfg := Config{Key: key, Delimiter: delimiter, KeyType: selector.KeyType(keyType % 4), MaxRecordBytes: int(limit)}
		keys, values, err := readText(cfg, text)

		cfg.Stdin = iotest.OneByteReader(strings.NewReader(text))
		slowKeys, slowValues, slowErr := readAll(cfg)
		if !slices.Equal(keys, slowKeys) || !slices.Equal(values, slowValues) || (err == nil) != (slowErr == nil) {
			t.Fatalf("at once: %q, %q, %v; byte by byte: %q, %q, %v", keys, values, err, slowKeys, slowValues, slowErr)
		}
		if err != nil || strings.HasPrefix(key, "csv:") || strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
			return
		}
		got, want := strings.Join(values, "\n"), strings.TrimPrefix(text, "\uFEFF")
		if !slices.Equal(strings.Fields(got), strings.Fields(want)) {
			t.Fatalf("the values %q do not add up to the input", values)
		}
	})
}
