package workers

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	defaultPipeBytes = 64 << 10
	maxPipeBytes     = 1 << 20
	// allPipesBytes stays well inside a user's allowance of 64 MiB, past which Linux makes
	// all that user's new pipes tiny.
	allPipesBytes = 8 << 20
)

// processAttributes gives a worker a process group, so that its children can be ended
// with it. If this process is killed, the worker is stopped, even one that the guard has yet
// to hear of. To kill it first would end the input of any child that it feeds.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGSTOP}
}

// enlarge grows one of count pipes. A refusal only costs speed.
func enlarge(pipe *os.File, count int) {
	if bytes := min(maxPipeBytes, allPipesBytes/count); bytes > defaultPipeBytes {
		control(pipe, func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, bytes) })
	}
}
