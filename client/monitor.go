package client

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/shuffled-dev/shuffled/internal/session"
)

// monitor is the lock on a session and the means to wait for it to change. Unlike a
// sync.Cond it honours contexts, and it allocates nothing once warm.
type monitor struct {
	mu             sync.Mutex
	waiting, spare []chan struct{}

	// life ends when the client's goroutines should; workers counts them.
	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	tickNow chan struct{}
}

func (m *monitor) init() {
	m.life, m.stop = context.WithCancel(context.Background())
	m.tickNow = make(chan struct{}, 1)
}

func (m *monitor) driver() session.Driver {
	return session.Driver{Notify: m.notify, Hurry: func() { signal(m.tickNow) }}
}

// signal wakes the goroutine that waits on c, or its next wait. c must have room for one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// notify wakes every waiter. The lock must be held.
func (m *monitor) notify() {
	for _, w := range m.waiting {
		w <- struct{}{}
	}
	m.waiting = m.waiting[:0]
}

// wait releases the lock until the next notify or the end of ctx.
func (m *monitor) wait(ctx context.Context) error {
	if len(m.spare) == 0 {
		m.spare = append(m.spare, make(chan struct{}, 1))
	}
	w := m.spare[len(m.spare)-1]
	m.spare, m.waiting = m.spare[:len(m.spare)-1], append(m.waiting, w)
	m.mu.Unlock()
	select {
	case <-w:
		m.mu.Lock()
		m.spare = append(m.spare, w)
		return nil
	case <-ctx.Done():
		m.mu.Lock()
		m.waiting = slices.DeleteFunc(m.waiting, func(o chan struct{}) bool { return o == w })
		return ctx.Err()
	}
}

// keepTime runs a session's timers until tick returns false or the client stops.
func (m *monitor) keepTime(tick func(now time.Time) (time.Duration, bool)) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-m.life.Done():
			return
		case <-timer.C:
		case <-m.tickNow:
		}
		m.mu.Lock()
		next, again := tick(time.Now())
		if !again {
			m.stop()
			m.notify()
		}
		m.mu.Unlock()
		timer.Reset(next)
	}
}

// shutDown ends the client's goroutines and waits for them. The lock must not be held.
func (m *monitor) shutDown() {
	m.stop()
	m.workers.Wait()
}
