package produce

import (
	"encoding/binary"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session"
)

// The per-record loops. Each handles records whose two lengths take one
// byte apiece without making a call, and leaves the rest to the frame package.

// Append adds a record, or returns ErrFull. Only a custom exchange uses channel.
func (p *Producer) Append(channel int, key, value []byte) error {
	at := len(p.tail)
	end := at + 2 + len(key) + len(value)
	if !p.short.fits(key, value) || end > cap(p.tail) || uint(p.count-1) >= frame.MaxBatchRecords-1 {
		return p.appendAny(channel, key, value)
	}
	p.tail = p.tail[:end]
	p.count++
	putShort(p.tail[at:], key, value)
	return nil
}

// AppendAll is Append for each record in turn, until the first error.
func (p *Producer) AppendAll(records []session.Record) (n int, err error) {
	for n < len(records) {
		if p.count > 0 {
			n += p.appendShort(records[n:min(len(records), n+frame.MaxBatchRecords-p.count)])
		}
		if n < len(records) {
			if err := p.appendAny(0, records[n].Key, records[n].Value); err != nil {
				return n, err
			}
			n++
		}
	}
	return n, nil
}

// appendShort adds leading records to the open batch, as far as they are short and fit.
func (p *Producer) appendShort(records []session.Record) (n int) {
	short, block, at := p.short, p.tail[:cap(p.tail)], len(p.tail)
	for ; n < len(records); n++ {
		key, value := records[n].Key, records[n].Value
		end := at + 2 + len(key) + len(value)
		if !short.fits(key, value) || end > len(block) {
			break
		}
		putShort(block[at:end], key, value)
		at = end
	}
	p.tail, p.count = block[:at], p.count+n
	return n
}

// shortRule says which records are valid, and short. The zero value passes none.
type shortRule struct {
	leastKey, keySpan uint // a key may have from leastKey bytes, up to but not including that many more
	valueSpan         uint
}

func newShortRule(maxRecordBytes, keyWidth int) shortRule {
	switch {
	case maxRecordBytes < 2*0x7f:
		return shortRule{}
	case keyWidth > 0:
		return shortRule{uint(keyWidth), 1, 0x80}
	}
	return shortRule{0, 0x80, 0x80}
}

func (s shortRule) fits(key, value []byte) bool {
	return uint(len(key))-s.leastKey < s.keySpan && uint(len(value)) < s.valueSpan
}

func putShort(dst, key, value []byte) {
	binary.LittleEndian.PutUint16(dst, uint16(len(key)|len(value)<<8))
	copyShort(dst[2:], key)
	copyShort(dst[2+len(key):], value)
}

// copyShort is copy, with no call for the size of an integer.
func copyShort(dst, src []byte) {
	if len(src) == 8 {
		*(*[8]byte)(dst) = [8]byte(src)
	} else {
		copy(dst, src)
	}
}
