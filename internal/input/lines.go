package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

const (
	readBytes       = 256 << 10
	maxLineEndBytes = len("\r\r\n") // what CRLF becomes when written in text mode on Windows
)

var errTooLong = errors.New("line too long")

// lines splits one file at a time into lines. It keeps the current record, which is one
// line or several, in one piece.
type lines struct {
	raw     bool
	text    io.Reader
	err     error // that ended text
	lineEnd byte  // LF, unless the file has only CRs

	beforeRead func() error // or nil

	buffer []byte
	start  int // of the current record in buffer
	at     int // where the next line starts
	first  int // the number of the current record's first line
	number int // of its last
}

func (l *lines) reset(text io.Reader) {
	*l = lines{raw: l.raw, beforeRead: l.beforeRead, text: text, lineEnd: '\n', buffer: l.buffer[:0]}
}

// next starts a record, and returns its line without the line end, or io.EOF. The view is
// valid until the next read. For a line over limit bytes it returns its start and
// errTooLong, having read at most readBytes beyond the limit.
func (l *lines) next(limit int) ([]byte, error) {
	l.start, l.first = l.at, l.number+1
	return l.extend(limit)
}

// extend adds a line to the current record, and returns all of it as next does, even if
// there is no more to add.
func (l *lines) extend(limit int) ([]byte, error) {
	l.number++
	end := l.at + bytes.IndexByte(l.buffer[l.at:], l.lineEnd)
	from := l.at - l.start
	if end >= l.at {
		l.at = end + 1
	} else {
		var err error
		if end, err = l.await(limit); err != nil {
			return l.buffer[l.start:l.at], err
		}
	}
	record := l.buffer[l.start:end]
	if !l.raw {
		for i := 1; i < maxLineEndBytes && len(record) > from && record[len(record)-1] == '\r'; i++ {
			record = record[:len(record)-1]
		}
	}
	if l.number == 1 || l.lineEnd == '\r' {
		if again, err := l.inspect(record, from, end == l.at || len(record) > limit); err != nil {
			return nil, err
		} else if again {
			l.rewind()
			return l.next(limit)
		}
	}
	if len(record) > limit {
		return record, errTooLong
	}
	return record, nil
}

// rewind makes the current record unread.
func (l *lines) rewind() { l.at, l.number = l.start, l.first-1 }

// inspect checks a file's first line, and every record of a file with CRs for line ends,
// whose last line starts at from. It reports whether it has just found the file to be one.
// Endless says that no LF came.
func (l *lines) inspect(record []byte, from int, endless bool) (again bool, err error) {
	if l.number == 1 {
		if err := checkFormat(record); err != nil {
			return false, err
		}
	}
	switch {
	case l.raw, l.lineEnd == '\n' && bytes.IndexByte(record, '\r') < 0:
		return false, nil
	case l.lineEnd == '\n' && (endless || endsInQuotes(record)):
		l.lineEnd = '\r'
		return true, nil
	case l.lineEnd == '\r' && !hasUnquotedLF(record[from:], from > 0):
		return false, nil
	}
	return false, fmt.Errorf(`some lines seem to end in a lone CR, as old Mac programs save them, and others in LF: %s; `+
		`convert the file with tr '\r' '\n', or pass --raw if the CRs are data`, quote(record))
}

func endsInQuotes(text []byte) bool { return bytes.Count(text, quoteMark)%2 == 1 }

// hasUnquotedLF allows for spreadsheets that end rows in CR, and lines within a cell in LF.
func hasUnquotedLF(line []byte, quoted bool) bool {
	for piece := range bytes.Lines(line) {
		if quoted = quoted != endsInQuotes(piece); !quoted && piece[len(piece)-1] == '\n' {
			return true
		}
	}
	return false
}

// await reads until the buffer has a line end, the file ends or the record is over limit.
// It moves l.at past the line, and returns where the line ends.
func (l *lines) await(limit int) (end int, err error) {
	for l.err == nil && len(l.buffer)-l.start-maxLineEndBytes <= limit {
		if l.beforeRead != nil {
			if err := l.beforeRead(); err != nil {
				return 0, err
			}
		}
		l.makeRoom(limit)
		had := len(l.buffer)
		var n int
		n, l.err = l.text.Read(l.buffer[had:min(cap(l.buffer), had+readBytes)])
		l.buffer = l.buffer[:had+n]
		if i := bytes.IndexByte(l.buffer[had:], l.lineEnd); i >= 0 {
			l.at = had + i + 1
			return had + i, nil
		}
	}
	if l.err != nil && (l.at == len(l.buffer) || !errors.Is(l.err, io.EOF)) {
		return 0, l.err
	}
	l.at = len(l.buffer)
	return l.at, nil
}

// makeRoom drops what lies before the current record, and grows a buffer that it fills.
func (l *lines) makeRoom(limit int) {
	kept := l.buffer[l.start:]
	if len(kept) == cap(l.buffer) {
		l.buffer = append(make([]byte, 0, readBytes+min(4*len(kept), limit)), kept...)
	} else if l.start > 0 {
		l.buffer = append(l.buffer[:0], kept...)
	}
	l.start, l.at = 0, l.at-l.start
}

func isBlankByte(c byte) bool { return c == ' ' || c == '\t' }

func isBlank(text []byte) bool {
	for _, c := range text {
		if !isBlankByte(c) {
			return false
		}
	}
	return true
}
