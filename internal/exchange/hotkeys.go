package exchange

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/selector"
)

const (
	hotKeyPeriod  = 5 * time.Second
	denseSamples  = 128 // of a period, after which samples thin out
	maxStride     = 256 // records per sample
	hotKeyBytes   = 64  // of a key that are kept
	hotKeysShown  = 5
	hotKeyMinimum = 0.02 // the smallest share worth naming
	hotKeySamples = 5    // the fewest that it may rest on
)

// hotKeys finds the most frequent keys of this period and the one before, so a key that
// has stopped is forgotten within two periods, whether or not other records follow.
type hotKeys struct {
	since             time.Time // when current began
	current, previous keyTally
}

// keyTally counts keys in fixed memory, with the Space-Saving algorithm (Metwally, Agrawal
// and El Abbadi). Each sample counts for the records that it stands for.
type keyTally struct {
	counters [48]keyCounter
	records  int
}

type keyCounter struct {
	sum            uint32
	length         int
	prefix         [hotKeyBytes]byte
	channel        int // NoConsumer once it has been seen to go to two
	samples        int
	count, doubted int // doubted is the part of count that other keys may have earned
}

func (h *hotKeys) advance(now time.Time) {
	switch age := now.Sub(h.since); {
	case age >= 2*hotKeyPeriod:
		*h = hotKeys{since: now}
	case age >= hotKeyPeriod:
		*h = hotKeys{since: h.since.Add(hotKeyPeriod), previous: h.current}
	}
}

// sample looks at every record of a slow exchange, and at one in maxStride of a fast one.
// The seed scatters the samples, so that periodic input is not sampled in step.
func (h *hotKeys) sample(now time.Time, body []byte, pieces []memseg.Piece, seed uint64) {
	h.advance(now)
	stride := min(maxStride, 1+(h.current.records+len(pieces))/denseSamples)
	h.current.records += len(pieces)
	for from := 0; from < len(pieces); from += stride {
		seed = (seed ^ seed>>29 + 1) * 0x9E3779B97F4A7C15
		i := from + int(seed>>32*uint64(stride)>>32)
		if i >= len(pieces) {
			break
		}
		record := body[pieces[i].Start:]
		if key, value, _ := frame.ParseRecord(record); value > key {
			h.current.add(record[key:value], int(pieces[i].Log), stride)
		}
	}
}

func (t *keyTally) add(key []byte, channel, records int) {
	sum, least := crc32.ChecksumIEEE(key), &t.counters[0]
	for i := range t.counters {
		k := &t.counters[i]
		if k.sum == sum && k.length == len(key) {
			k.add(channel, 1, records)
			return
		}
		if k.count < least.count {
			least = k
		}
	}
	*least = keyCounter{sum: sum, length: len(key), channel: channel, samples: 1, count: least.count + records, doubted: least.count}
	copy(least.prefix[:], key)
}

func (k *keyCounter) add(channel, samples, records int) {
	k.samples, k.count = k.samples+samples, k.count+records
	if k.channel != channel {
		k.channel = NoConsumer
	}
}

// hottest adds up both periods, and keeps of each count only what is certain.
func (h *hotKeys) hottest(records int) (all []keyCounter) {
	for _, k := range slices.Concat(h.previous.counters[:], h.current.counters[:]) {
		k.count, k.doubted = k.count-k.doubted, 0
		if i := slices.IndexFunc(all, func(o keyCounter) bool { return o.sum == k.sum && o.length == k.length }); i >= 0 {
			all[i].add(k.channel, k.samples, k.count)
		} else {
			all = append(all, k)
		}
	}
	all = slices.DeleteFunc(all, func(k keyCounter) bool {
		return k.samples < hotKeySamples || float64(k.count) < hotKeyMinimum*float64(records)
	})
	slices.SortStableFunc(all, func(a, b keyCounter) int { return cmp.Compare(b.count, a.count) })
	return all[:min(len(all), hotKeysShown)]
}

func (h *hotKeys) top(now time.Time, routing selector.Config) (keys []HotKey) {
	h.advance(now)
	records := h.previous.records + h.current.records
	hottest := h.hottest(records)
	for _, k := range hottest {
		key := HotKey{Key: k.text(routing.KeyType), Share: min(1, float64(k.count)/float64(records)), Consumer: NoConsumer}
		if routing.Partitioner == selector.Hash || routing.Partitioner == selector.Custom {
			key.Consumer = k.channel
		}
		if slices.ContainsFunc(hottest, func(o keyCounter) bool { return o.sum != k.sum && o.text(routing.KeyType) == key.Key }) {
			key.Key += fmt.Sprintf(" #%08x", k.sum) // they differ only in what was cut
		}
		keys = append(keys, key)
	}
	return keys
}

func (k keyCounter) text(t selector.KeyType) string {
	key, more := k.prefix[:min(k.length, hotKeyBytes)], ""
	whole := key // less a character that the cut has split
	if k.length > hotKeyBytes {
		more = "…"
		for len(whole) > len(key)-utf8.UTFMax && !utf8.Valid(whole) {
			whole = whole[:len(whole)-1]
		}
	}
	switch {
	case t == selector.Int32 && len(key) == 4:
		return strconv.Itoa(int(int32(binary.BigEndian.Uint32(key))))
	case t == selector.Int64 && len(key) == 8:
		return strconv.FormatInt(int64(binary.BigEndian.Uint64(key)), 10)
	case utf8.Valid(whole):
		return string(whole) + more
	}
	return "0x" + hex.EncodeToString(key) + more
}
