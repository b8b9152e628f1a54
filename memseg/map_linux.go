package memseg

import "golang.org/x/sys/unix"

// prefault maps all of a range's pages in one go, which is cheaper than a fault for each.
const prefault = unix.MAP_POPULATE
