package datadir

import (
	"os"

	"golang.org/x/sys/unix"
)

// CanEvict says whether [Evict] works on this system.
const CanEvict = true

func evict(f *os.File) error {
	return os.NewSyscallError("fadvise", unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
}
