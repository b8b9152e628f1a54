package input

import (
	"bytes"
	"fmt"
	"slices"
)

// maxTitleLines is how many lines that are not blank may stand above a header.
const maxTitleLines = 20

// title is a line above the header.
type title struct {
	text []byte
	line int
}

// areTitles reports whether no line above a header could be a row of the same table. If
// one could, the header may be a row too, with a value that looks like the column's name.
func (t *table) areTitles(titles []title, header []byte, found *reading) bool {
	if countFilled(found.names) < 2 {
		return false
	}
	for _, d := range t.dialects() {
		columns := len(d.splitText(header))
		for _, title := range titles {
			cells := d.splitText(title.text)
			if columns > 1 && len(cells) >= columns && 2*countFilled(cells) > columns {
				return false
			}
		}
	}
	return true
}

func countFilled(cells []string) (n int) {
	for _, cell := range cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// checkFirstRow refuses a row that is a better header than the single name above it.
func (t *table) checkFirstRow(text []byte) error {
	t.maybeTitle = false
	for _, d := range t.dialects() {
		if names := d.splitText(text); countFilled(names) > 1 && t.absentColumn(names) == "" {
			return fmt.Errorf("both this line and line %d could be the header: %s; pass --skip-lines %[1]d, "+
				"and if this line is a row, also --key csv:1 --no-header", t.headerLine, quote(text))
		}
	}
	return nil
}

// mayFollowTitle reports whether the table could start at this row, which does not fit the
// line above. Once another row has fitted that line, it is no title.
func (t *table) mayFollowTitle(text []byte) bool {
	if t.rules.NoHeader {
		return t.soundRows == 1 && t.lines.first > t.headerLine && slices.ContainsFunc(t.dialects(), func(d dialect) bool {
			return bytes.Count(text, d.delimiter)+1 >= max(2, t.keep)
		})
	}
	return t.soundRows == 0 && len(text) <= MaxHeaderBytes && slices.ContainsFunc(t.dialects(), func(d dialect) bool {
		return t.absentColumn(d.splitText(text)) == ""
	})
}
