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
	{"negative skip", Config{SkipLines: -1}, "", texts{"--skip-lines is -1"}},
	{"negative limit", Config{MaxRecordBytes: -1}, "", texts{"--max-record is -1"}},

	{"lone CR", Config{}, "a\rb\r", texts{"standard input, line 1:", "lone CR", `"a\rb"`, "--raw"}},
	{"lone CR over the limit", Config{Key: "csv:k"}, "k\r" + longLine, texts{"line 1:", "lone CR"}},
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
	{"quoted delimiter", Config{Key: "field:2", Delimiter: ","}, `"a,b",c`, texts{"field 1", "csv:COLUMN"}},

	{"null", Config{Key: "json:k"}, `{"k":null}`, texts{"is null", "--default-key"}},
	{"object", Config{Key: "json:k"}, `{"k":{"id":1}}`, texts{"an object", `"id"`}},
	{"array", Config{Key: "json:k"}, `{"k":[1]}`, texts{"an array", "json:k.0"}},
	{"missing member", Config{Key: "json:u.ID"}, `{"u":{"id":1,"x":2}}`, texts{`members of "u" are "id", "x"`}},
	{"scalar line", Config{Key: "json:k"}, "42", texts{"not an object"}},
	{"cut off", Config{Key: "json:k"}, "{\"k\":1}\n{\"k\":1,", texts{"line 2:", "one JSON value"}},
	{"NaN", Config{Key: "json:k"}, `{"k":1,"v":NaN}`, texts{"character 'N'", "fix or remove"}},
	{"two values", Config{Key: "json:k"}, `{"k":1}{"k":2}`, texts{"one JSON value"}},
	{"pretty-printed", Config{Key: "json:k"}, "{\n\"k\":1\n}", texts{"line 1:", "jq -c ."}},
	{"array file", Config{Key: "json:k", DefaultKey: "a"}, `[{"k":1}]`, texts{"jq -c '.[]'"}},
	{"pretty array file", Config{Key: "json:k"}, "[\n{\"k\":1}\n]", texts{"jq -c '.[]'"}},
	{"long array file", Config{Key: "json:k", MaxRecordBytes: 4}, `[{"k":1}]`, texts{"jq -c '.[]'"}},
	{"huge exponent", Config{Key: "json:k"}, `{"k":1e99999999999999999999}`, texts{"exponent beyond 400"}},

	{"wrong column", Config{Key: "csv:town"}, "id,city\n1,a", texts{"line 1:", `"town"`, `"id", "city"`}},
	{"ambiguous column", Config{Key: "csv:k"}, "k,v, K", texts{"columns 1 and 3"}},
	{"semicolons", Config{Key: "csv:k"}, "k;v\n", texts{`"k;v"`, "pass --delimiter ';'"}},
	{"quoted semicolons", Config{Key: "csv:k"}, `"k";"v"`, texts{"pass --delimiter ';'"}},
	{"title", Config{Key: "csv:k"}, "Orders,\n\nk,v\n", texts{`"Orders"`, "pass --skip-lines 2"}},
	{"title and tabs", Config{Key: "csv:k", SkipLines: 1}, "a\nb\nk\tv\n", texts{"line 2:", "pass --skip-lines 2 --delimiter tab"}},
	{"title like the column", Config{Key: "csv:k"}, "K\nk,v\n", texts{"line 2:", "--skip-lines 1"}},
	{"short row", Config{Key: "csv:k"}, "k,v\n\"a\nb\",1\n\n,\nc\n", texts{"line 6:", "1 field but", "has 2", `"c"`}},
	{"long row", Config{Key: "csv:k"}, "k,v\na,1,5\n", texts{"3 fields", "quote any field"}},
	{"bare quote", Config{Key: "csv:k"}, "k,v\na,5\"\n", texts{"line 2:", "not quoted"}},
	{"unclosed quote", Config{Key: "csv:k"}, "k,v\na,\"1\nb,2\n", texts{"line 2:", "never closed"}},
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

func TestHeadersMustAgree(t *testing.T) {
	paths := writeFiles(t, "k,a,b\n1,2,3\n", "\nk,b,a\n")
	_, _, err := readAll(Config{Key: "csv:k"}, paths...)
	checkError(t, err, paths[1]+", line 2:", paths[0], "column 2", `here "b", "a"`)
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
