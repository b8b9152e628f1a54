package input

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// maxNumberDigits bounds the length and the exponent of a number that has to be
// rewritten. Every float64 fits.
const maxNumberDigits = 400

const jsonArrayHint = "; if the file is one JSON array, convert it with jq -c '.[]'"

// key returns the text of one part of the key, in the line that has been scanned.
func (s *jsonScanner) key(part int, path string) ([]byte, error) {
	switch raw := s.found[part]; {
	case raw == nil || s.copied > 0 && slices.Contains(notNumbers, string(raw)):
		return s.keyText(gjson.GetBytes(s.strictLine(), path), path)
	case raw[0] == '"' && bytes.IndexByte(raw, '\\') < 0:
		return raw[1 : len(raw)-1], nil
	case skipDigits(raw, 0) == len(raw):
		return raw, nil
	case skipDigits(raw, 0) > 0 && !bytes.ContainsAny(raw, "eE"):
		return bytes.TrimSuffix(bytes.TrimRight(raw, "0"), []byte(".")), nil
	default:
		return s.keyText(gjson.ParseBytes(raw), path)
	}
}

func (s *jsonScanner) keyText(v gjson.Result, path string) ([]byte, error) {
	switch {
	case !v.Exists():
		return nil, missingMember(s.strictLine(), path)
	case v.Type == gjson.Null:
		return nil, missingKey("%q is null, NaN or infinite: %s", path, quote(s.line))
	case v.IsObject():
		return nil, fmt.Errorf("%q is an object, not a string, number or boolean; add one of its members to the --key path: %s",
			path, list(memberNames(v)))
	case v.IsArray():
		return nil, fmt.Errorf("%q is an array, not a string, number or boolean: %s; pick an element, as in --key %q",
			path, quote([]byte(v.Raw)), "json:"+path+".0")
	case v.Type == gjson.Number:
		return plainNumber(v.Raw)
	default:
		return []byte(v.String()), nil
	}
}

// plainNumber writes a JSON number in its shortest exact decimal form.
func plainNumber(number string) ([]byte, error) {
	if number != "-0" && !strings.ContainsAny(number, ".eE") {
		return []byte(number), nil
	}
	exponent := 0
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		exponent, _ = strconv.Atoi(number[i+1:]) // saturates when out of range
	}
	if len(number) <= maxNumberDigits && -maxNumberDigits <= exponent && exponent <= maxNumberDigits {
		if exact, ok := new(big.Rat).SetString(number); ok {
			decimals, _ := exact.FloatPrec()
			return []byte(exact.FloatString(decimals)), nil
		}
	}
	return nil, fmt.Errorf("the key %s has a length or an exponent beyond %d; write it as a JSON string",
		quote([]byte(number)), maxNumberDigits)
}

// invalidJSON describes a line whose fault is at that offset. Whole says that a value
// ended before it.
func invalidJSON(line []byte, at int, whole bool) error {
	const compact = "; if values span or share lines, as in pretty-printed JSON, convert the file with jq -c ."
	fault, hint := "it ends too soon", compact
	if at < len(line) {
		c, _ := utf8.DecodeRune(line[at:])
		fault = fmt.Sprintf("unexpected character %q at byte %d", c, at+1)
		if c == '[' || c == '{' {
			fault += fmt.Sprintf(", or over %d levels of nesting", maxDepth)
		}
		if !whole {
			hint = "; fix or remove it, or pass --skip-lines N if it is a title"
		}
	}
	if bytes.HasPrefix(bytes.TrimSpace(line), []byte("[")) {
		hint = jsonArrayHint
	}
	return fmt.Errorf("each line must be one JSON value, and this is not (%s): %s%s", fault, quote(line), hint)
}

// missingMember describes the deepest object that the path does reach.
func missingMember(line []byte, path string) error {
	parent, where := gjson.ParseBytes(line), "the line"
	if parent.IsArray() {
		return fmt.Errorf("no %q, because the line is an array: %s%s", path, quote(line), jsonArrayHint)
	}
	fix := "a --key path is spelled like json:user.id"
	exists := func(path string) bool { return gjson.GetBytes(line, path).Exists() }
	if listed := listedParts("json", path); slices.ContainsFunc(listed, exists) {
		fix = repeatKeyFix("json", listed)
		if !slices.ContainsFunc(listed, func(path string) bool { return !exists(path) }) {
			// Not a missing key, or --default-key would send every record to one consumer.
			return fmt.Errorf("no %q in %s; %s", path, quote(line), fix)
		}
	}
	for i, c := range path {
		if c != '.' {
			continue
		}
		if v := gjson.GetBytes(line, path[:i]); v.IsObject() {
			parent, where = v, strconv.Quote(path[:i])
		}
	}
	if !parent.IsObject() {
		return missingKey("no %q, because the line is not an object: %s", path, quote(line))
	}
	return missingKey("no %q in %s; the members of %s are %s; %s", path, quote(line), where, list(memberNames(parent)), fix)
}

func memberNames(object gjson.Result) []string {
	var names []string
	for name := range object.ForEach {
		names = append(names, name.Str)
	}
	return names
}
