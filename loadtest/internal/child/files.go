package child

import (
	"os"
	"sync/atomic"
	"time"
)

// peakOpenFiles stays 0 unless watchOpenFiles runs.
var peakOpenFiles atomic.Int64

// watchOpenFiles counts the process's descriptors, sockets included, a hundred times a second.
func watchOpenFiles() error {
	count := func() error {
		open, err := os.ReadDir("/dev/fd")
		peakOpenFiles.Store(max(peakOpenFiles.Load(), int64(len(open)-1))) // less the listing's own
		return err
	}
	err := count()
	go func() {
		for range time.Tick(10 * time.Millisecond) {
			_ = count() // a descriptor may close while it is listed
		}
	}()
	return err
}
