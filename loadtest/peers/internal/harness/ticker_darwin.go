package harness

import "time"

// A ticker sleeps on Go's timers, which kqueue serves without rounding.
type ticker struct {
	next   time.Time
	period time.Duration
}

func newTicker(first time.Time, period time.Duration) (*ticker, error) {
	return &ticker{next: first, period: period}, nil
}

// wait blocks until the next tick is due.
func (t *ticker) wait() (int, error) {
	time.Sleep(time.Until(t.next))
	t.next = t.next.Add(t.period)
	return 1, nil
}

func (t *ticker) Close() error { return nil }
