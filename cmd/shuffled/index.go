package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// indexRange is a flag such as 3, or 8-15 for a range with both its ends.
type indexRange struct{ first, last int } // last is 0 unless it is a range

func (r *indexRange) UnmarshalText(text []byte) error {
	if index, err := strconv.Atoi(string(text)); err == nil {
		*r = indexRange{first: index}
		return nil
	}
	from, to, _ := strings.Cut(string(text), "-")
	first, firstErr := strconv.Atoi(from)
	last, lastErr := strconv.Atoi(to)
	if cmp.Or(firstErr, lastErr) != nil || last < first {
		return fmt.Errorf("%q is neither an index such as 3, nor a rising range such as 8-15", text)
	}
	*r = indexRange{first, last}
	return nil
}
