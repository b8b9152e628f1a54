package input

import (
	"regexp"
	"strings"
)

// listedParts returns the names in the argument of a --key that was written as a list, such
// as csv:id,city or csv:id,csv:city. It returns nil if the argument is not one.
func listedParts(form, arg string) (parts []string) {
	if !strings.Contains(arg, ",") {
		return nil
	}
	for part := range strings.SplitSeq(arg, ",") {
		if part = strings.TrimPrefix(strings.TrimSpace(part), form+":"); part == "" {
			return nil
		}
		parts = append(parts, part)
	}
	return parts
}

var plainWord = regexp.MustCompile(`^[\w.:-]+$`)

// repeatKeyFix spells out the flags that make a composite key of parts.
func repeatKeyFix(form string, parts []string) string {
	fix := "for a key of several parts, repeat --key:"
	for _, part := range parts {
		word := form + ":" + part
		if !plainWord.MatchString(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		fix += " --key " + word
	}
	return fix
}
