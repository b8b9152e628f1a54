package budget

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled-dev/shuffled/internal/memseg"
)

const (
	// repayTime is how long loans get to come back by themselves, as consumers confirm.
	repayTime = 50 * time.Millisecond
	// demandTime is how long a demand stands. It outlasts the longest pause between a
	// client's attempts to connect.
	demandTime = 2 * time.Second
)

// Demand is the largest claim that is waiting for loans to come back. While there is one,
// nothing is lent. The runs of all event loops share it, and the zero value is ready.
type Demand struct {
	bytes     atomic.Int64
	lingering atomic.Int64 // bytes that closed connections are about to give back
	expecting atomic.Bool  // the claims that an earlier daemon held

	mu           sync.Mutex
	since, until time.Time
	expectedBy   time.Time
}

// Expect is told of each client that resumes and is not known. The first suggests a restart, with
// more claims on their way. Until those have had time to come, no loan is made that could not be
// taken back if its borrower died or froze.
func (d *Demand) Expect(now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.expectedBy.IsZero() {
		d.expectedBy = now.Add(demandTime)
		d.expecting.Store(true)
	}
}

func (d *Demand) raised() bool { return d.bytes.Load() > 0 }

func (d *Demand) raise(now time.Time, bytes int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.raised() {
		d.since = now
	}
	if int64(bytes) >= d.bytes.Load() {
		d.bytes.Store(int64(bytes))
		d.until = now.Add(demandTime)
	}
}

// met is told of each claim that has grown.
func (d *Demand) met(bytes int) {
	if wanted := d.bytes.Load(); int64(bytes) >= wanted {
		d.bytes.CompareAndSwap(wanted, 0)
	}
}

// Overdue reports whether loans must now be taken back by force, and since when they have
// been wanted. Call it at intervals: it also ends a demand that nobody has repeated, and
// the wait that Expect began.
func (d *Demand) Overdue(now time.Time, pool *memseg.Pool) (since time.Time, overdue bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if now.After(d.until) {
		d.bytes.Store(0)
	}
	if now.After(d.expectedBy) {
		d.expecting.Store(false)
	}
	return d.since, now.Sub(d.since) >= repayTime && int64(pool.Stats().Free()) < d.bytes.Load()
}
