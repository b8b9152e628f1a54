package frame

import "time"

// reader takes fields off a payload. After a short read it yields zeros, and done
// reports the failure, so a parser checks once.
type reader struct {
	rest  []byte
	short bool
}

var zeros [8]byte

func (r *reader) fixed(n int) []byte {
	if len(r.rest) < n {
		r.rest, r.short = nil, true
		return zeros[:]
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) u8() uint8   { return r.fixed(1)[0] }
func (r *reader) u16() int    { return int(le.Uint16(r.fixed(2))) }
func (r *reader) u32() uint32 { return le.Uint32(r.fixed(4)) }
func (r *reader) u64() uint64 { return le.Uint64(r.fixed(8)) }

func (r *reader) millis() time.Duration { return time.Duration(r.u32()) * time.Millisecond }

func (r *reader) bytes() []byte {
	b := r.fixed(int(r.u32()))
	if r.short {
		return nil
	}
	return b
}

func (r *reader) text() string { return string(r.bytes()) }

func (r *reader) done(what string) error {
	if r.short {
		return Errorf(CodeMalformed, "%s frame ends before its last field", what)
	}
	return nil
}

func appendU16(dst []byte, n int) []byte { return le.AppendUint16(dst, uint16(n)) }

func appendMillis(dst []byte, d time.Duration) []byte {
	return le.AppendUint32(dst, uint32(d.Milliseconds()))
}

func appendBytes[S ~string | ~[]byte](dst []byte, s S) []byte {
	return append(le.AppendUint32(dst, uint32(len(s))), s...)
}

func bit(on bool, mask uint8) uint8 {
	if on {
		return mask
	}
	return 0
}
