package input

import (
	"bytes"
	"fmt"
)

// blankSeparatedKey returns the key field of a line split at runs of blanks.
func (r *rules) blankSeparatedKey(line []byte) ([]byte, error) {
	for n, i := 1, 0; ; n++ {
		for i < len(line) && isBlankByte(line[i]) {
			i++
		}
		if i == len(line) {
			return nil, r.missingField(line, n-1)
		}
		start := i
		for i < len(line) && (line[i] > ' ' || !isBlankByte(line[i])) {
			i++
		}
		if n == r.field {
			return line[start:i], nil
		}
	}
}

// delimitedKey returns the key field of a line split at each delimiter.
func (r *rules) delimitedKey(line []byte, firstLine bool) ([]byte, error) {
	rest := line
	for n := 1; ; n++ {
		field, after, more := bytes.Cut(rest, r.delimiter)
		if more && !r.Raw && len(field) > 0 && field[0] == '"' && bytes.Count(field, []byte(`"`))%2 == 1 {
			return nil, fmt.Errorf("field %d has the delimiter inside quotes, and field:N does not read quotes: %s; "+
				"use --key csv:COLUMN, or pass --raw to split at every delimiter", n, quote(line))
		}
		if n == r.field {
			// Every line has a field 1, so a wrong delimiter would go unnoticed.
			if firstLine && n == 1 && !more && !r.Raw && r.delimiterHint(line) != "" {
				return nil, fmt.Errorf("the first line has no %q: %s%s, or --raw to take the whole line as field 1",
					r.delimiter, quote(line), r.delimiterHint(line))
			}
			return field, nil
		}
		if !more {
			return nil, r.missingField(line, n)
		}
		rest = after
	}
}

func (r *rules) missingField(line []byte, fields int) error {
	separator := "blanks"
	if r.delimiter != nil {
		separator = quote(r.delimiter)
	}
	return missingKey("no field %d: split at %s, the line has %s: %s%s; to drop a title, pass --skip-lines N",
		r.field, separator, count(fields, "field"), quote(line), r.delimiterHint(line))
}
