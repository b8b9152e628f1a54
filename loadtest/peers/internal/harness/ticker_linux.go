package harness

import (
	"encoding/binary"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A ticker is a timerfd. Go's own timers round a short sleep up to 1 ms, which
// would count as latency.
type ticker struct{ *os.File }

func newTicker(first time.Time, period time.Duration) (*ticker, error) {
	var now unix.Timespec
	untilFirst := time.Until(first)
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		return nil, fmt.Errorf("clock_gettime: %w", err)
	}
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("timerfd_create: %w", err)
	}
	file := os.NewFile(uintptr(fd), "timerfd")
	schedule := unix.ItimerSpec{
		Value:    unix.NsecToTimespec(now.Nano() + untilFirst.Nanoseconds()),
		Interval: unix.NsecToTimespec(period.Nanoseconds()),
	}
	if err := unix.TimerfdSettime(fd, unix.TFD_TIMER_ABSTIME, &schedule, nil); err != nil {
		file.Close()
		return nil, fmt.Errorf("timerfd_settime: %w", err)
	}
	return &ticker{file}, nil
}

// wait blocks until a tick is due and returns how many are.
func (t *ticker) wait() (int, error) {
	var count [8]byte
	_, err := t.Read(count[:])
	return int(binary.NativeEndian.Uint64(count[:])), err
}
