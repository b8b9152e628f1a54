package main

import (
	"context"
	"sync"
	"time"

	"github.com/shuffled-dev/shuffled/internal/testkit/process"
)

// stalls records when a busy machine kept the soak from running. Every link passes through
// the soak's proxies, so a stall is a fault that no plan asked for.
type stalls struct {
	mu  sync.Mutex
	all []stall
}

type stall struct {
	end    time.Time
	length time.Duration
}

// watchStalls records those longer than least, until ctx ends.
func watchStalls(ctx context.Context, least time.Duration) *stalls {
	const tick = 20 * time.Millisecond
	s := &stalls{}
	go func() {
		for last := time.Now(); process.Sleep(ctx, tick); last = time.Now() {
			if late := time.Since(last) - tick; late > least {
				s.mu.Lock()
				s.all = append(s.all, stall{time.Now(), late})
				s.mu.Unlock()
			}
		}
	}()
	return s
}

// since adds up the stalls that ended after start.
func (s *stalls) since(start time.Time) (total time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, stall := range s.all {
		if stall.end.After(start) {
			total += stall.length
		}
	}
	return total
}
