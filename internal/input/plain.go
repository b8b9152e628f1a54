package input

import (
	"bytes"
	"encoding/binary"
)

// plainRow is a short cut for the usual CSV record: a whole line that is in the buffer, with no
// quotes, the right number of cells, and one key that needs no trimming. For any other it returns
// a nil value and changes nothing, so all the rules and their errors stay with [Reader.record].
func (r *Reader) plainRow() (key, value []byte) {
	t, l := r.table, &r.lines
	if len(t.keyColumns) != 1 || len(t.delimiter) != 1 || t.maybeTitle || l.lineEnd != '\n' || l.number == 0 {
		return nil, nil
	}
	rest := l.buffer[l.at:]
	end := bytes.IndexByte(rest, '\n')
	if end < 2 || end+wordBytes > len(rest) {
		return nil, nil
	}
	row := rest[:end]
	if row[end-1] == '\r' && !l.raw {
		row = row[:end-1]
	}
	if row[len(row)-1] == '\r' || row[0] == "\uFEFF"[0] || t.quotes && bytes.IndexByte(row, '"') >= 0 ||
		bytes.Count(row, t.delimiter)+1 != t.columns || string(row) == t.header {
		return nil, nil
	}
	key, ascii := plainCell(rest, len(row), t.delimiter[0], t.keyColumns[0])
	if len(key) == 0 || !isGraphicASCII(key[0]) || !isGraphicASCII(key[len(key)-1]) {
		return nil, nil
	}
	if !ascii || r.rules.KeyType.Width() > 0 {
		var err error
		if key, err = r.rules.encodeKey(&r.scratch, key); err != nil {
			return nil, nil
		}
	}
	if len(key)+len(row) > r.rules.MaxRecordBytes {
		return nil, nil
	}
	l.number++
	l.start, l.at, l.first = l.at, l.at+end+1, l.number
	t.soundRows++
	return key, row
}

// plainCell returns a cell of the row that is the first rowBytes of text, and true only if it is
// ASCII. The row must have that column, and text must go on for a word after it.
func plainCell(text []byte, rowBytes int, delimiter byte, column int) (cell []byte, ascii bool) {
	start, seen := 0, uint64(0)
	for i := 0; i < rowBytes; i += wordBytes {
		word := binary.LittleEndian.Uint64(text[i:])
		seen |= word
		for ends := bytesEqual(word, delimiter); ends != 0; ends &= ends - 1 {
			end := i + firstByte(ends)
			if column == 0 {
				return text[start:min(end, rowBytes)], seen&^lowBits == 0
			}
			start, seen, column = end+1, word, column-1
		}
	}
	return text[start:rowBytes], seen&^lowBits == 0
}
