package child

import (
	"os"
	"syscall"
	"time"
)

// OwnUsage returns what this process has used.
func OwnUsage() (Usage, error) {
	var r syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &r); err != nil {
		return Usage{}, os.NewSyscallError("getrusage", err)
	}
	peak, err := peakRSSBytes(&r)
	return Usage{CPU: time.Duration(r.Utime.Nano() + r.Stime.Nano()), PeakRSSBytes: peak, PeakOpenFiles: int(peakOpenFiles.Load())}, err
}
