package input

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/shuffled-dev/shuffled/selector"
)

var errorCases = []struct {
	name string
	cfg  Config
	text string
	want texts
}{
	{"unknown key form", Config{Key: "city"}, "", texts{`"city"`, "csv:COLUMN"}},
	{"field zero", Config{Key: "field:0"}, "", texts{`"field:0"`, "from 1"}},
	{"long delimiter", Config{Key: "field:1", Delimiter: "::"}, "", texts{`"::"`, "one character"}},
	{"unused delimiter", Config{Delimiter: ","}, "", texts{"needs --key"}},
	{"unused default", Config{DefaultKey: "a"}, "", texts{"needs --key"}},
	{"bad default", Config{Key: "line", KeyType: selector.Int32, DefaultKey: "a"}, "", texts{"--default-key", "int32"}},
	{"bad pattern", Config{Key: "regex:a("}, "", texts{`"regex:a("`, "missing closing )"}},
	{"lookbehind", Config{Key: "regex:(?<=a)b"}, "", texts{"no lookaround"}},
	{"empty pattern", Config{Key: "regex:"}, "", texts{"regex:PATTERN"}},
	{"composite integer", Config{Key: "field:1", MoreKeys: texts{"field:2"}, KeyType: selector.Int32}, "", texts{"2 parts", "--key-type"}},
	{"rows and lines", Config{Key: "csv:k", MoreKeys: texts{"json:k"}}, "", texts{"cannot join"}},
	{"name with no header", Config{Key: "csv:k", NoHeader: true}, "", texts{"takes a number"}},
	{"unused no-header", Config{NoHeader: true}, "", texts{"needs --key"}},
	{"unused no-quotes", Config{NoQuotes: true}, "", texts{"need --key"}},
	{"both quotes flags", Config{Key: "csv:k", Quotes: true, NoQuotes: true}, "", texts{"contradict"}},
	{"negative skip", Config{SkipLines: -1}, "", texts{"--skip-lines is -1"}},
	{"negative limit", Config{MaxRecordBytes: -1}, "", texts{"--max-record is -1"}},

	{"mixed line ends", Config{}, "a\rb\nc", texts{"standard input, line 1:", "lone CR", `"a\rb"`, "--raw"}},
	{"xz", Config{}, "\xfd7zXZ\x00\x00\x04", texts{"xz -dc"}},
	{"tar in gzip", Config{}, inGzip("a.csv" + strings.Repeat("\x00", 252) + "ustar\x0000"), texts{"tar archive"}},
	{"gzip twice", Config{}, inGzip(inGzip("a")), texts{"compressed twice"}},
	{"no match", Config{Key: `regex:\d`}, "1\nb", texts{"line 2:", `"b"`, "--default-key"}},
	{"missing part", Config{Key: "field:1", MoreKeys: texts{"field:2"}}, "a", texts{"no field 2"}},
	{"open quote in a field", Config{Key: "field:2", Delimiter: ","}, `"a,b`, texts{"field 1", "csv:2 --no-header", "--no-quotes"}},
	{"quoted tab in a field", Config{Key: "field:2", Delimiter: "tab"}, "\"a\tb\"\tc", texts{"--no-quotes"}},
	{"long line", Config{MaxRecordBytes: 3}, "abc\nabcd\n", texts{"line 2:", "3 bytes", `"abcd"`, "--max-record"}},
	{"long skipped line", Config{MaxRecordBytes: 3, SkipLines: 1}, longLine, texts{"line 1:", "skipped", `xx"...`}},
	{"line counts twice", Config{Key: "line", MaxRecordBytes: 5}, "abc", texts{"is 6 bytes", "twice", "5 bytes", "--max-record"}},
	{"key counts", Config{Key: "field:1", KeyType: selector.Int64, MaxRecordBytes: 8}, "1", texts{"8 of key and 1 of value"}},
	{"not UTF-8", Config{Key: "line"}, "caf\xe9", texts{`"caf\xe9"`, "--key-type bytes"}},
	{"not an integer", Config{Key: "line", KeyType: selector.Int64, DefaultKey: "0"}, "1\n\n4.50", texts{"line 3:", `"4.50"`, "--key-type string"}},
	{"out of range", Config{Key: "line", KeyType: selector.Int32}, "2147483648", texts{"2147483647", "--key-type int64"}},
	{"missing field", Config{Key: "field:3"}, "a b c\n\x1b b \n", texts{"line 2:", "2 fields", `"\x1b b "`, "--default-key"}},
	{"no delimiter given", Config{Key: "field:2"}, "a;b,c;d", texts{"--delimiter ';'"}},
	{"wrong delimiter", Config{Key: "field:1", Delimiter: ","}, "a\tb", texts{"--delimiter tab"}},

	{"null", Config{Key: "json:k"}, `{"k":null}`, texts{"is null", "--default-key"}},
	{"object", Config{Key: "json:k"}, `{"k":{"id":1}}`, texts{"an object", `"id"`}},
	{"array", Config{Key: "json:k"}, `{"k":[1]}`, texts{"an array", "json:k.0"}},
	{"missing member", Config{Key: "json:u.ID"}, `{"u":{"id":1,"x":2}}`, texts{`members of "u" are "id", "x"`}},
	{"scalar line", Config{Key: "json:k"}, "42", texts{"not an object"}},
	{"cut off", Config{Key: "json:k"}, "{\"k\":1}\n{\"k\":1,", texts{"line 2:", "one JSON value"}},
	{"NaN as the key", Config{Key: "json:k"}, `{"k":NaN}`, texts{"NaN or infinite", "--default-key"}},
	{"bare word", Config{Key: "json:k"}, `{"k":1,"v":None}`, texts{"character 'N' at byte 12", "fix or remove"}},
	{"deep nesting", Config{Key: "json:k"}, strings.Repeat(`{"a":`, maxDepth+1), texts{"levels of nesting"}},
	{"two values", Config{Key: "json:k"}, `{"k":1}{"k":2}`, texts{"one JSON value"}},
	{"pretty-printed", Config{Key: "json:k"}, "{\n\"k\":1\n}", texts{"line 1:", "jq -c ."}},
	{"array file", Config{Key: "json:k", DefaultKey: "a"}, `[{"k":1}]`, texts{"jq -c '.[]'"}},
	{"pretty array file", Config{Key: "json:k"}, "[\n{\"k\":1}\n]", texts{"jq -c '.[]'"}},
	{"long array file", Config{Key: "json:k", MaxRecordBytes: 4}, `[{"k":1}]`, texts{"jq -c '.[]'"}},
	{"huge exponent", Config{Key: "json:k"}, `{"k":1e99999999999999999999}`, texts{"exponent beyond 400"}},

	{"wrong column", Config{Key: "csv:town"}, "id,city\n1,a", texts{"line 1:", `"town"`, `"id", "city"`}},
	{"ambiguous column", Config{Key: "csv:k"}, "k,v, K", texts{"columns 1 and 3"}},
	{"title like the column", Config{Key: "csv:k"}, "K\nk,v\n", texts{"line 2:", "--skip-lines 1"}},
	{"padded title like the column", Config{Key: "csv:k"}, "K;\nv;k\n1;a", texts{"line 2:", "could be the header", "--skip-lines 1"}},
	{"title like a row", Config{Key: "csv:k"}, "\nOrders,May\nk,v\n", texts{"line 2:", `"Orders", "May"`, "--skip-lines 2"}},
	{"title above one column", Config{Key: "csv:k"}, "Orders\nk\na", texts{"line 1:", "--skip-lines 1"}},
	{"value for a column", Config{Key: "csv:Lyon"}, "id,city\n1,Lyon\n2,Porto", texts{"line 1:", `no column "Lyon"`}},
	{"value inside a cell for a column", Config{Key: "csv:b"}, "id,tags\n1,a|b|c", texts{"line 1:", `no column "b"`}},
	{"one of two columns", Config{Key: "csv:k", MoreKeys: texts{"csv:zip"}}, "k;v\n", texts{`no column "zip"`, `"k", "v"`}},
	{"two delimiters", Config{Key: "csv:k"}, "k;v\tk\n", texts{"--delimiter tab or --delimiter ';'"}},
	{"delimiter given", Config{Key: "csv:k", Delimiter: ","}, "k;v\n", texts{"try --delimiter ';'"}},
	{"number for a column", Config{Key: "csv:2"}, "\"lamp, tall\",north,3\ndesk,south,2", texts{"line 1:", "pass --no-header"}},
	{"no header, two delimiters", Config{Key: "csv:2", NoHeader: true}, "1,5;Lyon", texts{"--delimiter ',' or --delimiter ';'"}},
	{"no header, a title", Config{Key: "csv:1", NoHeader: true}, "Orders\na;1", texts{"--skip-lines 1"}},
	{"no header, a short row", Config{Key: "csv:1", NoHeader: true}, "a,1\nb", texts{"line 2:", "the first row of standard input has 2"}},
	{"TSV quotes that may be text", Config{Key: "csv:shelf", Delimiter: "tab"}, shelves, texts{"lines 2 to 4", "--no-quotes", "--quotes"}},
	{"TSV quotes in two columns", Config{Key: "csv:k"}, "k\tv\n1\t\"a\nb\"\t2", texts{"line 2:", "--no-quotes"}},
	{"text after a quote", Config{Key: "csv:k"}, "k,v\n\"a,b\"c", texts{"line 2:", "after its closing quote", "--no-quotes"}},
	{"short row", Config{Key: "csv:k"}, "k,v\n\"a\nb\",1\n\n,\nc\n", texts{"line 6:", "1 field but", "has 2", `"c"`}},
	{"long row", Config{Key: "csv:k"}, "k,v\na,1,5\n", texts{"3 fields", "quote any field"}},
	{"unclosed quote", Config{Key: "csv:k"}, "k,v\na,\"1\nb,2\n", texts{"line 2:", "never closed", "--no-quotes"}},
	{"repeated header", Config{Key: "csv:k"}, "k,v\na,1\n\uFEFFk,v\n", texts{"line 3:", "header appears again"}},
	{"empty integer", Config{Key: "csv:k", KeyType: selector.Int32}, "k,v\n,1", texts{"empty", "--default-key"}},
	{"long header", Config{Key: "csv:k"}, "k," + longLine, texts{"header", "64 KiB"}},
}

