package input

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// maxTitleLines is how far below a wrong header a message looks for the real one.
const maxTitleLines = 20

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

// readHeader starts a file. It returns io.EOF if the file has no rows.
func (t *table) readHeader(file string) error {
	t.parser = newParser(t, t.rules.delimiter)
	columns, err := t.readRow(MaxHeaderBytes)
	if errors.Is(err, errTooLong) {
		return fmt.Errorf("the header is over the limit of %s: %s; check it for an unclosed quote, or shorten its names",
			size(MaxHeaderBytes), quote(t.text()))
	}
	if err != nil {
		return t.explain(err, t.headerHint())
	}
	header := string(t.text())
	found := findColumn(columns, t.rules.name)
	switch {
	case len(found) == 0:
		return t.missingColumn(columns)
	case len(found) > 1:
		return fmt.Errorf("columns %d and %d are both called %q, ignoring case and spaces: %s; rename one",
			found[0], found[1], t.rules.name, list(columns))
	case t.header == "":
		t.header, t.headerFile = header, file
	case CanonicalHeader(header) != CanonicalHeader(t.header):
		return t.differentHeader(columns)
	}
	t.headerLine, t.columns, t.keyColumn = t.rowLine, len(columns), found[0]-1
	return nil
}

func (t *table) missingColumn(columns []string) error {
	hint := t.headerHint()
	if hint == "" && len(columns) == 1 {
		hint = t.rules.delimiterHint(t.text())
	}
	if hint == "" {
		hint = "; name one in --key csv:COLUMN, pass --skip-lines N if this line is a title, or use --key field:N if there is no header"
	}
	return fmt.Errorf("no column %q: split at %q, the header has %s: %s%s",
		t.rules.name, t.rules.delimiter, count(len(columns), "column"), list(columns), hint)
}

func (t *table) differentHeader(columns []string) error {
	first, _ := newParser(strings.NewReader(t.header), t.rules.delimiter).Read() // it has parsed before
	same := 0
	for same < min(len(first), len(columns)) && CanonicalHeader(first[same]) == CanonicalHeader(columns[same]) {
		same++
	}
	return fmt.Errorf("the header differs from that of %s from column %d on: here %s, there %s; "+
		"give all files the same columns in the same order, or send them to separate exchanges",
		t.headerFile, same+1, list(columns[same:]), list(first[same:]))
}

// headerHint returns the flags under which this line or one just below would be
// a header with the key column, or "". It looks only at text already read.
func (t *table) headerHint() string {
	if t.rowLen == 0 {
		return ""
	}
	delimiters := slices.Concat([]string{string(t.rules.delimiter)}, commonDelimiters)
	number := t.rowLine
	for line := range bytes.Lines(slices.Concat(t.row, t.lines.buffered())) {
		for i, delimiter := range delimiters {
			columns, err := newParser(bytes.NewReader(line), []byte(delimiter)).Read()
			if err != nil || len(findColumn(columns, t.rules.name)) == 0 {
				continue
			}
			flags := ""
			if number > t.rowLine {
				flags = fmt.Sprintf(" --skip-lines %d", number-1)
			}
			if i > 0 {
				flags += " " + delimiterFlag(delimiter)
			}
			return fmt.Sprintf("; line %d is a header with %q if you pass%s", number, t.rules.name, flags)
		}
		if number++; number > t.rowLine+maxTitleLines {
			break
		}
	}
	return ""
}
