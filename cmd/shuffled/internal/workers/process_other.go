//go:build !linux

package workers

import (
	"os"
	"syscall"
)

// processAttributes gives a worker a process group, so that its children can be ended
// with it.
func processAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// enlarge does nothing: only Linux lets a program size a pipe.
func enlarge(*os.File, int) {}
