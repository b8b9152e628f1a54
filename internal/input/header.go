package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/shuffled-dev/shuffled/internal/csvname"
)

// reading is a row as one delimiter splits it.
type reading struct {
	dialect
	names []string // nil if it does not split
	err   error    // why not
}

// dialects returns those that a file may have, the usual one first.
func (t *table) dialects() []dialect {
	if t.rules.delimiter != nil {
		return []dialect{{t.rules.delimiter, t.quotes}}
	}
	var all []dialect
	for _, delimiter := range commonDelimiters {
		all = append(all, dialect{[]byte(delimiter), t.quotes})
	}
	return all
}

// peek returns the next row as d splits it, and leaves it unread.
func (t *table) peek(d dialect) reading {
	t.dialect = d
	defer t.lines.rewind()
	if err := t.readRow(MaxHeaderBytes, maxColumns); err != nil {
		return reading{dialect: d, err: err}
	}
	return reading{dialect: d, names: t.row.names()}
}

// skipBlankRows returns the next line that has a cell with text, and leaves it unread.
func (t *table) skipBlankRows(limit int) ([]byte, error) {
	for {
		line, err := t.lines.next(limit)
		if err != nil || !slices.ContainsFunc(t.dialects(), func(d dialect) bool { return d.isBlank(line) }) {
			t.lines.rewind()
			return line, err
		}
	}
}

// readHeader starts a file. It returns io.EOF if the file has no rows.
func (t *table) readHeader(file string) error {
	if t.rules.NoHeader {
		return t.readShape(file)
	}
	var titles []title
	var missing error // what is wrong with the first line, if no header follows
	for len(titles) <= maxTitleLines {
		line, err := t.skipBlankRows(MaxHeaderBytes)
		if missing != nil && (errors.Is(err, io.EOF) || errors.Is(err, errTooLong)) {
			break
		} else if err != nil {
			return t.explainHeader(err, line)
		}
		here := title{bytes.Clone(line), t.lines.first}
		found, widest, err := t.findHeader()
		switch {
		case err != nil:
			return err
		case found != nil && len(titles) > 0 && (t.keyIsNumber() || !t.areTitles(titles, here.text, found)):
			t.lines.first = titles[0].line
			return fmt.Errorf("%w; line %d is a header with it if you pass --skip-lines %d", missing, here.line, here.line-1)
		case found != nil:
			return t.takeHeader(file, found, titles)
		case missing == nil:
			missing = t.missingColumn(widest, here.text)
		}
		titles = append(titles, here)
		_, _ = t.lines.next(MaxHeaderBytes) // it has been read before
	}
	t.lines.first = titles[0].line
	return missing
}

// findHeader returns the reading of the next row that has the key's columns, if there is
// one, and the reading with the most columns. A comma that yields them has no rival.
func (t *table) findHeader() (found, widest *reading, err error) {
	for i, d := range t.dialects() {
		r := t.peek(d)
		if r.err != nil && !isQuotingFault(r.err) && !errors.Is(r.err, errTooLong) {
			return nil, nil, r.err
		}
		if i == 0 || len(r.names) > max(1, len(widest.names)) {
			widest = &r
		}
		switch {
		case t.absentColumn(r.names) != "":
		case i == 0:
			return &r, widest, nil
		case len(r.names) == 1: // the row does not have this delimiter
		case found != nil:
			return nil, nil, ambiguousDelimiter(found.dialect, d)
		default:
			found = &r
		}
	}
	return found, widest, nil
}

// findColumn returns the positions, from 1, of the columns called name.
func findColumn(columns []string, name string) []int {
	var found []int
	name = csvname.Canonical(strings.TrimSpace(name))
	for i, column := range columns {
		if csvname.Canonical(strings.TrimSpace(column)) == name {
			found = append(found, i+1)
		}
	}
	return found
}

// absentColumn returns a column of the key that is not among names, or "".
func (t *table) absentColumn(names []string) string {
	for _, part := range t.rules.parts {
		if part.kind == csvKey && len(findColumn(names, part.name)) == 0 {
			return part.name
		}
	}
	return ""
}

// keyIsNumber reports whether a COLUMN may have been meant as a position.
func (t *table) keyIsNumber() bool {
	return slices.ContainsFunc(t.rules.parts, func(p keyPart) bool { return p.kind == csvKey && p.number > 0 })
}

