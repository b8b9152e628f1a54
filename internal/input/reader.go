// Package input turns files and standard input into (key, value) records, by
// the rules in docs/input.md.
//
// Every line that is not blank, skipped on request or a CSV header ends up in
// a record or in an error that names its file and line. Memory is bounded by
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
	rules   *rules
	files   *files
	lines   lines
	table   *table // nil unless the input is CSV
	scratch [8]byte
	err     error // what Next returns from now on
}

// Open checks cfg and that every path can be read. The path "-", or no path,
// means standard input. With a csv: key Open waits for the first header.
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
	if rules.kind == csvKey {
		r.table = &table{rules: rules, lines: &r.lines}
	}
	if r.err = r.nextFile(); r.err != nil && !errors.Is(r.err, io.EOF) {
		r.Close()
		return nil, r.err
	}
	return r, nil
}

// Header returns the first CSV header as it was written, without its line end.
// It is empty when the input is not CSV or has no rows at all.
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
	r.lines.reset(r.files)
	if r.table != nil {
		r.table.rowLine = 0
	}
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
		key, value, err = r.table.next()
	} else {
		key, value, err = r.line()
	}
	if err == nil && key != nil {
		key, err = r.rules.encodeKey(&r.scratch, key)
	}
	if err != nil {
		if key, err = r.rules.orDefaultKey(err); err != nil {
			return nil, nil, err
		}
	}
	if len(key)+len(value) > r.rules.MaxRecordBytes {
		return nil, nil, r.rules.recordTooLarge(key, value)
	}
	return key, value, nil
}

// line returns the next line that makes a record, and the text of its key.
func (r *Reader) line() (key, line []byte, err error) {
	rules := r.rules
	for {
		if line, err = r.lines.next(rules.MaxRecordBytes); err != nil {
			if errors.Is(err, errTooLong) {
				err = rules.lineTooLong(line)
			}
			return nil, nil, err
		}
		switch blank := isBlank(line); {
		case rules.kind == noKey:
			return nil, line, nil
		case blank && (rules.kind == jsonKey || rules.KeyType.Width() > 0):
			continue
		case rules.kind == lineKey:
			return line, line, nil
		case blank:
			return line[:0], line, nil
		case rules.kind == jsonKey:
			key, err = rules.jsonKey(line)
		case rules.delimiter == nil:
			key, err = rules.blankSeparatedKey(line)
		default:
			key, err = rules.delimitedKey(line, r.lines.number == rules.SkipLines+1)
		}
		return key, line, err
	}
}

// locate prefixes err with the file and the line on which the record starts.
func (r *Reader) locate(err error) error {
	line := r.lines.number
	if r.table != nil && r.table.rowLine > 0 {
		line = r.table.rowLine
	}
	return fmt.Errorf("%s, line %d: %w", r.files.name, line, err)
}
