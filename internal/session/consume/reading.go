package consume

import (
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/internal/batching"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// reading is the application's place in the fragment that it is being handed.
//
// Taking one record needs no lock, so the first fields belong to the application's goroutine.
// It publishes how far it has got in unfinished, and the timer confirms that much.
type reading struct {
	body        []byte
	at          int // where in body the records that are not decoded start
	decoded     []session.Record
	taken       int // of those
	left        int // records not yet handed out
	producer    int
	partition   int
	redelivered bool
	unfinished  published // the last record handed out and those after it; or 0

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
	// followRecords is the shortest fragment that is worth it. Within others, the ordinary
	// tick confirms, or a thousand consumers would spend a tenth of their time on timers.
	followRecords = 128
)

// AtHand reports whether there are records to take. It needs no lock.
func (c *Consumer) AtHand() bool { return c.reading.left > 0 }

// TakeOne hands out the next record at hand, or returns nil if it has yet to be decoded. It
// needs no lock, and says that the application is done with the records before.
func (c *Consumer) TakeOne() *session.Record {
	r := &c.reading
	if uint(r.taken) >= uint(len(r.decoded)) {
		return nil
	}
	r.unfinished.Store(int32(r.left))
	r.left--
	r.taken++
	return &r.decoded[r.taken-1]
}

// Decode prepares some of the records at hand for TakeOne, and reports whether they were well
// formed. It needs no lock. A tight loop is faster than a call for each, and a record that
// was written a while ago is faster to copy than one whose fields are still being stored.
func (c *Consumer) Decode() bool {
	const most = 64
	r := &c.reading
	r.decoded, r.taken = slices.Grow(r.decoded[:0], min(most, r.left))[:min(most, r.left)], 0
	return r.decode(r.decoded)
}

// TakeBatch is like TakeOne for as many records as are at hand, up to a limit. It needs
// the lock, and reuses batch.
func (c *Consumer) TakeBatch(batch []session.Record) ([]session.Record, bool) {
	r := &c.reading
	r.unfinished.Store(0)
	c.settle(r.left)
	batch, ok := append(batch[:0], r.decoded[r.taken:]...), true
	r.left, r.taken = r.left-len(batch), len(r.decoded)
	for n := len(batch); ok && n < batching.RecordsPerCall && (r.left > 0 || c.more()); n = len(batch) {
		end := min(batching.RecordsPerCall, n+r.left)
		batch = slices.Grow(batch, end-n)[:end]
		ok, r.left = r.decode(batch[n:]), r.left-(end-n)
	}
	return batch, ok
}

// decode fills records from the fragment's body.
func (r *reading) decode(records []session.Record) bool {
	for records = records[r.decodeShort(records):]; len(records) > 0; records = records[1+r.decodeShort(records[1:]):] {
		b := r.body
		key, value, end := wire.AnyRecord(b, r.at)
		if end > len(b) {
			return false
		}
		records[0], r.at = session.Record{Key: b[key:value:value], Value: b[value:end:end], Producer: r.producer, Redelivered: r.redelivered, Partition: r.partition}, end
	}
	return true
}

// decodeShort is decode for leading short records. It makes no calls, so it stays in registers.
func (r *reading) decodeShort(records []session.Record) (n int) {
	b, at := r.body[:len(r.body):len(r.body)], r.at
	for ; n < len(records); n++ {
		key, value, end := wire.ShortRecord(b, at)
		if end > len(b) {
			break
		}
		record := &records[n]
		record.Key, record.Value, record.Producer, record.Redelivered, record.Partition = b[key:value:value], b[value:end:end], r.producer, r.redelivered, r.partition
		at = end
	}
	r.at = at
	return n
}

// settle confirms all but the last left records, unless the application does that itself.
func (c *Consumer) settle(left int) {
	if c.err == nil && !c.greeting.Manual {
		c.commit(left)
	}
}

// stopReading confirms what the application is done with, and drops the rest.
func (c *Consumer) stopReading() {
	if n := c.reading.unfinished.Load(); n > 0 {
		c.settle(int(n))
	}
	c.reading.unfinished.Store(0)
	c.reading.drop()
}

func (r *reading) drop() { r.left, r.taken = 0, len(r.decoded) }

// Reject fails the consumer from the application's goroutine.
func (c *Consumer) Reject(now time.Time, err error) {
	c.reading.drop()
	c.Fail(now, err)
}

// watchReading has the timer follow the application through a new fragment.
func (c *Consumer) watchReading(now func() time.Time) {
	if r := &c.reading; r.movedAt.IsZero() && r.count >= followRecords && !c.greeting.Manual {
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
		if n != r.followed && r.count >= followRecords {
			r.movedAt = now
		}
	}
	if r.followed = n; now.Sub(r.movedAt) > followTime {
		r.movedAt = time.Time{}
		return session.MaxTick
	}
	return followTick
}
