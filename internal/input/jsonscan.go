package input

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"regexp"
	"strings"
)

// maxDepth is encoding/json's limit on nesting.
const maxDepth = 10000

// plainName is a step of a gjson path that can only mean the member of that name.
var plainName = regexp.MustCompile(`^[\pL_$][\pL\pN_$ -]*$`)

// notNumbers are what Python, Ruby and others write for a float that JSON has no form for.
var notNumbers = []string{"NaN", "Infinity", "-Infinity", "nan", "-nan", "Inf", "-Inf", "inf", "-inf"}

// jsonScanner checks that a line is one JSON value, and in the same pass finds the values
// at paths of plain names. It exists because encoding/json and gjson refuse notNumbers, and
// need a second pass to find a value.
//
// Its methods take the offset at which something starts and return the one after it, or
// the complement of the offset of a fault.
type jsonScanner struct {
	paths [][]string // for each part of the key; nil unless it is a plain path
	plain uint64     // a bit for each of those that is not nil
	found [][]byte   // for each part; nil where gjson has to look

	line    []byte
	looking uint64 // the paths that are not settled yet
	strict  []byte // line up to the end of its last notNumber, with null for each
	copied  int    // how much of line that is
}

func newJSONScanner(parts []keyPart) *jsonScanner {
	s := &jsonScanner{paths: make([][]string, len(parts)), found: make([][]byte, len(parts))}
	for i, part := range parts {
		names, plain := strings.Split(part.name, "."), part.kind == jsonKey
		for _, name := range names {
			plain = plain && plainName.MatchString(name)
		}
		if plain {
			s.paths[i] = names
			s.plain |= 1 << i
		}
	}
	return s
}

// scan sets s.found to views of line.
func (s *jsonScanner) scan(line []byte) error {
	s.line, s.looking, s.strict, s.copied = line, s.plain, s.strict[:0], 0
	for i := range s.found {
		s.found[i] = nil
	}
	at := s.value(skipSpace(line, 0), 0, s.plain)
	if at < 0 {
		return invalidJSON(line, ^at, false)
	}
	if at = skipSpace(line, at); at < len(line) {
		return invalidJSON(line, at, true)
	}
	return nil
}

// value takes the set of paths that lead to it.
func (s *jsonScanner) value(at, depth int, paths uint64) int {
	line := s.line
	if at >= len(line) {
		return ^at
	}
	switch line[at] {
	case '"':
		return skipString(line, at)
	case '{':
		return s.object(at, depth, paths)
	case '[':
		return s.array(at, depth)
	case 't':
		return skipWord(line, at, "true")
	case 'f':
		return skipWord(line, at, "false")
	case 'n':
		if end := skipWord(line, at, "null"); end >= 0 {
			return end
		}
	}
	end := skipNumber(line, at)
	if end < 0 {
		return s.notNumber(at, end)
	}
	return end
}

// notNumber returns fault unless one of notNumbers is there.
func (s *jsonScanner) notNumber(at, fault int) int {
	for _, word := range notNumbers {
		if end := skipWord(s.line, at, word); end >= 0 {
			s.strict, s.copied = append(append(s.strict, s.line[s.copied:at]...), "null"...), end
			return end
		}
	}
	return fault
}

// strictLine returns the line as gjson can read it.
func (s *jsonScanner) strictLine() []byte {
	if s.copied == 0 {
		return s.line
	}
	return append(s.strict, s.line[s.copied:]...)
}

func (s *jsonScanner) object(at, depth int, paths uint64) int {
	line := s.line
	if depth == maxDepth {
		return ^at
	}
	if at = skipSpace(line, at+1); isAt(line, at, '}') {
		return at + 1
	}
	for {
		if !isAt(line, at, '"') {
			return ^at
		}
		end := skipString(line, at)
		if end < 0 {
			return end
		}
		var through, ending uint64
		if paths &= s.looking; paths != 0 {
			through, ending = s.follow(line[at+1:end-1], depth, paths)
		}
		if at = skipSpace(line, end); !isAt(line, at, ':') {
			return ^at
		}
		if at = skipSpace(line, at+1); isAt(line, at, '"') {
			end = skipString(line, at)
		} else {
			end = s.value(at, depth+1, through)
		}
		if end < 0 {
			return end
		}
		for s.looking &^= ending; ending != 0; ending &= ending - 1 {
			s.found[bits.TrailingZeros64(ending)] = line[at:end]
		}
		if at = skipSpace(line, end); !isAt(line, at, ',') {
			return skipWord(line, at, "}")
		}
		at = skipSpace(line, at+1)
	}
}

