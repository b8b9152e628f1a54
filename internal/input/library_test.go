package input

import (
	"encoding/csv"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// Whatever encoding/csv reads, the splitter must read alike, however few cells it keeps.
func FuzzCellsAgreeWithLibrary(f *testing.F) {
	for _, seed := range (texts{"a,b", `one, two ,"th""ree, 3",,four and more, "5"`, "a longer cell,\"b\nc\",é", `,,,,,,,,,,"",`}) {
		f.Add(seed, uint8(2))
	}
	f.Fuzz(func(t *testing.T, text string, keep uint8) {
		library := csv.NewReader(strings.NewReader(text))
		library.TrimLeadingSpace = true
		want, err := library.Read()
		if err != nil || library.InputOffset() < int64(len(text)) || strings.Contains(text, "\r") || strings.Trim(text, "\n") != text {
			return
		}
		for i := range want {
			want[i] = strings.TrimSpace(want[i])
		}
		d, r, kept := dialect{[]byte(","), true}, row{text: []byte(text)}, min(1+int(keep), len(want))
		if err := d.split(&r, 1+int(keep), nil); err != nil || r.cells != len(want) || !slices.Equal(r.names(), want[:kept]) {
			t.Fatalf("got %d cells that start with %q, %v; want %q", r.cells, r.names(), err, want)
		}
	})
}

func FuzzJSONAgreesWithLibraries(f *testing.F) {
	for _, seed := range (texts{
		`{"a":{"b":-1.5e+3,"b":2}}`, `{"a":1,"a":{"b":"a longer \"text\" \u00e9 here!"}}`, `{"\u0061":{"b":true}}`, `[{"a":{"b":null}}]`,
		`{"a":{"b":01}}`, `{"a":{"b":1.}}`, `{"a":{"b":100.500},}`, "{\"a\":\"a tab\tin a string\"}", `{"a":"\x"}`, ` { "a" : { "b" : [ ] } } `,
	}) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if strings.Contains(line, "\n") || slices.ContainsFunc(notNumbers, func(word string) bool { return strings.Contains(line, word) }) {
			return
		}
		s := newJSONScanner([]keyPart{{kind: jsonKey, name: "a.b"}})
		err := s.scan([]byte(line))
		if valid := json.Valid([]byte(line)); valid != (err == nil) {
			t.Fatalf("got %v, but valid is %t", err, valid)
		}
		if err != nil || s.found[0] == nil {
			return
		}
		got, err := s.key(0, "a.b")
		want, wantErr := s.keyText(gjson.Get(line, "a.b"), "a.b")
		if string(s.found[0]) != gjson.Get(line, "a.b").Raw || string(got) != string(want) || (err == nil) != (wantErr == nil) {
			t.Fatalf("found %s, and got %q, %v; want %q, %v", s.found[0], got, err, want, wantErr)
		}
	})
}
