package main

import (
	"fmt"
	"io/fs"
	"strconv"
)

// socketMode is a flag such as 660 or 0660, in octal as for chmod.
type socketMode fs.FileMode

func (m *socketMode) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 8, 9)
	if err != nil || n == 0 {
		return fmt.Errorf("%q is not an octal mode from 1 to 777, such as 660", text)
	}
	*m = socketMode(n)
	return nil
}
