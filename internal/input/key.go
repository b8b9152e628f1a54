package input

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/shuffled-dev/shuffled/selector"
)

type keyKind int

const (
	lineKey keyKind = iota
	fieldKey
	regexKey
	jsonKey
	csvKey
)

// maxColumns is the most that a header has room for, and so the highest N in csv:N.
const maxColumns = MaxHeaderBytes

// keyPart is one --key.
type keyPart struct {
	kind    keyKind
	number  int    // of the field, or of the column if there is no header; from 1
	name    string // the JSON path or the CSV column
	pattern *regexp.Regexp
}

func parseKeyPart(text string, noHeader bool) (keyPart, error) {
	form, arg, _ := strings.Cut(text, ":")
	number, _ := strconv.Atoi(arg)
	listed := listedParts(form, arg)
	switch {
	case text == "line":
		return keyPart{kind: lineKey}, nil
	case (form == "field" || form == "csv" && noHeader) && listed != nil && !slices.ContainsFunc(listed, isNotPosition):
		return keyPart{}, fmt.Errorf("%s takes one number; %s", form, repeatKeyFix(form, listed))
	case form == "field" && number < 1:
		return keyPart{}, errors.New("field takes a number from 1, as in field:2; for a column name use csv:COLUMN")
	case form == "field":
		return keyPart{kind: fieldKey, number: number}, nil
	case form == "regex" && arg != "":
		pattern, err := regexp.Compile(arg)
		if err != nil {
			return keyPart{}, fmt.Errorf("%w; the syntax is RE2's, which has no lookaround or backreferences", err)
		}
		return keyPart{kind: regexKey, pattern: pattern}, nil
	case form == "json" && arg != "":
		return keyPart{kind: jsonKey, name: arg}, nil
	case form == "csv" && noHeader && (number < 1 || number > maxColumns):
		return keyPart{}, fmt.Errorf("with --no-header, csv takes a number from 1 to %d, as in csv:2", maxColumns)
	case form == "csv" && strings.TrimSpace(arg) != "":
		return keyPart{kind: csvKey, number: number, name: arg}, nil
	}
	return keyPart{}, errors.New("use line, field:N, regex:PATTERN, json:PATH or csv:COLUMN")
}

func isNotPosition(text string) bool {
	number, err := strconv.Atoi(text)
	return err != nil || number < 1
}

// match returns the first group that takes part in the first match, or all of the match
// if the pattern has no groups.
func (p *keyPart) match(text []byte) ([]byte, error) {
	spans := p.pattern.FindSubmatchIndex(text)
	if spans == nil {
		return nil, missingKey("the pattern %q does not match %s", p.pattern, quote(text))
	}
	for i := min(2, 2*p.pattern.NumSubexp()); i < len(spans); i += 2 {
		if spans[i] >= 0 {
			return text[spans[i]:spans[i+1]], nil
		}
	}
	return nil, missingKey("the pattern %q matches %s with none of its groups", p.pattern, quote(text))
}

// appendPart adds to a composite key. Each part follows its length, so no two lists of
// parts make one key. Routing depends on this form, which must not change.
func appendPart(key, part []byte) []byte {
	return append(append(strconv.AppendInt(key, int64(len(part)), 10), ':'), part...)
}

// missingKeyError is the failure that --default-key avoids.
type missingKeyError struct{ message string }

func (e missingKeyError) Error() string {
	return e.message + "; to send such records too, pass --default-key KEY"
}

func missingKey(format string, args ...any) error {
	return missingKeyError{fmt.Sprintf(format, args...)}
}

// orDefaultKey returns the default key if it answers err, and otherwise err.
func (r *rules) orDefaultKey(err error) ([]byte, error) {
	if r.defaultKey != nil && errors.As(err, new(missingKeyError)) {
		return r.defaultKey, nil
	}
	return nil, err
}

// encodeKey turns the text of a key into a key: text itself, or part of scratch.
func (r *rules) encodeKey(scratch *[8]byte, text []byte) ([]byte, error) {
	width := r.KeyType.Width()
	if width == 0 {
		if r.KeyType != selector.Bytes && !utf8.Valid(text) {
			return nil, fmt.Errorf("the key %s is not UTF-8 text; convert the file (iconv -f WINDOWS-1252 -t UTF-8, "+
				"for example), or pass --key-type bytes to take keys as they are", quote(text))
		}
		return text, nil
	}
	bits := 8 * width
	digits := bytes.TrimSpace(text)
	if len(digits) == 0 {
		return nil, missingKey("the key is empty, which is not an int%d", bits)
	}
	if dot := bytes.IndexByte(digits, '.'); dot > 0 && len(bytes.TrimRight(digits, "0")) == dot+1 {
		digits = digits[:dot]
	}
	n, err := strconv.ParseInt(string(digits), 10, bits)
	if err != nil {
		return nil, r.notAnInteger(text, err)
	}
	binary.BigEndian.PutUint64(scratch[:], uint64(n))
	return scratch[8-width:], nil
}

func (r *rules) notAnInteger(text []byte, err error) error {
	bits := 8 * r.KeyType.Width()
	if !errors.Is(err, strconv.ErrRange) {
		fix := "pass --key-type string"
		if !r.has(jsonKey) && !r.has(csvKey) {
			fix += ", or --skip-lines N if this line is a title or header"
		}
		return fmt.Errorf("the key %s is not an int%d; %s", quote(text), bits, fix)
	}
	largest, wider := int64(math.MaxInt64), "string"
	if bits == 32 {
		largest, wider = math.MaxInt32, "int64"
	}
	return fmt.Errorf("the key %s is outside the int%d range, %d to %d; pass --key-type %s",
		quote(text), bits, -largest-1, largest, wider)
}
