package exchange

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/memseg"
	"github.com/shuffled-dev/shuffled/selector"
)

const (
	sampleEvery   = 256     // records
	sampleWindow  = 1 << 14 // samples after which old counts are halved
	hotKeyBytes   = 64      // of a key that are kept
	hotKeysShown  = 5
	hotKeyMinimum = 0.02 // the smallest share worth naming
)

// hotKeys finds the most frequent keys in fixed memory, with the Space-Saving
// algorithm (Metwally, Agrawal and El Abbadi) over a sample of the records.
type hotKeys struct {
	counters [48]keyCounter
	samples  int
}

type keyCounter struct {
	sum            uint32
	length         int
	prefix         [hotKeyBytes]byte
	channel        int
	count, doubted int // doubted is the part of count that other keys may have earned
}

// sample looks at one record in sampleEvery, from a start that seed scatters, so that
// periodic input is not sampled in step.
func (h *hotKeys) sample(body []byte, pieces []memseg.Piece, seed uint64) {
	for i := int(seed * 0x9E3779B97F4A7C15 >> 32 % sampleEvery); i < len(pieces); i += sampleEvery {
		record := body[pieces[i].Start:]
		if key, value, _ := frame.ParseRecord(record); value > key {
			h.add(record[key:value], int(pieces[i].Log))
		}
	}
}

func (h *hotKeys) add(key []byte, channel int) {
	if h.samples++; h.samples == sampleWindow {
		h.samples /= 2
		for i := range h.counters {
			h.counters[i].count /= 2
			h.counters[i].doubted /= 2
		}
	}
	sum, least := crc32.ChecksumIEEE(key), &h.counters[0]
	for i := range h.counters {
		k := &h.counters[i]
		if k.sum == sum && k.length == len(key) {
			k.count++
			return
		}
		if k.count < least.count {
			least = k
		}
	}
	*least = keyCounter{sum: sum, length: len(key), channel: channel, count: least.count + 1, doubted: least.count}
	copy(least.prefix[:], key)
}

func (h *hotKeys) top(t selector.KeyType) []HotKey {
	var keys []HotKey
	for _, k := range h.counters {
		if n := k.count - k.doubted; n >= 5 && float64(n) >= hotKeyMinimum*float64(h.samples) {
			keys = append(keys, HotKey{Key: k.text(t), Share: float64(n) / float64(h.samples), Consumer: k.channel})
		}
	}
	slices.SortFunc(keys, func(a, b HotKey) int { return cmp.Compare(b.Share, a.Share) })
	return keys[:min(len(keys), hotKeysShown)]
}

func (k keyCounter) text(t selector.KeyType) string {
	key, more := k.prefix[:min(k.length, hotKeyBytes)], ""
	if k.length > hotKeyBytes {
		more = "…"
	}
	switch {
	case t == selector.Int32 && len(key) == 4:
		return strconv.Itoa(int(int32(binary.BigEndian.Uint32(key))))
	case t == selector.Int64 && len(key) == 8:
		return strconv.FormatInt(int64(binary.BigEndian.Uint64(key)), 10)
	case t == selector.String || utf8.Valid(key):
		return strings.ToValidUTF8(string(key), "\uFFFD") + more
	}
	return "0x" + hex.EncodeToString(key) + more
}