func checkError(t *testing.T, err error, want ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", want)
	}
	t.Log(err)
	for _, part := range want {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q", part)
		}
	}
}

func TestErrorsSayWhereWhatAndHow(t *testing.T) {
	for _, c := range errorCases {
		t.Run(c.name, func(t *testing.T) {
			_, _, err := readText(c.cfg, c.text)
			checkError(t, err, c.want...)
		})
	}
}

func TestAListInOneKeyIsToldToRepeatTheFlag(t *testing.T) {
	for _, c := range []struct {
		cfg        Config
		text, want string
	}{
		{Config{Key: "csv:id,city"}, "id,city\n1,a\n", "--key csv:id --key csv:city"},
		{Config{Key: "csv:id,city", Delimiter: ","}, "id,city\n1,a\n", "--key csv:id --key csv:city"},
		{Config{Key: "csv:id, csv:City"}, "id;n;city\n1;2;a\n", "--key csv:id --key csv:City"},
		{Config{Key: "csv:id,Ann's $"}, "id\tAnn's $\n", `--key csv:id --key 'csv:Ann'\''s $'`},
		{Config{Key: "csv:1,3", NoHeader: true}, "", "--key csv:1 --key csv:3"},
		{Config{Key: "field:1,2"}, "", "--key field:1 --key field:2"},
		{Config{Key: "json:a,b"}, `{"a":1}`, "--key json:a --key json:b"},
		{Config{Key: "json:a,u.b", DefaultKey: "none"}, `{"a":1,"u":{"b":2}}`, "--key json:a --key json:u.b"},
	} {
		_, _, err := readText(c.cfg, c.text)
		if checkError(t, err, "repeat --key: "+c.want); strings.Contains(err.Error(), "--delimiter") {
			t.Errorf("%s: the delimiter is blamed", c.cfg.Key)
		}
	}
}

