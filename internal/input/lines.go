package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	readBytes       = 256 << 10
	maxLineEndBytes = len("\r\r\n") // what CRLF becomes when written in text mode on Windows
)

var errTooLong = errors.New("line too long")

// lines splits one file at a time into lines.
type lines struct {
	raw    bool
	file   *bufio.Reader
	text   *bufio.Reader // file, or file decoded; nil before the first line
	long   []byte        // a line that did not fit in text's buffer
	ended  bool          // a terminal gives its end of input only once
	number int           // of the last line returned
	whole  []byte        // the last line returned, with its line end
}

func (l *lines) reset(file io.Reader) {
	if l.file == nil {
		l.file = bufio.NewReaderSize(nil, readBytes)
	}
	l.file.Reset(file)
	l.text, l.ended, l.number = nil, false, 0
}

// start sets l.text. The decoder waits for three bytes and copies all that
// follow, so only a file that may start with a byte order mark goes through it.
func (l *lines) start() error {
	head, err := l.file.Peek(1)
	if err != nil {
		return err
	}
	l.text = l.file
	if l.raw || head[0] < 0xEF {
		return nil
	}
	// A failed Peek leaves the byte in the buffer, and the next read fails again.
	if head, _ = l.file.Peek(2); len(head) == 2 && head[1] != '\n' {
		l.text = bufio.NewReaderSize(transform.NewReader(l.file, unicode.BOMOverride(transform.Nop)), readBytes)
	}
	return nil
}

// next returns the next line without its line end, valid until the next call,
// or io.EOF. For a line over limit bytes it returns its start and errTooLong,
// having read at most readBytes beyond the limit.
func (l *lines) next(limit int) ([]byte, error) {
	if l.ended {
		return nil, io.EOF
	}
	l.number++
	if l.text == nil {
		if err := l.start(); err != nil {
			return nil, err
		}
	}
	line, err := l.text.ReadSlice('\n')
	l.whole = line
	if err == nil {
		line = line[:len(line)-1]
	} else if line, err = l.finish(err, limit); err != nil {
		return nil, err
	}
	if !l.raw {
		for i := 1; i < maxLineEndBytes && len(line) > 0 && line[len(line)-1] == '\r'; i++ {
			line = line[:len(line)-1]
		}
		if l.number == 1 && bytes.IndexByte(line, '\r') >= 0 {
			return nil, fmt.Errorf(`lines seem to end in a lone CR, as old Mac programs save them: %s; `+
				`convert the file with tr '\r' '\n', or pass --raw if the CRs are data`, quote(line))
		}
	}
	if len(line) > limit {
		return line, errTooLong
	}
	return line, nil
}

// finish completes a line whose first read ended in err and not in LF.
func (l *lines) finish(err error, limit int) ([]byte, error) {
	// The copy is needed because each read overwrites the one before.
	l.long = append(l.long[:0], l.whole...)
	for errors.Is(err, bufio.ErrBufferFull) {
		if len(l.long)-maxLineEndBytes > limit {
			return l.long, nil
		}
		var more []byte
		more, err = l.text.ReadSlice('\n')
		l.long = append(l.long, more...)
	}
	l.whole = l.long
	l.ended = errors.Is(err, io.EOF)
	if err != nil && (!l.ended || len(l.long) == 0) {
		return nil, err
	}
	return bytes.TrimSuffix(l.long, []byte("\n")), nil
}

// buffered returns the text after the last line that is already in memory.
func (l *lines) buffered() []byte {
	text, _ := l.text.Peek(l.text.Buffered())
	return text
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
