package consume

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/batching"
	"github.com/shuffled-dev/shuffled/internal/session"
)

// reading is the application's place in the fragment that it is being handed.
//
// Taking one record needs no lock, so rest and left belong to the application's goroutine.
// It publishes how far it has got in unfinished, and the timer confirms that much.
type reading struct {
	rest        []byte // records not yet handed out
	left        int    // their number
	producer    int
	redelivered bool
	unfinished  atomic.Int32 // the last record handed out and those after it; or 0

	from  *row
	seq   uint64
	count int

	followed int32     // unfinished at the last tick
	movedAt  time.Time // when that last changed; zero while the timer is not following closely
}

const (
	// followTick is how often the timer looks while the application is inside fragments,
	// and followTime how long it goes on doing so when nothing moves.
	followTick = 10 * time.Millisecond
	followTime = time.Second
)

// AtHand reports whether there are records to take. It needs no lock.
func (c *Consumer) AtHand() bool { return c.reading.left > 0 }

// TakeOne hands out the next record at hand, and reports whether it was well formed. It
// needs no lock, and says that the application is done with the records before.
func (c *Consumer) TakeOne(record *[1]session.Record) bool {
	c.reading.unfinished.Store(int32(c.reading.left))
	return c.reading.take(record[:])
}

// TakeBatch is like TakeOne for as many records as are at hand, up to a limit. It needs
// the lock, and reuses batch.
func (c *Consumer) TakeBatch(batch []session.Record) ([]session.Record, bool) {
	r := &c.reading
	r.unfinished.Store(0)
	c.settle(r.left)
	batch, ok := batch[:0], true
	for n := 0; ok && n < batching.RecordsPerCall && (r.left > 0 || c.more()); n = len(batch) {
		end := min(batching.RecordsPerCall, n+r.left)
		batch = slices.Grow(batch, end-n)[:end]
		ok = r.take(batch[n:])
	}
	return batch, ok
}

// take moves the first records at hand to records. It handles those whose two lengths take
// one byte apiece without making a call.
func (r *reading) take(records []session.Record) bool {
	b, at, producer, redelivered := r.rest, 0, r.producer, r.redelivered
	for i := range records {
		var key, value, end int
		if at+1 < len(b) && b[at]|b[at+1] < 0x80 {
			key = at + 2
			value = key + int(b[at])
			end = value + int(b[at+1])
		} else {
			key, value, end = frame.ParseRecord(b[at:])
			key, value, end = at+key, at+value, at+end
		}
		if end == at || end > len(b) {
			return false
		}
		record := &records[i]
		record.Key, record.Value, record.Producer, record.Redelivered = b[key:value:value], b[value:end:end], producer, redelivered
		at = end
	}
	r.rest = b[at:]
	r.left -= len(records)
	return true
}

// settle confirms all but the last left records, unless the application does that itself.
func (c *Consumer) settle(left int) {
	if c.err == nil && !c.greeting.Manual {
		c.commit(left)
	}
}

// stopReading confirms what the application is done with, and drops the rest.
func (c *Consumer) stopReading() {
	if n := c.reading.unfinished.Swap(0); n > 0 {
		c.settle(int(n))
	}
	c.reading.left = 0
}

// Reject fails the consumer from the application's goroutine.
func (c *Consumer) Reject(now time.Time, err error) {
	c.reading.left = 0
	c.Fail(now, err)
}

// watchReading has the timer follow the application through a new fragment.
func (c *Consumer) watchReading(now func() time.Time) {
	if r := &c.reading; r.movedAt.IsZero() && r.count > 1 && !c.greeting.Manual {
		r.movedAt = now()
		c.hurry()
	}
}

// followReading confirms the records that the application has got past within a fragment.
// It returns how soon to call again.
func (c *Consumer) followReading(now time.Time) time.Duration {
	r := &c.reading
	n := r.unfinished.Load()
	if n > 0 && !c.greeting.Manual {
		c.settle(int(n))
		if n != r.followed {
			r.movedAt = now
		}
	}
	if r.followed = n; now.Sub(r.movedAt) > followTime {
		r.movedAt = time.Time{}
		return session.MaxTick
	}
	return followTick
}
