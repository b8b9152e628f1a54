package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"
)

const (
	freshFor     = 250 * time.Millisecond
	loopPatience = 2 * time.Second
)

var errLoopStuck = fmt.Errorf("an event loop has not answered within %v", loopPatience)

// cache shares snapshots among requests, so that however many come, the loops are asked
// once at a time and at most once in freshFor.
type cache struct {
	take func() (Snapshot, error)

	mu     sync.Mutex
	latest *reading
}

// reading is one snapshot. Its other fields may be read once done is closed.
type reading struct {
	done   chan struct{}
	at     time.Time
	report *Report
	json   func() ([]byte, error)
	err    error
}

func (c *cache) get(ctx context.Context) (*reading, error) {
	r := c.current()
	ctx, cancel := context.WithTimeout(ctx, loopPatience)
	defer cancel()
	select {
	case <-r.done:
		return r, r.err
	case <-ctx.Done():
		return nil, errLoopStuck
	}
}

func (c *cache) current() *reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest == nil || c.latest.stale() {
		c.latest = &reading{done: make(chan struct{})}
		go c.latest.fill(c.take)
	}
	return c.latest
}

func (r *reading) stale() bool {
	select {
	case <-r.done:
		return time.Since(r.at) > freshFor
	default:
		return false
	}
}

func (r *reading) fill(take func() (Snapshot, error)) {
	defer close(r.done)
	var s Snapshot
	if s, r.err = take(); r.err == nil {
		r.report = newReport(s)
		r.json = sync.OnceValues(func() ([]byte, error) { return json.Marshal(r.report) })
	}
	r.at = time.Now()
}
