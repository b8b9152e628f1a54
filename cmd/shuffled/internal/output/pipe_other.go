//go:build !linux

package output

import "os"

// atomicBytes is PIPE_BUF.
const atomicBytes = 512

// roomIfEmpty returns 0: only Linux tells a pipe's size.
func roomIfEmpty(*os.File) int { return 0 }
