package input

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// savedForms returns a clean text as other programs and people would save it.
func savedForms(clean string) map[string]string {
	return map[string]string{
		"clean":            clean,
		"BOM":              "\uFEFF" + clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"no final newline": strings.TrimSuffix(clean, "\n"),
		"UTF-16LE":         inUTF16(binary.LittleEndian, clean),
		"UTF-16BE":         inUTF16(binary.BigEndian, clean),
	}
}

func tableForms(clean, delimiter string) map[string]string {
	header, rows, _ := strings.Cut(clean, "\n")
	padding := strings.Repeat(delimiter, strings.Count(header, delimiter)) + "\n"
	forms := savedForms(clean)
	forms["title"] = "Orders, by day\n\n" + clean
	forms["padded title"] = "Orders" + padding + padding + clean
	forms["empty rows"] = padding + header + "\n\n" + padding + rows + padding
	forms["upper-case header"] = strings.ToUpper(header) + "\n" + rows
	forms["spaced header"] = strings.ReplaceAll(header, delimiter, " "+delimiter+" ") + "\n" + rows
	for _, other := range commonDelimiters {
		if !strings.Contains(clean, other) {
			forms["delimiter "+other] = strings.ReplaceAll(clean, delimiter, other)
		}
	}
	return forms
}

func TestSamplesRouteAlikeHoweverSaved(t *testing.T) {
	cities := texts{"Zürich", "Lyon", "São Paulo", "Lyon", "Zürich"}
	for _, sample := range []struct {
		name, key, delimiter string
		keys                 texts
	}{
		{"orders.csv", "csv:city", ",", cities},
		{"stock.tsv", "csv:city", "\t", cities},
		{"events.jsonl", "json:user.city", "", texts{"Zürich", "Lyon", "Zürich", "São Paulo"}},
		{"access.txt", "field:2", "", texts{"/home", "/café", "/home", "/login"}},
	} {
		data, err := os.ReadFile(filepath.Join("testdata", sample.name))
		if err != nil {
			t.Fatal(err)
		}
		forms := savedForms(string(data))
		if sample.delimiter != "" {
			forms = tableForms(string(data), sample.delimiter)
		}
		for form, text := range forms {
			for packing, file := range map[string]string{"plain": text, "gzip": inGzip(text), "zstd": inZstd(text)} {
				keys, _, err := readAll(Config{Key: sample.key, Stdin: iotest.OneByteReader(strings.NewReader(file))})
				if err != nil || !slices.Equal(keys, sample.keys) {
					t.Errorf("%s, %s, %s: got %q, %v; want %q", sample.name, form, packing, keys, err, sample.keys)
				}
			}
		}
	}
}
