package memseg

import "golang.org/x/sys/unix"

// prefault maps all of a range's pages in one go, which is cheaper than a fault for each.
const prefault = unix.MAP_POPULATE

// refuseHugePages keeps transparent huge pages out of b. With them, the first byte written
// would make 2 MiB resident, and the kernel would fill released pages in again.
func refuseHugePages(b []byte) {
	_ = unix.Madvise(b, unix.MADV_NOHUGEPAGE) // fails only if the kernel has none
}
