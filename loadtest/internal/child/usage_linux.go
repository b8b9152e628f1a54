package child

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// peakRSSBytes reads VmHWM, which starts again at exec. Linux's ru_maxrss does not: it
// begins at the parent's.
func peakRSSBytes(*syscall.Rusage) (int64, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return 0, fmt.Errorf("reading VmHWM in /proc/self/status: %w", err)
	}
	return kib << 10, nil
}
