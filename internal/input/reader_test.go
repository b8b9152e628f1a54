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

// shelves is four rows without quoting, and two with it.
const shelves = "shelf\titem\nA\t\"tall lamp\nB\tdesk\nC\tpipe 2\"\nB\tchair"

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
	{"CSV quotes inside a cell", Config{Key: "csv:k"}, "v,k\n27\" monitor,5\"\n\"Heroes\" LP,\"a\" b", texts{`5"`, `"a" b`}, texts{`27" monitor,5"`, `"Heroes" LP,"a" b`}},
	{"raw TSV quotes inside a cell", Config{Key: "csv:k", Raw: true}, "v\tk\n27\" monitor\ta", texts{"a"}, texts{"27\" monitor\ta"}},
	{"TSV with no quoting", Config{Key: "csv:shelf", NoQuotes: true}, shelves, texts{"A", "B", "C", "B"}, strings.Split(shelves, "\n")[1:]},
	{"TSV with quoting", Config{Key: "csv:shelf", Quotes: true}, shelves, texts{"A", "B"}, texts{"A\t\"tall lamp\nB\tdesk\nC\tpipe 2\"", "B\tchair"}},
	{"TSV that is sound only with quoting", Config{Key: "csv:k"}, "v\tk\n\"a\nb\"\t\"c\td\"", texts{"c\td"}, texts{"\"a\nb\"\t\"c\td\""}},
	{"CSV address on two lines", Config{Key: "csv:k"}, "k,v\na,\"1 Main St\nSalem, OR\"", texts{"a"}, texts{"a,\"1 Main St\nSalem, OR\""}},
	{"CSV with no quoting", Config{Key: "csv:k", NoQuotes: true}, "v,k\n\"a,\"b\"", texts{`"b"`}, texts{`"a,"b"`}},
	{"no header", Config{Key: "csv:2", NoHeader: true}, "\"lamp, tall\",north,3\ndesk,\"south\",2", texts{"north", "south"}, nil},
	{"no header, semicolons", Config{Key: "csv:3", NoHeader: true}, "lamp;1,5;north", texts{"north"}, nil},
	{"no header, one column", Config{Key: "csv:1", NoHeader: true, Delimiter: ","}, "a\na", texts{"a", "a"}, nil},
	{"field after a quoted delimiter", Config{Key: "field:2", Delimiter: ","}, `"lamp, tall",north,3`, texts{"north"}, nil},
	{"field with no quoting", Config{Key: "field:2", Delimiter: "tab", NoQuotes: true}, "\"a\tb", texts{"b"}, nil},
	{"semicolons", Config{Key: "csv:city"}, "id;city\n1,5;Lyon", texts{"Lyon"}, texts{"1,5;Lyon"}},
	{"quoted bars", Config{Key: "csv:k"}, "\"v,w\"|\"k\"\n1|a", texts{"a"}, texts{"1|a"}},
	{"a comma has no rival", Config{Key: "csv:k"}, "k,v;k\na,1;b", texts{"a"}, texts{"a,1;b"}},
	{"titles", Config{Key: "csv:k"}, "sep=;\n\"Orders, \"all\nas of;May;;\n;;;\n\nu;v;w;k\n1;2;3;a", texts{"a"}, texts{"1;2;3;a"}},
	{"header on two lines", Config{Key: "csv:k"}, "Orders\n\"v\nkg\";k\n1;a", texts{"a"}, texts{"1;a"}},
	{"one column that holds its name", Config{Key: "csv:k"}, "k\nk", texts{"k"}, texts{"k"}},
	{"a pandas series", Config{Key: "csv:0"}, ",0\n0,5", texts{"5"}, texts{"0,5"}},
	{"lone CRs", Config{Key: "csv:k"}, "k,v\ra,1\rb,2\r", texts{"a", "b"}, texts{"a,1", "b,2"}},
	{"lone CRs, and LF in a cell", Config{Key: "csv:k"}, "k,v\ra,\"1\n2\"\rb,2", texts{"a", "b"}, texts{"a,\"1\n2\"", "b,2"}},
	{"regex", Config{Key: `regex:\d+`}, "a 12 3\n\n4", texts{"12", "", "4"}, nil},
	{"regex groups", Config{Key: `regex:user=(\w*)|id:(\d+)`, DefaultKey: "none"}, "a user=ann\nid:7\nuser=\nb", texts{"ann", "7", "", "none"}, nil},
	{"regex integer", Config{Key: `regex:#(\d+)`, KeyType: selector.Int64}, "a #007", texts{"7"}, nil},
	{"composite fields", Config{Key: "field:1", MoreKeys: texts{"field:2"}}, "a bc\nab c\n1:a 2", texts{"1:a2:bc", "2:ab1:c", "3:1:a1:2"}, nil},
	{"composite columns", Config{Key: "csv:state", MoreKeys: texts{"csv:zip"}}, "zip,state\n,a\na,", texts{"1:a0:", "0:1:a"}, texts{",a", "a,"}},
	{"composite column and regex", Config{Key: `regex:\d{4}`, MoreKeys: texts{"csv:k"}}, "day,k\n2024-05-01,a", texts{"4:20241:a"}, texts{"2024-05-01,a"}},
	{
		"composite JSON with a default", Config{Key: "json:u.id", MoreKeys: texts{"json:u.tags.0", "json:day"}, DefaultKey: "-"},
		`{"day":1.0,"u":{"tags":["x"],"id":"a"}}` + "\n" + `{"u":{"id":"a"}}`, texts{"1:a1:x1:1", "1:a1:-1:-"}, nil,
	},
	{
		"JSON as Python writes it", Config{Key: "json:k", DefaultKey: "-"},
		`{"a": NaN, "b": [Infinity, -Infinity], "c": "\ud800", "k": "x"}` + "\n" + `{"k": NaN}`, texts{"x", "-"}, nil,
	},
	{"JSON path past a NaN", Config{Key: "json:a.2"}, `{"b": -Infinity, "a": [NaN, Infinity, "x"]}`, texts{"x"}, nil},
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

func TestChoicesAreNoted(t *testing.T) {
	for _, c := range []struct{ key, text, want string }{
		{"csv:k", "k,v\n", ""},
		{"csv:k", "Orders\n\nk,v\n", `standard input: the header is on line 3, so the title above it is left out: "Orders"`},
		{"csv:2", "lamp,north,2\n", "standard input: line 1 is taken as the header, since it has the number in --key as a name; pass --no-header if it is a row"},
	} {
		got := ""
		if _, _, err := readText(Config{Key: c.key, Note: func(text string) { got += text }}, c.text); err != nil || got != c.want {
			t.Errorf("%q: got %q, %v; want %q", c.text, got, err, c.want)
		}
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
		{"", inGzip("a\n"), "a"},
		{"", inZstd("a\n"), "a"},
		{"csv:k", "Orders\nv;k\n1;a\n", "1;a"},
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
		if err != nil || strings.Contains(key, "csv:") || strings.HasPrefix(text, "\x1f\x8b") || strings.HasPrefix(text, "P*M\x18") || strings.HasPrefix(text, "(\xb5/\xfd") || strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
			return
		}
		got, want := strings.Join(values, "\n"), strings.TrimPrefix(text, "\uFEFF")
		if !slices.Equal(strings.Fields(got), strings.Fields(want)) {
			t.Fatalf("the values %q do not add up to the input", values)
		}
	})
}
