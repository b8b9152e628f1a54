package main

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

// byteSize is a flag such as 64MiB, 1.5GB or 4096. It is 0 only when it was not given.
type byteSize int

const maxSizeBytes = 1 << 40

func (s *byteSize) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n == 0 || n > maxSizeBytes {
		return fmt.Errorf("%q is not a size from 1 byte to 1TiB: write it like 4096, 512KiB or 64MiB", text)
	}
	*s = byteSize(n)
	return nil
}
