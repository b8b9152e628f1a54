package format

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/shuffled-dev/shuffled/internal/fields"
)

// RunKey stands for an exchange's name and a run id, so that neither is ever part of a path.
type RunKey [16]byte

// KeyOf returns the key of a run.
func KeyOf(exchange, run string) RunKey {
	sum := sha256.Sum256(fields.AppendBytes(fields.AppendBytes(nil, exchange), run))
	return RunKey(sum[:16])
}

func (k RunKey) String() string { return hex.EncodeToString(k[:]) }

// Kind is the extension of a file's name.
type Kind string

// The kinds.
const (
	Part      Kind = "part"      // an attempt that is being written
	Data      Kind = "data"      // one that is committed
	Witness   Kind = "witness"   // empty; says that the Data of that name should exist
	Tombstone Kind = "tombstone" // empty; says that the run's files with lower serials are deleted
)

// Name is a file's name, without its extension. It says whose a file is even when nothing
// in the file can be read.
type Name struct {
	Run                   RunKey
	Serial                uint64 // rises with each name that the directory is given
	Producer, Incarnation uint64
}

// With returns the whole name.
func (n Name) With(k Kind) string {
	return fmt.Sprintf("%s-%d-%d-%016x.%s", n.Run, n.Serial, n.Producer, n.Incarnation, k)
}

// ParseName is the inverse of [Name.With]. It reports false for a file that is not the store's.
func ParseName(s string) (n Name, k Kind, ok bool) {
	var run []byte
	if _, err := fmt.Sscanf(s, "%x-%d-%d-%x.%s", &run, &n.Serial, &n.Producer, &n.Incarnation, &k); err != nil {
		return n, k, false
	}
	copy(n.Run[:], run)
	return n, k, (k == Part || k == Data || k == Witness || k == Tombstone) && n.With(k) == s && n.Serial < 1<<63
}
