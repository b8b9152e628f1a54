package input

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"regexp"
	"unicode"
)

var (
	quoteMark = []byte{'"'}

	errUnclosedQuote  = errors.New("a quoted field is never closed")
	errTextAfterQuote = errors.New("a quoted field has text after its closing quote")
)

func isQuotingFault(err error) bool {
	return errors.Is(err, errUnclosedQuote) || errors.Is(err, errTextAfterQuote)
}

// dialect splits CSV rows as RFC 4180 says. It also allows spaces around a quoted cell, and
// takes quotes as text where they cannot hide a cell's end: 27" monitor, "Heroes" single.
// Unlike encoding/csv it works in place, and only counts the cells that are not asked for.
type dialect struct {
	delimiter []byte
	quotes    bool
}

// span is a cell's place in its row. That of a quoted cell lies between the quotes.
type span struct {
	start, end int
	quoted     bool
}

// row is the result of a split.
type row struct {
	text  []byte
	cells int
	spans []span // of the first cells
}

// split counts the cells of r.text, and finds the first keep of them. While a quote is
// open, it calls extend for the text with one more line.
func (d *dialect) split(r *row, keep int, extend func() ([]byte, error)) (err error) {
	spans, at := d.leadingCells(r.spans[:0], r.text, keep)
	cells := len(spans)
	for ; ; cells++ {
		if cells >= keep && !isAt(r.text, at, '"') {
			plain, rest := d.skipPlainCells(r.text, at)
			if cells += plain; rest < 0 {
				break
			}
			at = rest
		}
		cell := span{start: at}
		if open := d.openingQuote(r.text, at); open < 0 {
			at = indexFrom(r.text, at, d.delimiter)
			cell.end = at
		} else if cell, at, err = d.quotedCell(r, open, extend); err != nil {
			return err
		}
		if cells < keep {
			spans = append(spans, cell)
		}
		if at == len(r.text) {
			break
		}
		at += len(d.delimiter)
	}
	r.spans, r.cells = spans, cells+1
	return nil
}

// leadingCells appends up to keep cells that are quick to find, and returns where the next starts.
func (d *dialect) leadingCells(spans []span, text []byte, keep int) (_ []span, at int) {
	for i := 0; i+wordBytes <= len(text) && len(d.delimiter) == 1; i += wordBytes {
		word := binary.LittleEndian.Uint64(text[i:])
		if bytesEqual(word, '"') != 0 {
			break
		}
		for ends := bytesEqual(word, d.delimiter[0]); ends != 0; ends &= ends - 1 {
			end := i + firstByte(ends)
			if spans, at = append(spans, span{start: at, end: end}), end+1; len(spans) >= keep {
				return spans, at
			}
		}
	}
	return spans, at
}

// quotedCell returns the cell whose quote is at open, and the offset of what ends it.
func (d *dialect) quotedCell(r *row, open int, extend func() ([]byte, error)) (cell span, end int, err error) {
	cell = span{start: open + 1, end: closingQuote(r.text, open+1), quoted: true}
	for cell.end < 0 {
		searched := len(r.text)
		longer, err := extend()
		if errors.Is(err, io.EOF) {
			err = errUnclosedQuote
		}
		if r.text = longer; err != nil {
			return cell, 0, err
		}
		cell.end = closingQuote(longer, searched)
	}
	text := r.text
	if end = cell.end + 1; end == len(text) || len(d.delimiter) == 1 && text[end] == d.delimiter[0] {
		return cell, end, nil
	}
	if end = indexFrom(text, end, d.delimiter); len(bytes.TrimSpace(text[cell.end+1:end])) == 0 {
		return cell, end, nil
	}
	if inside := text[cell.start:cell.end]; bytes.Contains(inside, d.delimiter) || bytes.ContainsAny(inside, "\r\n") {
		return cell, 0, errTextAfterQuote
	}
	return span{start: open, end: end}, end, nil
}

