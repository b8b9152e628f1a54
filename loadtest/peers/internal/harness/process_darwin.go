package harness

import "syscall"

// maxrssUnitBytes is the unit of [syscall.Rusage.Maxrss].
const maxrssUnitBytes = 1

// ChildAttr returns default attributes, because macOS has no parent-death
// signal. A harness whose driver is killed outright ends with its run.
func ChildAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{}
}
