package input

import "math/bits"

// Short cells and strings are searched eight bytes at a time, in a little-endian word. A
// call to bytes.IndexByte for each would cost more than the search. A mask has the high bit
// of every byte that was looked for.
const (
	wordBytes = 8
	ones      = 0x0101010101010101
	lowBits   = ones * 0x7f
)

// bytesBelow returns the mask of the bytes that are less than c, which is at most 0x80.
func bytesBelow(word uint64, c byte) uint64 {
	return ^((word&lowBits + ones*uint64(0x80-c)) | word | lowBits)
}

func bytesEqual(word uint64, c byte) uint64 { return bytesBelow(word^ones*uint64(c), 1) }

// firstByte returns the offset of the first byte in a mask that is not empty.
func firstByte(mask uint64) int { return bits.TrailingZeros64(mask) / 8 }
