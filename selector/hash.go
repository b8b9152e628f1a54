package selector

import (
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/shuffled-dev/shuffled/internal/keyhash"
)

// javaStringHash returns Java's String.hashCode of UTF-8 text: the polynomial
// in 31 whose coefficients are the text's UTF-16 code units.
func javaStringHash(text []byte) uint32 {
	const pow4, pow8 = 31 * 31 * 31 * 31, 31 * 31 * 31 * 31 * 31 * 31 * 31 * 31 % (1 << 32)
	var h uint32
	for len(text) >= 8 {
		word := binary.LittleEndian.Uint64(text)
		if word&keyhash.NonASCII != 0 {
			break
		}
		h = h*pow8 + keyhash.ASCII(word)
		text = text[8:]
	}
	if len(text) >= 4 {
		if word := uint64(binary.LittleEndian.Uint32(text)); word&keyhash.NonASCII == 0 {
			h = h*pow4 + keyhash.ASCII(word<<32)
			text = text[4:]
		}
	}
	for i, b := range text {
		if b >= utf8.RuneSelf {
			return hashRunes(h, text[i:])
		}
		h = h*31 + uint32(b)
	}
	return h
}

// hashRunes continues the hash code h over text of any kind.
func hashRunes(h uint32, text []byte) uint32 {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r > 0xffff {
			high, low := utf16.EncodeRune(r)
			h, r = h*31+uint32(high), low
		}
		h = h*31 + uint32(r)
		text = text[size:]
	}
	return h
}

// murmur2 returns the 32-bit MurmurHash2 of key, with Kafka's seed.
func murmur2(key []byte) uint32 {
	const seed, m = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		k := binary.LittleEndian.Uint32(key) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(key) > 0 {
		for i, b := range key {
			h ^= uint32(b) << (8 * i)
		}
		h *= m
	}
	h = (h ^ h>>13) * m
	return h ^ h>>15
}

// splitMix64 returns output n, from 0, of the SplitMix64 generator. Unlike
// those of math/rand, it reaches any position in one step.
func splitMix64(state, n uint64) uint64 {
	x := state + (n+1)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