func TestANameMayHaveAComma(t *testing.T) {
	for _, c := range []struct {
		cfg        Config
		text, note string
	}{
		{Config{Key: "json:a,b"}, `{"a":1,"b":2,"a,b":"x,y"}`, ""},
		{Config{Key: "csv:a,b"}, "\"a,b\"\n\"x,y\"", ""},
		{Config{Key: "csv:a,b"}, "a,b;c\nx,y;z", ""},
		{Config{Key: "csv:a,b", Delimiter: "tab"}, "a,b\nx,y", "each row is one column; if it has 2, pass --delimiter ','"},
	} {
		note := ""
		c.cfg.Note = func(text string) { note += text }
		keys, _, err := readText(c.cfg, c.text)
		if err != nil || len(keys) != 1 || keys[0] != "x,y" || !strings.Contains(note, c.note) || c.note == "" && note != "" {
			t.Errorf("%q: got %q, the note %q and %v", c.text, keys, note, err)
		}
	}
}

func TestARaggedRowBlamesATitleOnlyIfThereCouldBeOne(t *testing.T) {
	named, numbered := Config{Key: "csv:id"}, Config{Key: "csv:1", NoHeader: true}
	for _, c := range []struct {
		cfg   Config
		files texts
		title bool
	}{
		{named, texts{"id,c\n1,a\nTotal\n"}, false},
		{named, texts{"id,c\nTotal;5\n"}, false},
		{named, texts{"id,c\n1,a\nid,b,c\n"}, false},
		{named, texts{"id,May\nid,b,c\n1,2,3\n"}, true},
		{numbered, texts{"1,a\nTotal\n"}, false},
		{numbered, texts{"1,a\n2,b\n3,c,d\n"}, false},
		{numbered, texts{"1,a\n", "2,b,c\n"}, false},
		{numbered, texts{"Orders, May\n1,a,b\n"}, true},
	} {
		_, _, err := readAll(c.cfg, writeFiles(t, c.files...)...)
		checkError(t, err, "the row has")
		if strings.Contains(err.Error(), "--skip-lines 1") != c.title || strings.Contains(err.Error(), "--delimiter") {
			t.Errorf("%q: got %v", c.files, err)
		}
	}
}