// follow returns those of paths that go on through a member, and those that end at it.
func (s *jsonScanner) follow(name []byte, depth int, paths uint64) (through, ending uint64) {
	for ; paths != 0; paths &= paths - 1 {
		i := bits.TrailingZeros64(paths)
		switch path := s.paths[i]; {
		case string(name) != path[depth]:
			if len(name) > len(path[depth]) && bytes.IndexByte(name, '\\') >= 0 {
				s.looking &^= 1 << i // it may be the same name, escaped
			}
		case depth == len(path)-1:
			ending |= 1 << i
		default:
			through |= 1 << i
		}
	}
	return through, ending
}

func (s *jsonScanner) array(at, depth int) int {
	line := s.line
	if depth == maxDepth {
		return ^at
	}
	if at = skipSpace(line, at+1); isAt(line, at, ']') {
		return at + 1
	}
	for {
		if at = s.value(at, depth+1, 0); at < 0 {
			return at
		}
		if at = skipSpace(line, at); !isAt(line, at, ',') {
			return skipWord(line, at, "]")
		}
		at = skipSpace(line, at+1)
	}
}

func isAt(text []byte, at int, c byte) bool { return uint(at) < uint(len(text)) && text[at] == c }

func skipSpace(line []byte, at int) int {
	for uint(at) < uint(len(line)) && line[at] <= ' ' && (line[at] == ' ' || line[at] == '\t' || line[at] == '\r') {
		at++
	}
	return at
}

func skipWord(line []byte, at int, word string) int {
	if end := at + len(word); end <= len(line) && string(line[at:end]) == word {
		return end
	}
	return ^at
}

func skipString(line []byte, at int) int {
	for at++; ; {
		for ; at+wordBytes <= len(line); at += wordBytes {
			word := binary.LittleEndian.Uint64(line[at:])
			// Flipping one bit swaps the quote with the space, and so puts it next to the control characters.
			if stops := bytesEqual(word, '\\') | bytesBelow(word^ones*('"'^' '), ' '+1); stops != 0 {
				at += firstByte(stops)
				break
			}
		}
		switch {
		case at >= len(line):
			return ^at
		case line[at] == '"':
			return at + 1
		case line[at] < ' ':
			return ^at
		case line[at] != '\\':
			at++
		default:
			if at = skipEscape(line, at); at < 0 {
				return at
			}
		}
	}
}

func skipEscape(line []byte, at int) int {
	if at++; at < len(line) && strings.IndexByte(`"\/bfnrt`, line[at]) >= 0 {
		return at + 1
	}
	if !isAt(line, at, 'u') {
		return ^at
	}
	for range 4 {
		if at++; at >= len(line) || line[at]-'0' > 9 && (line[at]|0x20)-'a' > 5 {
			return ^at
		}
	}
	return at + 1
}

func skipDigits(line []byte, at int) int {
	for uint(at) < uint(len(line)) && line[at]-'0' <= 9 {
		at++
	}
	return at
}

func skipNumber(line []byte, at int) int {
	if line[at] == '-' {
		at++
	}
	end := skipDigits(line, at)
	switch {
	case end == at:
		return ^at
	case line[at] == '0' && end > at+1:
		return ^(at + 1)
	case isAt(line, end, '.'):
		if at, end = end+1, skipDigits(line, end+1); end == at {
			return ^at
		}
	}
	if end < len(line) && line[end]|0x20 == 'e' {
		if at = end + 1; isAt(line, at, '+') || isAt(line, at, '-') {
			at++
		}
		if end = skipDigits(line, at); end == at {
			return ^at
		}
	}
	return end
}
