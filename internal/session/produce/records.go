package produce

import (
	"encoding/binary"
	"unsafe"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session"
)

// A short record has a key under 128 bytes and a value under 16 KiB, of any key type. The
// loops here add those to the open batch with few checks, and leave the rest to appendAny.

// Append adds a record, or returns ErrFull or ErrPaced. Only a custom exchange uses channel.
func (p *Producer) Append(channel int, key, value []byte) error {
	at := len(p.tail)
	end := at + headerBytes(value) + len(key) + len(value)
	if !p.short.fits(key, value) || end >= cap(p.tail) || p.count == frame.MaxBatchRecords || p.lane != nil {
		return p.appendAny(nil, channel, key, value)
	}
	p.tail = p.tail[:end]
	p.count++
	record := p.tail[at : end+1]
	header := putHeader(record, len(key), len(value))
	move(&record[header], key)
	move(&record[header+len(key)], value)
	return nil
}

// AppendAll is Append for each record in turn, until the first error.
func (p *Producer) AppendAll(records []session.Record) (n int, err error) {
	for n < len(records) {
		if p.lane == nil {
			n += p.appendShort(records[n:min(len(records), n+frame.MaxBatchRecords-p.count)])
		}
		if n < len(records) {
			if err := p.appendAny(nil, 0, records[n].Key, records[n].Value); err != nil {
				return n, err
			}
			n++
		}
	}
	return n, nil
}

// appendShort adds leading records to the open batch, as far as they are short and fit.
func (p *Producer) appendShort(records []session.Record) (n int) {
	free := p.tail[len(p.tail):cap(p.tail)]
	for ; n < len(records); n++ {
		key, value := records[n].Key, records[n].Value
		end := headerBytes(value) + len(key) + len(value)
		if !p.short.fits(key, value) || end >= len(free) {
			break
		}
		record := free
		free = free[end:]
		header := putHeader(record, len(key), len(value))
		move(&record[header], key)
		move(&record[header+len(key)], value)
	}
	p.tail, p.count = p.tail[:cap(p.tail)-len(free)], p.count+n
	return n
}

// shortRule says which records are valid, and short. The zero value passes none.
type shortRule struct {
	leastKey, keySpan uint // a key may have from leastKey bytes, up to but not including that many more
	valueSpan         uint
}

func newShortRule(maxRecordBytes, keyWidth int) shortRule {
	s := shortRule{keySpan: uint(min(0x80, maxRecordBytes/2+1))}
	if keyWidth > 0 {
		s = shortRule{leastKey: uint(keyWidth), keySpan: 1}
	}
	s.valueSpan = uint(max(0, min(0x4000, maxRecordBytes+2-int(s.leastKey+s.keySpan))))
	return s
}

func (s *shortRule) fits(key, value []byte) bool {
	return uint(len(key))-s.leastKey < s.keySpan && uint(len(value)) < s.valueSpan
}

const maxHeaderBytes = 3

// headerBytes is the size of a short record's two lengths.
func headerBytes(value []byte) int {
	if len(value) < 0x80 {
		return 2
	}
	return maxHeaderBytes
}

// putHeader writes them, and returns that size.
func putHeader(dst []byte, keyBytes, valueBytes int) int {
	if valueBytes < 0x80 {
		binary.LittleEndian.PutUint16(dst, uint16(keyBytes|valueBytes<<8))
		return 2
	}
	dst[2], dst[1], dst[0] = byte(valueBytes>>7), byte(valueBytes)|0x80, byte(keyBytes)
	return maxHeaderBytes
}

// move copies src to where there is room for it, with no call for 8 to 16 bytes.
func move(dst *byte, src []byte) {
	to, from, last := unsafe.Pointer(dst), unsafe.Pointer(unsafe.SliceData(src)), len(src)-8
	if uint(last) > 8 {
		copy(unsafe.Slice(dst, len(src)), src)
		return
	}
	*(*[8]byte)(to), *(*[8]byte)(unsafe.Add(to, last)) = *(*[8]byte)(from), *(*[8]byte)(unsafe.Add(from, last))
}