func TestHeadersMustAgree(t *testing.T) {
	paths := writeFiles(t, "k,a,b\n1,2,3\n", "\nk,b,a\n")
	_, _, err := readAll(Config{Key: "csv:k"}, paths...)
	checkError(t, err, paths[1]+", line 2:", paths[0], "column 2", `here "b", "a"`)
	_, _, err = readAll(Config{Key: "csv:k"}, writeFiles(t, "k,a\n", "k;a\n")...)
	checkError(t, err, `the delimiter is ";"`)
}

func TestOpenChecksEveryFile(t *testing.T) {
	dir := t.TempDir()
	if _, err := Open(Config{}, append(writeFiles(t, "a\n"), filepath.Join(dir, "gone"))); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want ErrNotExist", err)
	}
	_, err := Open(Config{}, []string{"-", dir})
	checkError(t, err, dir, "directory")
}

func TestEndlessRecordsAreRefused(t *testing.T) {
	for _, c := range []struct{ key, start, repeated, want string }{
		{"", "a\n", "x", "the line is over"},
		{"csv:k", "k\n", "x", "the line is over"},
		{"csv:k", "k\n\"", "x\n", "still open"},
		{"csv:k", "k\n\"", "\n", "still open"},
	} {
		_, _, err := readAll(Config{Key: c.key, MaxRecordBytes: 1 << 10, Stdin: io.MultiReader(strings.NewReader(c.start), repeat(c.repeated))})
		checkError(t, err, "line 2:", c.want, "1024 bytes", "--max-record")
	}
}

func TestFailedReadIsNotTheEndOfInput(t *testing.T) {
	broken := errors.New("broken")
	for _, key := range (texts{"", "csv:k"}) {
		r, err := Open(Config{Key: key, SkipLines: 1, Stdin: io.MultiReader(strings.NewReader("title\nk\nhalf"), iotest.ErrReader(broken))}, nil)
		for err == nil {
			var value []byte
			if _, value, err = r.Next(); string(value) == "half" {
				t.Errorf("key %q: got the unfinished line", key)
			}
		}
		if _, _, again := r.Next(); !errors.Is(err, broken) || !errors.Is(again, broken) {
			t.Errorf("key %q: got %v, then %v", key, err, again)
		}
	}
}
