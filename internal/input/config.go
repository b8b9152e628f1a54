package input

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/shuffled-dev/shuffled/selector"
)

const (
	// DefaultMaxRecordBytes is the record limit when Config sets none.
	DefaultMaxRecordBytes = 1 << 20
	// MaxHeaderBytes is the size limit of a CSV header.
	MaxHeaderBytes = 64 << 10
)

// Config says how text becomes records. Errors name each field by its flag, so
// a command must offer all of these flags. The zero Config makes a record with
// no key of every line.
type Config struct {
	// Key is --key: "", "line", "field:N", "json:PATH" or "csv:COLUMN".
	Key string
	// KeyType is --key-type.
	KeyType selector.KeyType
	// DefaultKey is --default-key, the key of a record that lacks one. When it
	// is empty, such a record is an error.
	DefaultKey string
	// Delimiter is --delimiter: one character, `\t` or "tab". The default is
	// runs of blanks for field:N and a comma for csv:COLUMN.
	Delimiter string
	// MaxRecordBytes is --max-record, the limit on key plus value. Zero means
	// DefaultMaxRecordBytes.
	MaxRecordBytes int
	// SkipLines is --skip-lines, the lines to drop at the top of every file.
	SkipLines int
	// Raw is --raw: only LF ends a line, and CRs, byte order marks and the
	// quotes in a field:N line are ordinary bytes.
	Raw bool
	// Stdin is what the path "-" reads. Nil means os.Stdin.
	Stdin io.Reader
}

type keyKind int

const (
	noKey keyKind = iota
	lineKey
	fieldKey
	jsonKey
	csvKey
)

// rules is a Config, parsed and checked.
type rules struct {
	Config
	kind       keyKind
	field      int    // of field:N, from 1
	name       string // the JSON path or the CSV column
	delimiter  []byte // nil for runs of blanks
	defaultKey []byte // encoded; nil for none
}

func parseConfig(cfg Config) (*rules, error) {
	if cfg.SkipLines < 0 {
		return nil, fmt.Errorf("--skip-lines is %d; give 0 or more", cfg.SkipLines)
	}
	if cfg.MaxRecordBytes < 0 {
		return nil, fmt.Errorf("--max-record is %d; give a positive size", cfg.MaxRecordBytes)
	}
	if cfg.MaxRecordBytes == 0 {
		cfg.MaxRecordBytes = DefaultMaxRecordBytes
	}
	r := &rules{Config: cfg}
	for _, parse := range []func() error{r.parseKey, r.parseDelimiter, r.parseDefaultKey} {
		if err := parse(); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *rules) parseKey() error {
	form, arg, _ := strings.Cut(r.Key, ":")
	switch {
	case r.Key == "":
	case r.Key == "line":
		r.kind = lineKey
	case form == "field":
		n, err := strconv.Atoi(arg)
		if err != nil || n < 1 {
			return fmt.Errorf("--key %q: field takes a number from 1, as in field:2; for a column name use csv:COLUMN", r.Key)
		}
		r.kind, r.field = fieldKey, n
	case form == "json" && arg != "":
		r.kind, r.name = jsonKey, arg
	case form == "csv" && strings.TrimSpace(arg) != "":
		r.kind, r.name = csvKey, arg
	default:
		return fmt.Errorf("--key %q: use line, field:N, json:PATH or csv:COLUMN", r.Key)
	}
	return nil
}

func (r *rules) parseDelimiter() error {
	d := r.Delimiter
	switch {
	case d == "" && r.kind == csvKey:
		d = ","
	case d == "":
		return nil
	case r.kind != fieldKey && r.kind != csvKey:
		return fmt.Errorf("--delimiter %q needs --key field:N or --key csv:COLUMN", d)
	case d == `\t` || strings.EqualFold(d, "tab"):
		d = "\t"
	}
	if utf8.RuneCountInString(d) != 1 || strings.ContainsAny(d, "\"\r\n\x00\uFFFD") {
		return fmt.Errorf(`--delimiter %q: give tab, or one character that is not a quote or a line end`, d)
	}
	r.delimiter = []byte(d)
	return nil
}

func (r *rules) parseDefaultKey() (err error) {
	if r.DefaultKey == "" {
		return nil
	}
	if r.kind == noKey {
		return errors.New("--default-key needs --key")
	}
	if r.defaultKey, err = r.encodeKey(new([8]byte), []byte(r.DefaultKey)); err != nil {
		return fmt.Errorf("--default-key %q is not a valid %s key; change it or --key-type", r.DefaultKey, r.KeyType)
	}
	return nil
}
