// Package csvname says when two spellings of a column's name, or of a whole CSV header, mean
// the same. The rule for headers holds among one producer's files and between producers, so it
// is part of the wire protocol. The package is safe for concurrent use.
package csvname

import (
	"regexp"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Canonical drops case, stray spaces and differences in how accents are encoded.
func Canonical(name string) string {
	words := strings.FieldsFunc(name, func(c rune) bool { return c == ' ' || c == '\u00A0' })
	return norm.NFC.String(cases.Fold().String(strings.Join(words, " ")))
}

// SameHeader reports whether two headers differ only in quoting, in spaces around their names
// and in what Canonical drops. The order of the columns counts, and so does the delimiter,
// without the need to know which that is.
func SameHeader(a, b string) bool { return a == b || CanonicalHeader(a) == CanonicalHeader(b) }

var spacedPunctuation = regexp.MustCompile(` *([^\pL\pN ]) *`)

// CanonicalHeader is equal for the headers that [SameHeader] accepts.
func CanonicalHeader(header string) string {
	return spacedPunctuation.ReplaceAllString(Canonical(strings.ReplaceAll(header, `"`, "")), "$1")
}
