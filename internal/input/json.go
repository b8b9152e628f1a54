package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// maxNumberDigits bounds the length and the exponent of a number that has to be
// rewritten. Every float64 fits.
const maxNumberDigits = 400

const jsonArrayHint = "; if the file is one JSON array, convert it with jq -c '.[]'"

// jsonKey returns the text of the key in a line that is not blank.
func (r *rules) jsonKey(line []byte) ([]byte, error) {
	// gjson reads invalid JSON without complaint, and its own check has no limit on nesting.
	if !json.Valid(line) {
		return nil, invalidJSON(line)
	}
	v := gjson.GetBytes(line, r.name)
	switch {
	case !v.Exists():
		return nil, r.missingMember(line)
	case v.Type == gjson.Null:
		return nil, missingKey("%q is null: %s", r.name, quote(line))
	case v.IsObject():
		return nil, fmt.Errorf("%q is an object, not a string, number or boolean; add one of its members to the --key path: %s",
			r.name, list(memberNames(v)))
	case v.IsArray():
		return nil, fmt.Errorf("%q is an array, not a string, number or boolean: %s; pick an element, as in --key %q",
			r.name, quote([]byte(v.Raw)), "json:"+r.name+".0")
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

func invalidJSON(line []byte) error {
	hint := "; fix or remove it, or pass --skip-lines N if it is a title"
	err := json.NewDecoder(bytes.NewReader(line)).Decode(new(json.RawMessage))
	switch start := bytes.TrimSpace(line); {
	case bytes.HasPrefix(start, []byte("[")):
		hint = jsonArrayHint
	case err == nil || errors.Is(err, io.ErrUnexpectedEOF):
		hint = "; if values span or share lines, as in pretty-printed JSON, convert the file with jq -c ."
	}
	return fmt.Errorf("each line must be one JSON value, and this is not (%w): %s%s",
		json.Unmarshal(line, new(json.RawMessage)), quote(line), hint)
}

// missingMember describes the deepest object that the path does reach.
func (r *rules) missingMember(line []byte) error {
	parent, where := gjson.ParseBytes(line), "the line"
	if parent.IsArray() {
		return fmt.Errorf("no %q, because the line is an array: %s%s", r.name, quote(line), jsonArrayHint)
	}
	for i, c := range r.name {
		if c != '.' {
			continue
		}
		if v := gjson.GetBytes(line, r.name[:i]); v.IsObject() {
			parent, where = v, strconv.Quote(r.name[:i])
		}
	}
	if !parent.IsObject() {
		return missingKey("no %q, because the line is not an object: %s", r.name, quote(line))
	}
	return missingKey("no %q in %s; the members of %s are %s; a --key path is spelled like json:user.id",
		r.name, quote(line), where, list(memberNames(parent)))
}

func memberNames(object gjson.Result) []string {
	var names []string
	for name := range object.ForEach {
		names = append(names, name.Str)
	}
	return names
}
