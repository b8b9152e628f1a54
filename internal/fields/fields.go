// Package fields reads and writes the numbers and texts that frames are made of.
package fields

import (
	"encoding/binary"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

var le = binary.LittleEndian

// Reader takes fields off a payload. After a short read it yields zeros and sets Short,
// so a parser checks once.
type Reader struct {
	Rest  []byte
	Short bool
}

var zeros [8]byte

// Fixed takes n bytes.
func (r *Reader) Fixed(n int) []byte {
	if len(r.Rest) < n {
		r.Rest, r.Short = nil, true
		return zeros[:]
	}
	b := r.Rest[:n]
	r.Rest = r.Rest[n:]
	return b
}

// U8 takes one byte.
func (r *Reader) U8() uint8 { return r.Fixed(1)[0] }

// U16 takes a count or an index.
func (r *Reader) U16() int { return int(le.Uint16(r.Fixed(2))) }

// U32 takes four bytes.
func (r *Reader) U32() uint32 { return le.Uint32(r.Fixed(4)) }

// U64 takes eight bytes.
func (r *Reader) U64() uint64 { return le.Uint64(r.Fixed(8)) }

// Millis takes a time in milliseconds.
func (r *Reader) Millis() time.Duration { return time.Duration(r.U32()) * time.Millisecond }

// Bytes takes a length, and returns a view of that many bytes.
func (r *Reader) Bytes() []byte {
	b := r.Fixed(int(r.U32()))
	if r.Short {
		return nil
	}
	return b
}

// Text is Bytes as a string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// AppendU16 is the inverse of [Reader.U16].
func AppendU16(dst []byte, n int) []byte { return le.AppendUint16(dst, uint16(n)) }

// AppendMillis is the inverse of [Reader.Millis].
func AppendMillis(dst []byte, d time.Duration) []byte {
	return le.AppendUint32(dst, uint32(d.Milliseconds()))
}

// AppendBytes is the inverse of [Reader.Bytes] and [Reader.Text].
func AppendBytes[S ~string | ~[]byte](dst []byte, s S) []byte {
	return append(le.AppendUint32(dst, uint32(len(s))), s...)
}

// Bit returns mask if on, and otherwise 0.
func Bit(on bool, mask uint8) uint8 {
	if on {
		return mask
	}
	return 0
}

// MaxMessageBytes bounds a text that is meant for a person.
const MaxMessageBytes = 1024

// AppendMessage appends a text for a person. A long one is cut between two characters.
func AppendMessage(dst []byte, s string) []byte { return AppendBytes(dst, shorten(s)) }

// Message takes a text for a person. It is a peer's text on its way to logs and
// terminals, so control characters become spaces.
func (r *Reader) Message() string {
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return ' '
		}
		return c
	}, shorten(r.Text()))
}

func shorten(s string) string {
	if len(s) <= MaxMessageBytes {
		return s
	}
	end := MaxMessageBytes
	for end > MaxMessageBytes-utf8.UTFMax && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end]
}
