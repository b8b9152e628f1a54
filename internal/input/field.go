package input

import (
	"bytes"
	"fmt"
)

// blankSeparatedField returns a field of a line split at runs of blanks.
func (r *rules) blankSeparatedField(line []byte, number int) ([]byte, error) {
	for n, i := 1, 0; ; n++ {
		for i < len(line) && isBlankByte(line[i]) {
			i++
		}
		if i == len(line) {
			return nil, r.missingField(line, number, n-1)
		}
		start := i
		for i < len(line) && (line[i] > ' ' || !isBlankByte(line[i])) {
			i++
		}
		if n == number {
			return line[start:i], nil
		}
	}
}

// delimitedField returns a field of a line split at each delimiter that is not in quotes.
func (r *rules) delimitedField(line []byte, number int, firstLine bool) ([]byte, error) {
	for n, start := 1, 0; ; n++ {
		end := indexFrom(line, start, r.delimiter)
		if end < len(line) && line[start] == '"' && !r.Raw && !r.NoQuotes && bytes.Count(line[start:end], quoteMark)%2 == 1 {
			end = closingQuote(line, start+1) + 1
			if end == 0 || end < len(line) && !bytes.HasPrefix(line[end:], r.delimiter) || !r.trustsQuotes(r.delimiter) {
				return nil, fmt.Errorf("field %d opens a quote that is not closed before the delimiter: %s; "+
					"if the file has quoting, use --key csv:COLUMN, or --key csv:%d --no-header; if quotes are plain text, pass --no-quotes",
					n, quote(line), number)
			}
		}
		if n == number {
			// Every line has a field 1, so a wrong delimiter would go unnoticed.
			if firstLine && n == 1 && !r.Raw && !bytes.Contains(line, r.delimiter) && delimiterHint(line, r.delimiter) != "" {
				return nil, fmt.Errorf("the first line has no %q: %s%s, or --raw to take the whole line as field 1",
					r.delimiter, quote(line), delimiterHint(line, r.delimiter))
			}
			return line[start:end], nil
		}
		if end == len(line) {
			return nil, r.missingField(line, number, n)
		}
		start = end + len(r.delimiter)
	}
}

func (r *rules) missingField(line []byte, number, fields int) error {
	separator := "blanks"
	if r.delimiter != nil {
		separator = quote(r.delimiter)
	}
	return missingKey("no field %d: split at %s, the line has %s: %s%s; to drop a title, pass --skip-lines N",
		number, separator, count(fields, "field"), quote(line), delimiterHint(line, r.delimiter))
}
