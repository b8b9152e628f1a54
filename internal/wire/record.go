package wire

import (
	"math"

	"github.com/shuffled-dev/shuffled/frame"
)

// ShortRecord locates the record at b[at:], if its key is under 128 bytes and its value under
// 16 KiB: the key is b[key:value], and the value b[value:end]. Otherwise, or if the record is
// cut short, end is beyond b. It is small enough to be inlined in the loops over records.
func ShortRecord(b []byte, at int) (key, value, end int) {
	if uint(at+2) >= uint(len(b)) {
		return 0, 0, math.MaxInt
	}
	key, value, end = at+2, int(b[at]), int(b[at+1])
	if value|end >= 0x80 {
		if key, end = at+3, end-0x80+int(b[at+2])<<7; value|int(b[at+2]) >= 0x80 {
			end = math.MaxInt32
		}
	}
	return key, key + value, key + value + end
}

// AnyRecord is ShortRecord for a record of any size.
func AnyRecord(b []byte, at int) (key, value, end int) {
	if key, value, end = frame.ParseRecord(b[at:]); end == 0 {
		return 0, 0, math.MaxInt
	}
	return at + key, at + value, at + end
}
