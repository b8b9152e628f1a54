//go:build !linux

package datadir

import (
	"errors"
	"os"
)

// CanEvict says whether [Evict] works on this system.
const CanEvict = false

func evict(*os.File) error { return errors.ErrUnsupported }
