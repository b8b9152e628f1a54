package exchange

import (
	"fmt"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func (r *run) admitConsumer(now time.Time, l *Link, c client, hello wire.Hello, layerBytes int) *frame.Error {
	if len(r.members) > 0 {
		return r.mixed(r.members[0])
	}
	if r.declared() {
		if err := rules.CheckConsumer(r.key.Name, r.declaration, c.id.Index); err != nil {
			return err
		}
	}
	shape := r.claim.Shape()
	ch, at := r.channelAt(c.id.Index)
	isNew, resumes := ch == nil, r.knows(hello)
	if isNew {
		ch = &channel{run: r, index: c.id.Index}
		shape.Channels++
	} else if !resumes {
		if err := ch.checkNewHolder(now, &c, hello); err != nil {
			return err
		}
	}
	if err := r.grow(now, shape, &ch.layers, layerBytes, hello.Resume || r.declared()); err != nil {
		return err
	}
	if isNew {
		r.channels = slices.Insert(r.channels, at, ch)
	}
	if !resumes {
		ch.handOver(now, &member{client: c, run: r, channels: []*channel{ch}, manual: hello.Manual, fresh: hello.Fresh})
	}
	m := ch.holder
	if err := r.bind(now, l, m, &ch.layers, hello, layerBytes, frame.Welcome{Replaced: ch.replaced}); err != nil {
		return err
	}
	r.hadConsumer = true
	m.attach(now)
	return nil
}

// checkNewHolder returns why c may not take the channel.
func (ch *channel) checkNewHolder(now time.Time, c *client, hello wire.Hello) *frame.Error {
	r, holder := ch.run, ch.holder
	switch {
	case ch.left && holder == nil: // a group has read it
		return r.checkFinishedGroup()
	case ch.left && r.key.ID != "":
		return frame.Errorf(frame.CodeAlreadyFinished, "%s of %s has read all its input: to run the job again, give it a new run id (--run)", holder, r)
	case ch.left: // or it would report success with no records
		return frame.Retryf(frame.CodeWait, "%s has finished, and the rest of that run of %s has not: waiting for the name to be free", holder, r)
	case hello.Fresh && !hello.Resume && holder != nil && holder.link != nil:
		if r.screens(true) && r.lifetimes.Gap(holder.born, c.born) {
			return frame.Retryf(frame.CodeWait, "%s of %s is connected and silent: waiting for it to answer or time out", holder, r)
		}
		return r.notFresh(fmt.Sprintf("%s is connected", holder))
	case hello.Fresh && !hello.Resume && holder != nil && ch.used():
		return r.notFresh(fmt.Sprintf("%s has been sent records", holder))
	case holder == nil || c.id.Started >= holder.id.Started:
		return nil
	case holder.fresh && hello.Resume:
		holder.dismiss(now, r.notFresh(fmt.Sprintf("consumer %d (%q) was there first", ch.index, c.label)))
		return nil
	// Of two incarnations the later wins. Clocks differ, so one that has never been welcomed
	// may also take a channel whose holder is away, unless its age shows it to be the older.
	case hello.Resume || holder.link != nil || c.born.Before(holder.born):
		return frame.Errorf(frame.CodeFenced, "%s of %s started later and has taken this consumer's place", holder, r)
	}
	return nil
}

// used reports whether the channel's holder has been given anything.
func (ch *channel) used() bool {
	return ch.ends.ReportCount() > 0 || slices.ContainsFunc(ch.run.producers, func(p *producer) bool {
		cursor := p.receipts.Cursor(ch.index)
		return cursor != nil && (cursor.Next > 0 || p.mayHaveReached() > 0)
	})
}

// handOver gives the channel to m. Whatever is unconfirmed, an earlier holder may have seen.
func (ch *channel) handOver(now time.Time, m *member) {
	if old := ch.holder; old != nil {
		if old.id.Started <= m.id.Started { // otherwise it wins if it returns
			old.dismiss(now, frame.Errorf(frame.CodeFenced, "%q has taken this consumer's place at index %d of %s", m.label, ch.index, ch.run))
		}
	}
	if ch.holder != nil || ch.owner != nil {
		ch.replaced = true
		ch.inherit()
	}
	ch.holder, ch.candidate, ch.inheritedMark, ch.clean = m, candidate{}, ch.mark, false
}
