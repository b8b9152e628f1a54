package harness

import "syscall"

// maxrssUnitBytes is the unit of [syscall.Rusage.Maxrss].
const maxrssUnitBytes = 1024

// ChildAttr returns attributes with which the kernel kills a child when its
// parent dies.
func ChildAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
