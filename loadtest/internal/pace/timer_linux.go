package pace

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Timer sleeps precisely, for one goroutine. It is a timerfd that Go's poller waits on,
// because Go's own timers round a short sleep up to 1 ms, which would count as latency.
type Timer struct {
	fd    int
	file  *os.File
	count [8]byte
}

// NewTimer returns a timer, which must be closed.
func NewTimer() (*Timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &Timer{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}, nil
}

// Sleep waits for d.
func (t *Timer) Sleep(d time.Duration) error {
	if d <= 0 {
		return nil
	}
	if err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return os.NewSyscallError("timerfd_settime", err)
	}
	_, err := t.file.Read(t.count[:])
	return err
}

// Close frees the timer.
func (t *Timer) Close() { t.file.Close() }
