// Package keyhash is the step of Java's String.hashCode that takes a word of ASCII text. It
// is apart from the selector package so that the daemon's loop over records can inline it.
package keyhash

// NonASCII is the bits that no word of ASCII text has.
const NonASCII = 0x8080808080808080

// ASCII returns the hash code of eight ASCII characters, with the first in the lowest byte.
// Zeros in front do not change it, so it serves for fewer characters too.
func ASCII(word uint64) uint32 {
	// Pairs, then fours, side by side. No sum is large enough to leave its lane.
	const evenBytes, evenPairs = 0x00ff00ff00ff00ff, 0x0000ffff0000ffff
	pairs := (word&evenBytes)*31 + word>>8&evenBytes
	fours := (pairs&evenPairs)*(31*31) + pairs>>16&evenPairs
	return uint32(fours)*(31*31*31*31) + uint32(fours>>32)
}
