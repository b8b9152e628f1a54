package input

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

const (
	maxQuotedBytes = 80
	maxListedNames = 40
)

var commonDelimiters = []string{",", "\t", ";", "|"}

// quote shows the start of text, with nothing that a terminal would act on.
func quote(text []byte) string {
	if len(text) <= maxQuotedBytes {
		return strconv.Quote(string(text))
	}
	end := maxQuotedBytes
	for end > maxQuotedBytes-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return strconv.Quote(string(text[:end])) + "..."
}

func list(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	var shown []string
	for _, name := range names[:min(len(names), maxListedNames)] {
		shown = append(shown, quote([]byte(name)))
	}
	if more := len(names) - len(shown); more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(shown, ", ")
}

func count(n int, noun string) string { return english.Plural(n, noun, "") }

func size(n int) string {
	if n < 1<<10 {
		return count(n, "byte")
	}
	return fmt.Sprintf("%d bytes (%s)", n, humanize.IBytes(uint64(n)))
}

func delimiterFlag(delimiter string) string {
	if delimiter == "\t" {
		return "--delimiter tab"
	}
	return "--delimiter '" + delimiter + "'"
}

// delimiterHint suggests the common delimiter, other than the one in use, that
// occurs most in line. It returns "" if none occurs. Nil is runs of blanks.
func delimiterHint(line, used []byte) string {
	hint, most := "", 0
	for _, delimiter := range commonDelimiters {
		inUse := delimiter == string(used) || (used == nil && delimiter == "\t")
		if n := bytes.Count(line, []byte(delimiter)); n > most && !inUse {
			hint, most = "; try "+delimiterFlag(delimiter), n
		}
	}
	return hint
}

// lineTooLong describes a line that is over the limit even without its key.
func (r *rules) lineTooLong(start []byte) error {
	hint := ""
	if r.has(jsonKey) && start[0] == '[' {
		hint = jsonArrayHint
	}
	return fmt.Errorf("the line is over the limit of %s: %s; raise --max-record%s", size(r.MaxRecordBytes), quote(start), hint)
}

func (r *rules) recordTooLarge(key, value []byte) error {
	twice := ""
	if r.has(lineKey) && r.KeyType.Width() == 0 {
		twice = " (--key line makes the line both key and value, so it counts twice)"
	}
	return fmt.Errorf("the record is %d bytes, %d of key and %d of value%s, over the limit of %s: %s; raise --max-record",
		len(key)+len(value), len(key), len(value), twice, size(r.MaxRecordBytes), quote(value))
}
