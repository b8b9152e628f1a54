package input

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/shuffled-dev/shuffled/selector"
)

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
		if r.kind == lineKey || r.kind == fieldKey {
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
