package input

import (
	"errors"
	"fmt"
	"io"
	"slices"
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
	// Key is --key: "", "line", "field:N", "regex:PATTERN", "json:PATH" or "csv:COLUMN".
	Key string
	// MoreKeys are the repeats of --key, which make it a composite key.
	MoreKeys []string
	// KeyType is --key-type.
	KeyType selector.KeyType
	// DefaultKey is --default-key, the key of a record that lacks one. When it
	// is empty, such a record is an error.
	DefaultKey string
	// Delimiter is --delimiter: one character, `\t` or "tab". The default is
	// runs of blanks for field:N, and what the header shows for csv:COLUMN.
	Delimiter string
	// NoHeader is --no-header: a CSV file starts with a record, and COLUMN is a number.
	NoHeader bool
	// NoQuotes is --no-quotes: a quote is an ordinary character. Quotes is --quotes: it
	// is not, even where that is in doubt.
	NoQuotes, Quotes bool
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
	// Note, if set, is told of a choice that was made for the user, such as to skip a title.
	Note func(text string)
}

// Check returns what is wrong with c itself, before any file is opened.
func (c Config) Check() error {
	_, err := parseConfig(c)
	return err
}

// rules is a Config, parsed and checked.
type rules struct {
	Config
	parts      []keyPart // one for each --key
	delimiter  []byte    // nil if none was given
	defaultKey []byte    // encoded; nil for none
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
	if cfg.Note == nil {
		cfg.Note = func(string) {}
	}
	r := &rules{Config: cfg}
	for _, parse := range []func() error{r.parseKeys, r.checkFormat, r.parseDelimiter, r.parseDefaultKey} {
		if err := parse(); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *rules) has(kind keyKind) bool {
	return slices.ContainsFunc(r.parts, func(p keyPart) bool { return p.kind == kind })
}

func (r *rules) parseKeys() error {
	if r.Key == "" && len(r.MoreKeys) == 0 {
		return nil
	}
	for _, text := range slices.Concat([]string{r.Key}, r.MoreKeys) {
		part, err := parseKeyPart(text, r.NoHeader)
		if err != nil {
			return fmt.Errorf("--key %q: %w", text, err)
		}
		r.parts = append(r.parts, part)
	}
	if len(r.parts) > 1 && r.KeyType.Width() > 0 {
		return fmt.Errorf("a key of %d parts is not an %s; leave out --key-type, or give one --key", len(r.parts), r.KeyType)
	}
	return nil
}

func (r *rules) checkFormat() error {
	switch {
	case r.has(csvKey) && (r.has(fieldKey) || r.has(jsonKey)):
		return errors.New("--key csv:COLUMN reads rows, so it cannot join field:N or json:PATH, which read lines; name each column that way")
	case r.NoHeader && !r.has(csvKey) && !r.has(fieldKey):
		return errors.New("--no-header needs --key csv:N")
	case r.Quotes && r.NoQuotes:
		return errors.New("--quotes and --no-quotes contradict each other; give one")
	case (r.Quotes || r.NoQuotes) && !r.has(csvKey) && !r.has(fieldKey):
		return errors.New("--quotes and --no-quotes need --key csv:COLUMN or --key field:N")
	}
	return nil
}

func (r *rules) parseDelimiter() error {
	d := r.Delimiter
	switch {
	case d == "":
		return nil
	case !r.has(fieldKey) && !r.has(csvKey):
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
	if len(r.parts) == 0 {
		return errors.New("--default-key needs --key")
	}
	if r.defaultKey, err = r.encodeKey(new([8]byte), []byte(r.DefaultKey)); err != nil {
		return fmt.Errorf("--default-key %q is not a valid %s key; change it or --key-type", r.DefaultKey, r.KeyType)
	}
	return nil
}

// trustsQuotes reports whether quotes that may be either quoting or text are taken as
// quoting. Files with commas or semicolons nearly always have it, and others often do not.
func (r *rules) trustsQuotes(delimiter []byte) bool {
	return r.Quotes || delimiter[0] == ',' || delimiter[0] == ';'
}
