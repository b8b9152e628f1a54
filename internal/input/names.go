package input

import (
	"regexp"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

var spacedPunctuation = regexp.MustCompile(` *([^\pL\pN ]) *`)

// CanonicalHeader returns a form that two CSV headers share when they differ
// only in case, quoting and spaces around their names. It keeps the order of
// the columns and the delimiter, without needing to know which that is. The
// form is for comparing: it is not always valid CSV, and may be longer than
// the header.
func CanonicalHeader(header string) string {
	return spacedPunctuation.ReplaceAllString(canonicalName(strings.ReplaceAll(header, `"`, "")), "$1")
}

// canonicalName drops case, stray spaces and differences in how accents are encoded.
func canonicalName(name string) string {
	words := strings.FieldsFunc(name, func(c rune) bool { return c == ' ' || c == '\u00A0' })
	return norm.NFC.String(cases.Fold().String(strings.Join(words, " ")))
}

// findColumn returns the positions, from 1, of the columns called name.
func findColumn(columns []string, name string) []int {
	var found []int
	name = canonicalName(strings.TrimSpace(name))
	for i, column := range columns {
		if canonicalName(strings.TrimSpace(column)) == name {
			found = append(found, i+1)
		}
	}
	return found
}