// skipPlainCells counts the delimiters before the next cell with a quote in it, and returns
// where that cell starts, or -1 if there is none.
func (d *dialect) skipPlainCells(text []byte, at int) (delimiters, rest int) {
	plain := text[at:]
	quote := -1
	if d.quotes {
		quote = bytes.IndexByte(plain, '"')
	}
	if quote < 0 {
		return bytes.Count(plain, d.delimiter), -1
	}
	plain = plain[:quote]
	if delimiters = bytes.Count(plain, d.delimiter); delimiters > 0 {
		at += bytes.LastIndex(plain, d.delimiter) + len(d.delimiter)
	}
	return delimiters, at
}

// openingQuote returns where the cell that starts at that offset opens a quote, or -1.
func (d *dialect) openingQuote(text []byte, at int) int {
	switch {
	case !d.quotes || at >= len(text):
		return -1
	case text[at] == '"':
		return at
	case isGraphicASCII(text[at]):
		return -1
	}
	return d.quoteAfterSpaces(text, at)
}

func isGraphicASCII(c byte) bool { return '!' <= c && c <= '~' }

func (d *dialect) quoteAfterSpaces(text []byte, at int) int {
	cell := text[at:indexFrom(text, at, d.delimiter)]
	if rest := bytes.TrimLeftFunc(cell, unicode.IsSpace); isAt(rest, 0, '"') {
		return at + len(cell) - len(rest)
	}
	return -1
}

// closingQuote returns the offset of the first quote from at on that is not doubled, or -1.
func closingQuote(text []byte, at int) int {
	for {
		i := bytes.IndexByte(text[at:], '"')
		if i < 0 {
			return -1
		}
		if at += i; !isAt(text, at+1, '"') {
			return at
		}
		at += 2
	}
}

// indexFrom returns the offset of the first delimiter from at on, or the length of text.
func indexFrom(text []byte, at int, delimiter []byte) int {
	var i int
	if len(delimiter) == 1 {
		i = bytes.IndexByte(text[at:], delimiter[0])
	} else {
		i = bytes.Index(text[at:], delimiter)
	}
	if i < 0 {
		return len(text)
	}
	return at + i
}

// isBlank reports whether a row has only cells that are blank.
func (d *dialect) isBlank(text []byte) bool {
	for cell := range bytes.SplitSeq(text, d.delimiter) {
		cell = bytes.TrimSpace(cell)
		if d.quotes && len(cell) >= 2 && cell[0] == '"' && cell[len(cell)-1] == '"' {
			cell = bytes.TrimSpace(cell[1 : len(cell)-1])
		}
		if len(cell) > 0 {
			return false
		}
	}
	return true
}

var (
	lineEnds    = regexp.MustCompile(`\r{1,3}\n`)
	rawLineEnds = regexp.MustCompile(`\r\n`)
)

// cell returns the text of a cell: unquoted, trimmed, and with LF for each line end. It is
// a view of the row where it can be.
func (r *row) cell(i int, raw bool) []byte {
	s := r.spans[i]
	text := r.text[s.start:s.end]
	if !s.quoted && len(text) > 0 && isGraphicASCII(text[0]) && isGraphicASCII(text[len(text)-1]) {
		return text
	}
	if s.quoted && bytes.IndexByte(text, '"') >= 0 {
		text = bytes.ReplaceAll(text, []byte(`""`), quoteMark)
	}
	if s.quoted && bytes.IndexByte(text, '\r') >= 0 {
		ends := lineEnds
		if raw {
			ends = rawLineEnds
		}
		text = ends.ReplaceAllLiteral(text, []byte("\n"))
	}
	if trimmed := bytes.TrimSpace(text); trimmed != nil {
		return trimmed
	}
	return r.text[:0]
}

// names returns the text of every cell that was kept.
func (r *row) names() []string {
	names := make([]string, len(r.spans))
	for i := range names {
		names[i] = string(r.cell(i, false))
	}
	return names
}

// splitText returns the cells of a row, or nil if it does not split.
func (d *dialect) splitText(text []byte) []string {
	r := row{text: text}
	if d.split(&r, maxColumns, func() ([]byte, error) { return nil, io.EOF }) != nil {
		return nil
	}
	return r.names()
}
