package input

import (
	"bytes"
	"errors"
	"fmt"
)

const noQuotesFix = "pass --no-quotes if quotes are plain text in this file"

// table reads the CSV rows of one file after another.
type table struct {
	rules *rules
	lines *lines
	dialect
	row   row
	limit int // on the row being read

	header     string // of the first file that has one
	headerFile string
	headerLine int  // in the current file; without a header, its first row
	maybeTitle bool // the header has a name only in its first cell, and no row has followed yet
	columns    int
	soundRows  int // of all files

	keyColumns []int    // for each part of the key, from 0; -1 unless it is a column
	keep       int      // how many cells it takes to have them all
	keyCells   [][]byte // of the current row, likewise
}

func newTable(rules *rules, lines *lines) *table {
	return &table{
		rules: rules, lines: lines, dialect: dialect{quotes: !rules.NoQuotes},
		keyColumns: make([]int, len(rules.parts)), keyCells: make([][]byte, len(rules.parts)),
	}
}

// readRow sets t.row to the next row, with its first keep cells.
func (t *table) readRow(limit, keep int) (err error) {
	t.limit = limit
	if t.row.text, err = t.lines.next(limit); err != nil {
		return err
	}
	return t.split(&t.row, keep, t.extend)
}

func (t *table) extend() ([]byte, error) { return t.lines.extend(t.limit) }

// next returns the next row that is not blank, and sets t.keyCells.
func (t *table) next() ([]byte, error) {
	for {
		if err := t.readRow(t.rules.MaxRecordBytes, t.keep); err != nil {
			return nil, t.explain(err)
		}
		text, hasKey := t.row.text, false
		if t.row.cells == t.columns {
			for i, column := range t.keyColumns {
				if column >= 0 {
					t.keyCells[i] = t.row.cell(column, t.rules.Raw)
					hasKey = hasKey || len(t.keyCells[i]) > 0
				}
			}
		}
		if hasKey || !t.isBlank(text) {
			return text, t.checkRow(text)
		}
	}
}

func (t *table) checkRow(text []byte) error {
	if t.maybeTitle {
		if err := t.checkFirstRow(text); err != nil {
			return err
		}
	}
	switch {
	case t.row.cells != t.columns:
		return t.ragged()
	case t.lines.number > t.lines.first && !t.rules.trustsQuotes(t.delimiter) && t.isRowOnEachLine(text):
		return fmt.Errorf("lines %d to %d are one row if a quote opens a field, and a row each if it does not: %s; %s, or --quotes if it has quoting",
			t.lines.first, t.lines.number, quote(text), noQuotesFix)
	case t.columns > 1 && string(bytes.TrimPrefix(text, []byte("\uFEFF"))) == t.header:
		return fmt.Errorf("the header appears again: %s; remove it, or name the files instead of joining them", quote(text))
	}
	t.soundRows++
	return nil
}

// isRowOnEachLine reports whether text would also be sound if it had no quoting.
func (t *table) isRowOnEachLine(text []byte) bool {
	for line := range bytes.SplitSeq(text, []byte{t.lines.lineEnd}) {
		if bytes.Count(line, t.delimiter)+1 != t.columns && len(bytes.TrimSpace(line)) > 0 {
			return false
		}
	}
	return true
}

func (t *table) ragged() error {
	text, model := t.row.text, fmt.Sprint("the header on line ", t.headerLine)
	if t.rules.NoHeader {
		model = "the first row of " + t.headerFile
	}
	fix := "add the missing fields or remove the row"
	if t.row.cells > t.columns {
		fix = "quote any field that contains the delimiter"
	}
	if t.quotes && bytes.Contains(text, quoteMark) {
		fix += ", " + noQuotesFix
	}
	hint := ""
	if t.mayFollowTitle(text) {
		fix += fmt.Sprintf(", or pass --skip-lines %[1]d if line %[1]d is a title", t.headerLine)
		if t.row.cells == 1 {
			hint = delimiterHint(text, t.delimiter)
		}
	}
	return fmt.Errorf("the row has %s but %s has %d: %s%s; %s", count(t.row.cells, "field"), model, t.columns, quote(text), hint, fix)
}

// explain rewords the errors of readRow about a row, and passes others on.
func (t *table) explain(err error) error {
	switch text := t.row.text; {
	case errors.Is(err, errTooLong) && t.lines.number > t.lines.first:
		return fmt.Errorf("a quoted field is still open on line %d, and the row is over the limit of %s: %s; "+
			"close the quote, raise --max-record, or %s", t.lines.number, size(t.limit), quote(text), noQuotesFix)
	case errors.Is(err, errTooLong):
		return t.rules.lineTooLong(text)
	case isQuotingFault(err):
		return fmt.Errorf(`%w: %s; double each quote inside a quoted field, as in "5"" disk", or %s`, err, quote(text), noQuotesFix)
	}
	return err
}
