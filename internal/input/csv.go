package input

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// table reads CSV rows. It is also the source of its own parser, which it feeds
// one line at a time: that keeps each row as it was written, bounds its size
// and never waits for a line beyond it.
type table struct {
	rules  *rules
	lines  *lines
	parser *csv.Reader

	header     string // of the first file that has one
	headerFile string
	headerLine int // in the current file
	columns    int
	keyColumn  int

	row     []byte // the lines of the current row, with their line ends
	rowLen  int    // of row without its last line end
	rowLine int    // where the row starts; 0 before the first of a file
	limit   int    // on rowLen
	fed     []byte // the last line, ending in a plain LF
	unread  []byte // what the parser has yet to take of fed
	key     []byte
}

func newParser(src io.Reader, delimiter []byte) *csv.Reader {
	p := csv.NewReader(src)
	p.Comma, _ = utf8.DecodeRune(delimiter)
	p.TrimLeadingSpace = !unicode.IsSpace(p.Comma) // or it would swallow empty cells
	p.FieldsPerRecord = -1
	p.ReuseRecord = true
	return p
}

// Read implements io.Reader for the parser.
func (t *table) Read(p []byte) (int, error) {
	for len(t.unread) == 0 {
		if len(t.row) == 0 {
			t.rowLine = t.lines.number + 1
		}
		line, err := t.lines.next(t.limit - len(t.row))
		if errors.Is(err, errTooLong) {
			t.row = append(t.row, line...)
			t.rowLen = len(t.row)
		}
		if err != nil {
			return 0, err
		}
		if len(t.row) == 0 && len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		t.rowLen = len(t.row) + len(line)
		t.row = append(t.row, t.lines.whole...) // a row may outlive the buffer of its first line
		t.fed = append(append(t.fed[:0], line...), '\n')
		t.unread = t.fed
	}
	n := copy(p, t.unread)
	t.unread = t.unread[n:]
	return n, nil
}

// readRow returns the cells of the next row that is not blank.
func (t *table) readRow(limit int) ([]string, error) {
	t.limit = limit
	for {
		t.row, t.rowLen = t.row[:0], 0
		cells, err := t.parser.Read()
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" }) {
			return cells, nil
		}
	}
}

func (t *table) text() []byte { return t.row[:t.rowLen] }

// next returns the text of the next row's key, and the row.
func (t *table) next() (key, row []byte, err error) {
	cells, err := t.readRow(t.rules.MaxRecordBytes)
	row = t.text()
	switch {
	case errors.Is(err, errTooLong) && t.lines.number > t.rowLine:
		return nil, nil, fmt.Errorf("a quoted field is still open on line %d, and the row is over the limit of %s: %s; "+
			"close the quote, or raise --max-record", t.lines.number, size(t.limit), quote(row))
	case errors.Is(err, errTooLong):
		return nil, nil, t.rules.lineTooLong(row)
	case err != nil:
		return nil, nil, t.explain(err, "")
	case len(cells) != t.columns:
		return nil, nil, t.ragged(len(cells))
	case t.columns > 1 && string(bytes.TrimPrefix(row, []byte("\uFEFF"))) == t.header:
		return nil, nil, fmt.Errorf("the header appears again: %s; remove it, or name the files instead of joining them", quote(row))
	}
	t.key = append(slices.Grow(t.key[:0], 1), strings.TrimSpace(cells[t.keyColumn])...) // never nil
	return t.key, row, nil
}

func (t *table) ragged(cells int) error {
	fix := "quote any field that contains the delimiter"
	if cells < t.columns {
		fix = "add the missing fields or remove the row"
	}
	hint := ""
	if cells == 1 {
		hint = t.rules.delimiterHint(t.text())
	}
	return fmt.Errorf("the row has %s but the header on line %d has %d: %s%s; %s, "+
		"or pass --skip-lines %[2]d if line %[2]d is a title",
		count(cells, "field"), t.headerLine, t.columns, quote(t.text()), hint, fix)
}

// explain rewords the parser's errors, and passes others on.
func (t *table) explain(err error, hint string) error {
	if !errors.As(err, new(*csv.ParseError)) {
		return err
	}
	problem := "a quoted field is never closed, or has text after its closing quote"
	if errors.Is(err, csv.ErrBareQuote) {
		problem = "a field has a quote in it but is not quoted"
	}
	if hint == "" {
		hint = `; write such a field as "5"" disk", or use --key field:N with --delimiter and --raw if quotes are plain text in this file`
	}
	return fmt.Errorf("%s: %s%s", problem, quote(t.text()), hint)
}
