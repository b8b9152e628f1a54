// Package input turns files and standard input into (key, value) records, by
// the rules in docs/input.md.
//
// Every line that is not blank, skipped on request, or a CSV header or its title
// ends up in a record or in an error that names its file and line. Memory is bounded by
// the record limit, and a record is returned as soon as its line is complete.
//
// A Reader is for one goroutine, except for its Progress method.
package input

import (
	"errors"
	"fmt"
	"io"
)

// Reader reads the records of a list of files, in order.
type Reader struct {
	rules       *rules
	files       *files
	lines       lines
	table       *table       // nil unless the input is CSV
	json        *jsonScanner // nil unless it is JSON Lines
	skipsBlanks bool
	scratch     [8]byte
	composite   []byte
	err         error // what Next returns from now on
}

// Open checks cfg and that every path can be read. The path "-", or no path,
// means standard input. With a csv: key Open waits for the first header or row.
func Open(cfg Config, paths []string) (*Reader, error) {
	rules, err := parseConfig(cfg)
	if err != nil {
		return nil, err
	}
	files, err := checkFiles(paths, cfg.Stdin)
	if err != nil {
		return nil, err
	}
	r := &Reader{rules: rules, files: files}
	r.lines.raw = cfg.Raw
	if rules.has(csvKey) {
		r.table = newTable(rules, &r.lines)
	}
	if rules.has(jsonKey) {
		r.json = newJSONScanner(rules.parts)
	}
	r.skipsBlanks = r.json != nil || len(rules.parts) > 0 && cfg.KeyType.Width() > 0
	if r.err = r.nextFile(); r.err != nil && !errors.Is(r.err, io.EOF) {
		r.Close()
		return nil, r.err
	}
	return r, nil
}

// Header returns the first CSV header as it was written, without its line end.
// It is empty when the input is not CSV, has no header or has no rows at all.
func (r *Reader) Header() string {
	if r.table == nil {
		return ""
	}
	return r.table.header
}

// Next returns the next record, or io.EOF after the last. It blocks while a
// pipe has no complete line. Key and value are read-only views, valid until the
// next call. The key is encoded for its type, and nil when Config.Key is empty.
// After an error Next keeps returning that error.
func (r *Reader) Next() (key, value []byte, err error) {
	if r.err == nil && r.table != nil {
		if key, value = r.plainRow(); value != nil {
			return key, value, nil
		}
	}
	for r.err == nil {
		if key, value, err = r.record(); err == nil {
			return key, value, nil
		}
		if errors.Is(err, io.EOF) {
			r.err = r.nextFile()
		} else {
			r.err = r.locate(err)
		}
	}
	return nil, nil, r.err
}

// BeforeRead has Next call f whenever it is about to read from a file, which may block. Values,
// but not keys, then stay valid until f has returned. An error from f ends the input.
func (r *Reader) BeforeRead(f func() error) { r.lines.beforeRead = f }

// Progress returns the bytes read from the files so far, and their total size,
// which is -1 when one of them is a pipe. Any goroutine may call it.
func (r *Reader) Progress() (readBytes, totalBytes int64) {
	return r.files.readBytes.Load(), r.files.totalBytes
}

// Close closes the file being read. It leaves standard input open.
func (r *Reader) Close() error {
	return r.files.close()
}

// nextFile moves to the first record of the next file that may have one.
func (r *Reader) nextFile() error {
	for {
		if err := r.files.openNext(); err != nil {
			return err
		}
		err := r.startFile()
		if err == nil {
			return nil
		}
		if !errors.Is(err, io.EOF) {
			return r.locate(err)
		}
	}
}

func (r *Reader) startFile() error {
	r.lines.reset(decode(r.files.name, r.files, r.rules.Raw))
	limit := max(r.rules.MaxRecordBytes, MaxHeaderBytes)
	for range r.rules.SkipLines {
		line, err := r.lines.next(limit)
		if errors.Is(err, errTooLong) {
			return fmt.Errorf("a skipped line is over the limit of %s: %s; raise --max-record", size(limit), quote(line))
		}
		if err != nil {
			return err
		}
	}
	if r.table == nil {
		return nil
	}
	return r.table.readHeader(r.files.name)
}

// record returns the next record of the current file.
func (r *Reader) record() (key, value []byte, err error) {
	if r.table != nil {
		value, err = r.table.next()
	} else {
		value, err = r.line()
	}
	if err == nil {
		key, err = r.key(value)
	}
	if err == nil && len(key)+len(value) > r.rules.MaxRecordBytes {
		err = r.rules.recordTooLarge(key, value)
	}
	return key, value, err
}

// line returns the next line that makes a record.
func (r *Reader) line() ([]byte, error) {
	for {
		line, err := r.lines.next(r.rules.MaxRecordBytes)
		switch {
		case err != nil:
			if errors.Is(err, errTooLong) {
				err = r.rules.lineTooLong(line)
			}
			return nil, err
		case r.skipsBlanks && isBlank(line):
		case r.json != nil:
			return line, r.json.scan(line)
		default:
			return line, nil
		}
	}
}

func (r *Reader) key(value []byte) ([]byte, error) {
	if len(r.rules.parts) == 1 {
		return r.part(0, value)
	}
	r.composite = r.composite[:0]
	for i := range r.rules.parts {
		part, err := r.part(i, value)
		if err != nil {
			return nil, err
		}
		r.composite = appendPart(r.composite, part)
	}
	return r.composite, nil
}

// part returns what one --key finds in value, encoded for its type.
func (r *Reader) part(i int, value []byte) (text []byte, err error) {
	rules := r.rules
	switch part := &rules.parts[i]; {
	case part.kind == csvKey:
		text = r.table.keyCells[i]
	case part.kind == jsonKey:
		text, err = r.json.key(i, part.name)
	case part.kind == lineKey:
		text = value
	case isBlank(value):
		text = value[:0]
	case part.kind == regexKey:
		text, err = part.match(value)
	case rules.delimiter == nil:
		text, err = rules.blankSeparatedField(value, part.number)
	default:
		text, err = rules.delimitedField(value, part.number, r.lines.number == rules.SkipLines+1)
	}
	if err == nil {
		text, err = rules.encodeKey(&r.scratch, text)
	}
	if err != nil {
		return rules.orDefaultKey(err)
	}
	return text, nil
}

// locate prefixes err with the file and the line on which the record starts.
func (r *Reader) locate(err error) error {
	return fmt.Errorf("%s, line %d: %w", r.files.name, max(1, r.lines.first), err)
}
