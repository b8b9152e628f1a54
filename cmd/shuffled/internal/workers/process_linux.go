package workers

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	defaultPipeBytes = 64 << 10
	maxPipeBytes     = 1 << 20
	// allPipesBytes stays well inside a user's allowance of 64 MiB, past which Linux makes
	// all that user's new pipes tiny.
	allPipesBytes = 8 << 20
)

// readerGroups returns the groups of the processes whose standard input is one of the pipes
// that this process has at fds.
func readerGroups(fds []int) (groups []int) {
	pipes := map[string]bool{}
	for _, fd := range fds {
		if name, err := os.Readlink(fmt.Sprint("/proc/self/fd/", fd)); err == nil {
			pipes[name] = true
		}
	}
	processes, _ := os.ReadDir("/proc") // without it, none can be found
	for _, process := range processes {
		pid, err := strconv.Atoi(process.Name())
		if name, _ := os.Readlink("/proc/" + process.Name() + "/fd/0"); err == nil && pipes[name] {
			if group, err := unix.Getpgid(pid); err == nil {
				groups = append(groups, group)
			}
		}
	}
	return groups
}

// enlarge grows one of count pipes. A refusal only costs speed.
func enlarge(pipe *os.File, count int) {
	if bytes := min(maxPipeBytes, allPipesBytes/count); bytes > defaultPipeBytes {
		control(pipe, func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, bytes) })
	}
}
