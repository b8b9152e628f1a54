package exchange

import (
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/ring"
	"github.com/shuffled-dev/shuffled/internal/rules"
)

var errRecalled = frame.Retryf(frame.CodeNoMemory, "the daemon has taken back memory that it had lent, for another client")

// recall takes back the run's loans, for a demand that was raised at since. A connected
// producer still has every batch that is not confirmed, so its link is closed, its batches
// are dropped, and it sends them again. Those of any other producer stay: nobody could
// replay them.
func (r *run) recall(now, since time.Time) {
	exclusive, _ := rules.ProducerCredit(r.declaration)
	var debtors []*producer
	for _, p := range r.producers {
		if a := &p.allowance.account; p.link != nil && a.Held()+a.Used() > exclusive && !p.recalledAt.Equal(since) {
			p.recalledAt, debtors = since, append(debtors, p)
			p.link.close(now, errRecalled) // this alone takes back what it has not spent
		}
	}
	debtors = slices.DeleteFunc(debtors, func(p *producer) bool { return p.allowance.account.Used() <= exclusive })
	if len(debtors) == 0 {
		return
	}
	r.log(r.hub.Log.Info()).Int("producers", len(debtors)).Msg("took back lent memory")
	for m := range r.consumers {
		m.link.close(now, errRecalled) // a frame may be half written or announced
	}
	drop := map[uint64]bool{}
	for _, p := range debtors {
		drop[p.id.Incarnation] = true
	}
	for readers := range slices.Chunk(r.channels, len(r.channels)/len(r.partition.Logs)) {
		r.compact(&r.partition.Logs[readers[0].index], readers, drop)
	}
	for _, p := range debtors {
		if !p.retention.Empty() {
			p.receipts.Barrier, p.ended = p.retention.At(p.retention.Released()).Barrier, false
			p.freed(p.retention.Rewind())
		}
	}
	for _, c := range r.channels {
		c.advance(now)
	}
}

// compact removes some producers' fragments from a log, by moving the others from its head
// to its end. All its readers then stand at the same place, so those that were ahead have
// fragments to pass a second time.
func (r *run) compact(log *memseg.BufferBuilder, readers []*channel, drop map[uint64]bool) {
	last := slices.MaxFunc(readers, func(a, b *channel) int { return a.view.Unconfirmed() - b.view.Unconfirmed() })
	total := last.view.Unconfirmed()
	ahead := make([]int, len(readers))
	for i, c := range readers {
		c.headers = ring.Queue[header]{}
		if ahead[i] = total - c.view.Unconfirmed(); c != last {
			c.view.Confirm(c.view.Unconfirmed())
		}
	}
	buffer := buffers.Get(memseg.SegmentBytes)
	defer buffer.Free()
	for at := 0; at < total; {
		f := last.fragmentAt(0)
		size, keep := frame.RunHeaderBytes+f.Length, !drop[f.Incarnation]
		for i, c := range readers {
			switch passed := at < ahead[i]; {
			case passed && keep:
				c.fragments, c.confirmed = c.fragments+1, c.confirmed-uint64(f.Count)
				r.byIncarnation[f.Incarnation].retention.At(f.Seq).Fragments++
			case !passed && !keep:
				c.fragments, c.routed = c.fragments-1, c.routed-uint64(f.Count)
			}
		}
		for at += size; size > 0; {
			part := buffer.B[:min(size, len(buffer.B))]
			last.view.Peek(part, 0)
			last.view.Confirm(len(part)) // first, so that the log never grows
			if size -= len(part); keep {
				log.Append(part)
			}
		}
	}
}
