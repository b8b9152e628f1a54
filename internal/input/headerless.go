package input

import (
	"bytes"
	"fmt"
)

// readShape starts a file that has no header. The first row of all sets the delimiter and
// the number of columns.
func (t *table) readShape(file string) error {
	line, err := t.skipBlankRows(t.rules.MaxRecordBytes)
	if t.headerLine = t.lines.first; t.columns > 0 || err != nil {
		t.row.text = line
		return t.explain(err)
	}
	_ = t.locateKey(nil) // only names can be ambiguous
	line = bytes.Clone(line)
	var found *dialect
	var fault error
	for _, d := range t.dialects() {
		t.dialect = d
		err := t.readRow(t.rules.MaxRecordBytes, 0)
		if err != nil && fault == nil {
			fault = t.explain(err)
		}
		if t.lines.rewind(); err != nil || t.row.cells < t.keep || t.row.cells == 1 && t.rules.delimiter == nil {
			continue
		}
		if found != nil {
			return ambiguousDelimiter(*found, d)
		}
		found, t.columns = &d, t.row.cells
	}
	switch {
	case found != nil:
		t.dialect, t.headerFile = *found, file
		return nil
	case fault != nil:
		return fault
	}
	return fmt.Errorf("the first row does not split into %d or more columns: %s; pass its --delimiter, or --skip-lines %d if it is a title",
		max(2, t.keep), quote(line), t.headerLine)
}
