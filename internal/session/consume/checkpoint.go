package consume

import (
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/checkpoint"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// marks count a channel's records over all its holders. Positions cannot show that a checkpoint is
// older than what was confirmed, since events and other channels' batches advance them too.
type marks struct {
	handed, confirmed uint64
	inherited         uint64 // the most that earlier holders are known to have confirmed
	restored          uint64 // the checkpoint's
	isRestored        bool
}

func (m *marks) hand(records int) {
	if records > 0 {
		m.handed = max(m.handed, m.inherited) + uint64(records)
	}
}

// markBefore returns the channel's mark, but for the last left records of the last fragment.
func (c *Consumer) markBefore(ch *channel, left int) uint64 {
	if left > 0 && c.reading.from.channel == ch {
		return ch.marks.handed - uint64(left)
	}
	return ch.marks.handed
}

// inheritMark takes in what a daemon knows earlier holders to have confirmed.
func (ch *channel) inheritMark(now time.Time, mark uint64) {
	m := &ch.marks
	if m.inherited = max(m.inherited, mark); m.isRestored && m.restored < mark {
		ch.c.Fail(now, checkpoint.Stale(ch.index, m.restored, mark))
	}
}

// Checkpoint returns a token for all that the application has been handed of one of a member's
// partitions, or of a fixed consumer's index. Only the application's goroutine may call it.
func (c *Consumer) Checkpoint(index int) ([]byte, error) {
	ch, err := c.checkpointed(index)
	if err != nil {
		return nil, err
	}
	left := c.reading.left
	t := ch.token(slices.Concat(ch.known, ch.dormant), func(p *row) frame.Position { return c.positionBefore(p, left) })
	t.Mark, t.Barrier = max(c.markBefore(ch, left), ch.marks.inherited), ch.barriers.handed
	if len(ch.known) == 0 && !slices.ContainsFunc(ch.dormant, func(p *row) bool { return p.expected }) {
		for _, p := range ch.dormant { // all are the restored token's, whichever run that is of
			t.Watermark = max(t.Watermark, p.tokenWatermark)
		}
	}
	return t.Encode(), nil
}

// checkpointed returns the channel that the application knows by that index, if it may have checkpoints.
func (c *Consumer) checkpointed(index int) (*channel, error) {
	if !c.greeting.Manual {
		return nil, frame.Errorf(frame.CodeInvalid, "checkpoints need ManualConfirm, or records would be confirmed before their token is stored")
	}
	for _, s := range c.sources {
		if s.Welcomed() && s.Features()&wire.FeatureCheckpoints == 0 {
			return nil, frame.Errorf(frame.CodeUnsupported, "the daemon at %s is too old for checkpoints (it lacks the checkpoints feature): upgrade it", s.Addr)
		}
	}
	switch {
	case c.group == nil && index == c.channels[0].index:
		return c.channels[0], nil
	case c.group == nil:
		return nil, frame.Errorf(frame.CodeInvalid, "a checkpoint of partition %d was asked of a fixed consumer: give its index, which is %d", index, c.channels[0].index)
	case c.group.owned[index] == nil:
		return nil, frame.Errorf(frame.CodeInvalid, "a checkpoint of partition %d was asked of a member that does not own it: ask only between its Assigned and the end of its Revoked", index)
	}
	return c.group.owned[index], nil
}

// token lists some of the channel's rows at the positions given.
func (ch *channel) token(rows []*row, position func(*row) frame.Position) checkpoint.Token {
	t := checkpoint.Token{Exchange: ch.c.greeting.Exchange, Run: ch.c.greeting.Run, Partition: ch.index, Watermark: ch.watermark}
	for _, p := range rows {
		t.Rows = append(t.Rows, checkpoint.Row{Position: position(p), Suspect: p.suspect, Grace: p.grace})
	}
	return t
}

// Restore has a channel skip all that a token covers. A fixed consumer calls it before it has any
// source, and a member while it handles that partition's Assigned.
func (c *Consumer) Restore(now time.Time, index int, token []byte) error {
	if c.group != nil && !c.group.handling(EventAssigned, index) {
		return frame.Errorf(frame.CodeInvalid, "a checkpoint of partition %d can be restored only while its EventAssigned is being handled", index)
	}
	ch, err := c.checkpointed(index)
	if err != nil {
		return err
	}
	t, err := checkpoint.Decode(token, c.greeting.Exchange, c.greeting.Run, index)
	if err != nil {
		return err
	}
	if least := max(ch.marks.inherited, ch.marks.confirmed); t.Mark < least {
		return checkpoint.Stale(index, t.Mark, least)
	}
	if ch.over {
		return nil
	}
	ch.marks.restored, ch.marks.isRestored = t.Mark, true
	// Without a run id, the token may be from another run. Its rows then never wake, and do no harm.
	return ch.load(now, t, t.Run != "")
}

// load moves the channel on to a token. Its rows lie dormant until a daemon names their producers,
// except the Ends in a token that is known to be of this run. Each row takes the token's barrier
// with it, and so into later tokens, where it counts only once that row has woken.
func (ch *channel) load(now time.Time, t checkpoint.Token, thisRun bool) error {
	c := ch.c
	ch.marks.handed, ch.marks.confirmed = t.Mark, t.Mark
	if thisRun {
		ch.adoptEvents(t.Watermark, t.Barrier)
	}
	for _, r := range t.Rows {
		at := r.Position
		at.Resolved = max(at.Resolved, t.Barrier)
		if p := ch.rows[at.Incarnation]; p != nil {
			ch.adoptEvents(t.Watermark, at.Resolved)
			wasEnded := p.seen.Ended
			p.seen.Merge(at)
			c.record(p, at)
			ch.merge(p, wasEnded)
			continue
		}
		p := ch.wake(at.Incarnation)
		if p == nil {
			p = &row{seen: at, confirmed: at, channel: ch, grace: r.Grace}
		}
		p.seen.Merge(at)
		p.confirmed.Merge(at)
		p.suspect, p.expected, p.tokenWatermark = max(p.suspect, r.Suspect), p.expected || thisRun, t.Watermark
		if !p.expected || !p.seen.Ended || c.gate == nil || c.open() {
			ch.dormant = append(ch.dormant, p)
		} else if err := ch.insertEnded(now, p); err != nil {
			return err
		}
	}
	c.wakeReporters()
	return nil
}

// adoptEvents takes those of a token that has turned out to be of this run. A later barrier that
// the application has been told meanwhile is still its own to confirm.
func (ch *channel) adoptEvents(watermark int64, barrier uint64) {
	if ch.watermark = max(ch.watermark, watermark); barrier > ch.barriers.restored {
		ch.barriers.restored = barrier
		ch.adoptBarrier(barrier)
		ch.commitBarrier(barrier)
	}
}

// insertEnded adds the row of a producer that may have left for good, with its daemon.
func (ch *channel) insertEnded(now time.Time, p *row) error {
	ch.insert(now, p)
	ch.c.spread(p, nil)
	return ch.assignInput(p)
}

// wake takes an incarnation's row off the dormant ones, or returns nil.
func (ch *channel) wake(incarnation uint64) *row {
	i := slices.IndexFunc(ch.dormant, func(p *row) bool { return p.seen.Incarnation == incarnation })
	if i < 0 {
		return nil
	}
	p := ch.dormant[i]
	ch.dormant = slices.Delete(ch.dormant, i, i+1)
	return p
}

// wakeEnds is for rows that were loaded before the exchange was known to be a counted one.
func (ch *channel) wakeEnds(now time.Time) error {
	for _, p := range slices.Clone(ch.dormant) {
		if p.expected && p.seen.Ended {
			if err := ch.insertEnded(now, ch.wake(p.seen.Incarnation)); err != nil {
				return err
			}
		}
	}
	return nil
}

// expireDormant gives up on the producers that no daemon has named.
func (ch *channel) expireDormant(now time.Time) error {
	c := ch.c
	if c.open() {
		ch.dormant = slices.DeleteFunc(ch.dormant, func(p *row) bool {
			return !slices.ContainsFunc(c.sources, func(s *Source) bool { // that may yet send repeats
				return !s.Retired() && !s.Shadowed() && (s.grants[ch.index].channel != ch || now.Sub(s.UpAt()) <= 2*p.grace || now.Sub(ch.heldSince) <= c.greeting.Timeout)
			})
		})
	}
	for _, p := range ch.dormant {
		if i := ch.input(p); p.expected && i >= 0 && ch.inputs[i] == nil && now.Sub(ch.heldSince) > max(p.grace, c.greeting.Grace) {
			return frame.Errorf(frame.CodeProducerLost, "producer %d of %s has not been heard of for %v, and had not ended when this consumer took over", p.seen.Index, c.title(), now.Sub(ch.heldSince).Round(time.Second))
		}
	}
	return nil
}
