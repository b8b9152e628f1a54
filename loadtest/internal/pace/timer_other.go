//go:build !linux

package pace

import "time"

// Timer sleeps precisely, which Go's own timers do where they rest on kqueue.
type Timer struct{}

// NewTimer returns a timer, which must be closed.
func NewTimer() (*Timer, error) { return &Timer{}, nil }

// Sleep waits for d.
func (*Timer) Sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

// Close frees the timer.
func (*Timer) Close() {}