// takeHeader consumes the row that was found.
func (t *table) takeHeader(file string, found *reading, titles []title) error {
	t.dialect = found.dialect
	if err := t.readRow(MaxHeaderBytes, 0); err != nil {
		return err
	}
	if err := t.locateKey(found.names); err != nil {
		return err
	}
	if header := string(t.row.text); t.header == "" {
		t.header, t.headerFile = header, file
		if t.keyIsNumber() {
			t.rules.Note(fmt.Sprintf("%s: line %d is taken as the header, since it has the number in --key as a name; pass --no-header if it is a row", file, t.lines.first))
		}
		t.noteUnsplitHeader(found)
	} else if !csvname.SameHeader(header, t.header) {
		return t.differentHeader(found.names)
	}
	t.headerLine, t.columns, t.maybeTitle = t.lines.first, len(found.names), found.names[0] != "" && countFilled(found.names) == 1
	if len(titles) > 0 {
		t.rules.Note(fmt.Sprintf("%s: the header is on line %d, so the title above it is left out: %s", file, t.headerLine, quote(titles[0].text)))
	}
	return nil
}

// noteUnsplitHeader points out a key that matches only because the header was not split.
func (t *table) noteUnsplitHeader(found *reading) {
	if len(found.names) > 1 {
		return
	}
	for _, delimiter := range commonDelimiters {
		d := dialect{[]byte(delimiter), t.quotes}
		if names := d.splitText([]byte(t.header)); countFilled(names) > 1 {
			t.rules.Note(fmt.Sprintf("%s: the header has no %q, so each row is one column; if it has %d, pass %s, and %s",
				t.headerFile, found.delimiter, len(names), delimiterFlag(delimiter), repeatKeyFix("csv", names)))
			return
		}
	}
}

// locateKey sets where the key's columns are: among names, or without a header by number.
func (t *table) locateKey(names []string) error {
	t.keep = 0
	for i, part := range t.rules.parts {
		number := 0
		if part.kind == csvKey && t.rules.NoHeader {
			number = part.number
		} else if part.kind == csvKey {
			found := findColumn(names, part.name)
			if len(found) > 1 {
				return fmt.Errorf("columns %d and %d are both called %q, ignoring case and spaces: %s; rename one",
					found[0], found[1], part.name, list(names))
			}
			number = found[0]
		}
		t.keyColumns[i], t.keep = number-1, max(t.keep, number)
	}
	return nil
}

func ambiguousDelimiter(a, b dialect) error {
	return fmt.Errorf("the key's column is there whether the row is split at %q or at %q; pass %s or %s",
		a.delimiter, b.delimiter, delimiterFlag(string(a.delimiter)), delimiterFlag(string(b.delimiter)))
}

func (t *table) explainHeader(err error, text []byte) error {
	if errors.Is(err, errTooLong) {
		return fmt.Errorf("the header is over the limit of %s: %s; check it for an unclosed quote, or shorten its names",
			size(MaxHeaderBytes), quote(text))
	}
	t.row.text = text
	return t.explain(err)
}

func (t *table) missingColumn(r *reading, text []byte) error {
	if r.err != nil {
		return t.explainHeader(r.err, text)
	}
	name, hint := t.absentColumn(r.names), ""
	if len(r.names) == 1 {
		hint = delimiterHint(text, r.delimiter)
	}
	listed := listedParts("csv", name)
	if slices.ContainsFunc(listed, func(part string) bool { return len(findColumn(r.names, part)) > 0 }) {
		hint += "; " + repeatKeyFix("csv", listed)
	} else if _, err := strconv.Atoi(name); err == nil {
		hint += "; name one in --key csv:COLUMN, or pass --no-header if this line is a row"
	} else if hint == "" {
		hint = "; name one in --key csv:COLUMN, or use --key csv:N --no-header if this line is a row"
	}
	return fmt.Errorf("no column %q: split at %q, the header has %s: %s%s",
		name, r.delimiter, count(len(r.names), "column"), list(r.names), hint)
}

func (t *table) differentHeader(columns []string) error {
	first := t.splitText([]byte(t.header))
	if t.absentColumn(first) != "" {
		return fmt.Errorf("the delimiter is %q, and that of %s is not: %s; give all files the same one, or send them to separate exchanges",
			t.delimiter, t.headerFile, quote([]byte(t.header)))
	}
	same := 0
	for same < min(len(first), len(columns)) && csvname.SameHeader(first[same], columns[same]) {
		same++
	}
	return fmt.Errorf("the header differs from that of %s from column %d on: here %s, there %s; "+
		"give all files the same columns in the same order, or send them to separate exchanges",
		t.headerFile, same+1, list(columns[same:]), list(first[same:]))
}
