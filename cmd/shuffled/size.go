package main

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

// byteSize is a flag such as 64MiB, 1.5GB or 4096. It is 0 only when it was not given.
type byteSize int

func (s *byteSize) UnmarshalText(text []byte) error { return parseSize(s, text, 1<<40, "1TiB") }

// diskSize is the same for a disk, which may be larger.
type diskSize int64

func (s *diskSize) UnmarshalText(text []byte) error { return parseSize(s, text, 1<<60, "1EiB") }

func parseSize[S byteSize | diskSize](s *S, text []byte, most uint64, mostText string) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n == 0 || n > most {
		return fmt.Errorf("%q is not a size from 1 byte to %s: write it like 4096, 512KiB or 64MiB", text, mostText)
	}
	*s = S(n)
	return nil
}
