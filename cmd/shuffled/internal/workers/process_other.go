//go:build !linux

package workers

import "os"

// readerGroups finds none: only Linux tells who has a pipe.
func readerGroups([]int) []int { return nil }

// enlarge does nothing: only Linux lets a program size a pipe.
func enlarge(*os.File, int) {}
