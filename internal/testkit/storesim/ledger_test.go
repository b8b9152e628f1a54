package storesim

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/session/fetch"
	"github.com/shuffled-dev/shuffled/selector"
)

// data is what an attempt writes. Attempts with the same data write the same records.
type data struct{ producer, version int }

func (d data) record(n int) (key, value []byte) {
	return []byte{byte(n * 7), byte(d.version)}, append([]byte{byte(d.producer), byte(d.version), byte(n)}, strings.Repeat("v", n*n%29)...)
}

func (w *world) count(d data) int { return (w.records + 5*d.producer + 3*d.version) % 60 }

func (w *world) customChannel(n int) int { return n / 3 % w.declaration.Consumers }

// share returns what a channel must get of d, in order.
func (w *world) share(d data, channel int) (records []string) {
	routing := rules.Routing(w.declaration)
	s := selector.New(routing, d.producer, uint64(d.producer))
	for n := range w.count(d) {
		key, value := d.record(n)
		if routing.Partitioner == selector.Broadcast || s.Select(uint64(n), key) == channel || routing.Partitioner == selector.Custom && w.customChannel(n) == channel {
			records = append(records, string(value))
		}
	}
	return records
}

// slot is what one daemon owes for one producer.
type slot struct {
	promised bool // an attempt's Close has succeeded,
	data     data // with this
	since    int  // when that attempt started
	harmedAt int  // when a file of it was last altered
	attempts int
	unsynced bool // one of them has been
}

// ledger knows what has been promised, without asking the store.
type ledger struct {
	w      *world
	clock  int
	slots  map[[2]int]*slot // by daemon and producer
	oldest int              // versions before this have been cancelled
	harmed bool             // ever
}

func (l *ledger) slot(d *daemon, producer int) *slot {
	key := [2]int{d.number, producer}
	if l.slots[key] == nil {
		l.slots[key] = &slot{}
	}
	return l.slots[key]
}

func (l *ledger) begin(d *daemon, what data, unsynced bool) int {
	s := l.slot(d, what.producer)
	s.attempts, s.unsynced = s.attempts+1, s.unsynced || unsynced
	l.clock++
	return l.clock
}

func (l *ledger) harm(d *daemon, producer int) {
	l.clock++
	l.slot(d, producer).harmedAt, l.harmed = l.clock, true
}

// powerCut may cost the producers that have had an unsynced attempt, and no others.
func (l *ledger) powerCut(d *daemon) {
	for producer := range l.w.declaration.Producers {
		if l.slot(d, producer).unsynced {
			l.w.note("power cut after an unsynced attempt")
			l.harm(d, producer)
		}
	}
}

// closed is told of an attempt that has succeeded or failed.
func (l *ledger) closed(p *producer) {
	w, s, err := l.w, l.slot(p.link.daemon, p.data.producer), p.core.Err()
	if w.trace("%+v closes with %v", p.data, err); err == nil {
		if s.promised && s.data != p.data && !l.harmed {
			w.failf("%+v and %+v both succeeded at one daemon", s.data, p.data)
		}
		if w.note("attempt succeeded"); p.startedAt > s.harmedAt {
			s.promised, s.data, s.since = true, p.data, p.startedAt
		}
		return
	}
	// A kill must cost a living producer nothing, unless it was about to lose to another.
	for code, excused := range map[error]bool{
		session.ErrClosed:     w.faults&faultClient != 0,
		frame.CodeConflict:    s.attempts > 1,
		frame.CodeDiskFull:    w.faults&(faultFull|faultQuota) != 0,
		frame.CodeDiskFailed:  w.faults&faultDiskError != 0,
		frame.CodeDamaged:     w.faults&(faultPower|faultHarm|faultDiskError) != 0,
		frame.CodeMissing:     w.faults&(faultPower|faultHarm|faultDiskError|faultFull|faultQuota) != 0 || s.attempts > 1,
		frame.CodeUnsupported: l.harmed, // a flipped bit in the version of its committed file
	} {
		if excused && errors.Is(err, code) {
			w.note("attempt failed: " + code.Error())
			return
		}
	}
	w.failf("%+v failed for no good reason: %v", p.data, err)
}

// delivered checks that a block carries on from the last, and is of the same attempt.
func (l *ledger) delivered(c *consumer, b fetch.Block) {
	records, place := values(b.Body), [2]int{b.Producer, b.Channel}
	if len(records) != b.Count || len(records[0]) < 2 {
		l.w.failf("a block of %d records holds %q", b.Count, records)
	}
	if _, begun := c.versions[b.Producer]; !begun {
		c.versions[b.Producer] = data{b.Producer, int(records[0][1])}
	}
	d := c.versions[b.Producer]
	if d.version < c.oldest {
		l.w.failf("%+v was read after it was cancelled", d)
	}
	due := l.w.share(d, b.Channel)[c.got[place]:]
	if b.Channel < c.first || b.Channel > c.last || len(records) > len(due) || !slices.Equal(records, due[:len(records)]) {
		l.w.failf("channel %d of %+v gave %q where %q was due", b.Channel, d, records, due)
	}
	c.got[place] += b.Count
}

// ended is told of a consumer that has read everything, or failed.
func (l *ledger) ended(c *consumer) {
	w := l.w
	switch w.trace("the consumer of %d to %d ends with %v", c.first, c.last, c.err); {
	case errors.Is(c.err, io.EOF):
		w.note("read to the end")
		for producer := range w.declaration.Producers {
			l.checkComplete(c, producer)
		}
	case errors.Is(c.err, frame.CodeDamaged) && w.faults&(faultHarm|faultPower|faultDiskError|faultFull) != 0:
		w.note("read found damage")
	case errors.Is(c.err, frame.CodeConflict) && len(w.daemons) > 1:
		w.note("read found two winners")
	case !errors.Is(c.err, frame.CodeDiskFailed) || w.faults&faultDiskError == 0:
		w.failf("a consumer failed for no good reason: %v", c.err)
	}
}

func (l *ledger) checkComplete(c *consumer, producer int) {
	complete := func(d data) bool {
		for channel := c.first; channel <= c.last; channel++ {
			if c.got[[2]int{producer, channel}] != len(l.w.share(d, channel)) {
				return false
			}
		}
		return true
	}
	if d, ok := c.versions[producer]; ok && complete(d) {
		return
	}
	for version := c.oldest; version <= l.w.version+1; version++ {
		if _, ok := c.versions[producer]; !ok && complete(data{producer, version}) { // it had nothing for these channels
			return
		}
	}
	l.w.failf("a consumer of %d to %d reached its end with part of producer %d: %v", c.first, c.last, producer, c.got)
}

// checkPromises reads back every attempt whose Close has succeeded.
func (l *ledger) checkPromises() {
	w := l.w
	for _, d := range w.daemons {
		for producer := range w.declaration.Producers {
			s := l.slot(d, producer)
			if !s.promised || s.harmedAt > s.since {
				continue
			}
			var want []string
			for n := range w.count(s.data) {
				_, value := s.data.record(n)
				want = append(want, string(value))
			}
			if got, err := w.readAttempt(d, producer); err != nil || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
				w.failf("%+v was committed at daemon %d, and is lost: got %d of its %d records, and %v", s.data, d.number, len(got), len(want), err)
			}
		}
	}
}
