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
	latest *reading // nil once it is stale
}

// reading is one snapshot. Its other fields may be read once done is closed.
type reading struct {
	done     chan struct{}
	snapshot Snapshot
	report   func() *Report
	whole    func() ([]byte, error)
	err      error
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
	if c.latest == nil {
		c.latest = &reading{done: make(chan struct{})}
		go c.fill(c.latest)
	}
	return c.latest
}

func (c *cache) fill(r *reading) {
	defer close(r.done)
	r.snapshot, r.err = c.take()
	r.report = sync.OnceValue(func() *Report { return newReport(r.snapshot, "") })
	r.whole = sync.OnceValues(func() ([]byte, error) { return json.Marshal(r.report()) })
	time.AfterFunc(freshFor, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.latest = nil
	})
}

// json returns the report on the exchanges of one name, or on all.
func (r *reading) json(filter string) ([]byte, error) {
	if filter == "" {
		return r.whole()
	}
	return json.Marshal(newReport(r.snapshot, filter))
}
