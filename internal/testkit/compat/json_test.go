package compat

import (
	"encoding/json"
	"fmt"
	"testing"
)

// addJSON adds the path and the type of every value in a document.
func (f facts) addJSON(t *testing.T, source, document string) {
	var root any
	if err := json.Unmarshal([]byte(document), &root); err != nil {
		t.Fatalf("%s is not JSON: %v\n%s", source, err, document)
	}
	f.addValue(source+" has ", root)
}

func (f facts) addValue(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			f.addValue(path+"."+name, field)
		}
	case []any:
		for _, element := range value {
			f.addValue(path+"[]", element)
		}
	case nil: // says nothing of the type
	default:
		f[fmt.Sprintf("%s (%T)", path, value)] = true
	}
}

func loadReportBreaks(t *testing.T, release, today *tree) []string {
	read := func(r *tree) facts {
		f := facts{}
		for _, args := range [][]string{
			{"--duration", "300ms", "--vs-relay"},
			{"--chaos", "--kills", "1", "--cuts", "1", "--records", "20000"},
		} {
			f.addJSON(t, "loadtest --json", output(t, t.TempDir(), r.loadtest, append(args, "--json")...))
		}
		return f
	}
	return read(release).lost(read(today))
}
