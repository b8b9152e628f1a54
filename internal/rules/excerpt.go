package rules

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/csvname"
)

// firstDifference returns the offset in each schema at which the two part. In CSV headers it
// passes the columns that differ only in spelling.
func firstDifference(a, b frame.Declaration) (i, j int) {
	const delimiters = ",;\t|"
	x, y := a.Schema, b.Schema
	for a.CSVHeader && b.CSVHeader {
		m, n := strings.IndexAny(x[i:], delimiters)+1, strings.IndexAny(y[j:], delimiters)+1
		if m == 0 || n == 0 || !csvname.SameHeader(x[i:i+m], y[j:j+n]) {
			break
		}
		i, j = i+m, j+n
	}
	for i < len(x) && j < len(y) && x[i] == y[j] {
		i, j = i+1, j+1
	}
	return i, j
}

// excerpt quotes a schema, or of a long one the whole characters from shortly before an offset.
// It counts bytes, because two excerpts have to fit in one message.
func excerpt(schema string, at int) string {
	const most, before = 200, 60
	if len(schema) <= most {
		return strconv.Quote(schema)
	}
	start := characterStart(schema, max(at-before, 0))
	end := characterStart(schema, min(start+most, len(schema)))
	quoted := strconv.Quote(schema[start:end])
	if start > 0 {
		quoted = "..." + quoted
	}
	if end < len(schema) {
		quoted += "..."
	}
	return quoted
}

func characterStart(s string, at int) int {
	for least := max(at-utf8.UTFMax+1, 0); at > least && at < len(s) && !utf8.RuneStart(s[at]); {
		at--
	}
	return at
}
