package consume

import (
	"math"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/valve"
)

// channel is a consumer's side of one channel: its producer table, and what their events add up
// to. A fixed consumer has one for life. A member has one for each epoch of a partition.
type channel struct {
	partition int // as the application is told it: 0 for a fixed consumer
	index     int
	over      bool // the consumer no longer holds it
	marks     marks
	first     [firstRows]struct { // of known, where a fragment finds them without leaving the channel's memory
		incarnation uint64
		row         *row
	}

	c          *Consumer
	rows       map[uint64]*row // the producer table, by incarnation
	known      []*row          // the same, in a repeatable order
	dormant    []*row          // from a checkpoint, and not yet named by a daemon
	inputs     []*row          // who holds each index wired to it; empty if open
	firstInput int
	ended      int // inputs
	valve      *valve.Valve
	watermark  int64 // the last that was handed out, here or before a checkpoint
	barriers   barriers

	heldSince  time.Time
	doubtSince time.Time // when it learned that part of its producer table may be lost
	finishedAt time.Time // when all its input was confirmed
	complete   bool      // a daemon has said that all its input is confirmed

	tenure
}

const firstRows = 8

// row returns the one for an incarnation, or nil.
func (ch *channel) row(incarnation uint64) *row {
	for i := range min(firstRows, len(ch.known)) {
		if ch.first[i].incarnation == incarnation {
			return ch.first[i].row
		}
	}
	return ch.rows[incarnation]
}

func (ch *channel) setKnown(known []*row) {
	ch.known = known
	for i, p := range known[:min(firstRows, len(known))] {
		ch.first[i].incarnation, ch.first[i].row = p.seen.Incarnation, p
	}
}

func (c *Consumer) addChannel(now time.Time, index int) *channel {
	ch := &channel{c: c, index: index, rows: map[uint64]*row{}, watermark: math.MinInt64, heldSince: now}
	c.channels = append(c.channels, ch)
	return ch
}

// wire finds the channel's inputs, once the exchange is declared.
func (ch *channel) wire(now time.Time) error {
	if ch.c.open() {
		return nil
	}
	first, end := rules.Routing(ch.c.declaration).Inputs(ch.index)
	ch.firstInput, ch.inputs, ch.valve = first, make([]*row, end-first), valve.New(end-first)
	for _, p := range ch.known { // rows that came before any declaration
		if err := ch.assignInput(p); err != nil {
			return err
		}
	}
	return ch.wakeEnds(now)
}

func (ch *channel) running() bool  { return slices.ContainsFunc(ch.inputs, (*row).running) }
func (ch *channel) allEnded() bool { return len(ch.inputs) > 0 && ch.ended == len(ch.inputs) }

// exhausted reports whether nothing more will come.
func (ch *channel) exhausted() bool { return ch.complete || ch.allEnded() }

func (ch *channel) unmet() string {
	var indexes []int
	for i, p := range ch.inputs {
		if p == nil {
			indexes = append(indexes, ch.firstInput+i)
		}
	}
	return session.List("producer", indexes)
}

func (ch *channel) doubt(now time.Time) {
	if ch.doubtSince.IsZero() {
		ch.doubtSince = now
	}
}

// overdue returns an error for a producer that has been absent for too long.
func (ch *channel) overdue(now time.Time) error {
	if ch.exhausted() {
		return nil
	}
	if err := ch.expireRows(now); err != nil {
		return err
	}
	if err := ch.expireDormant(now); err != nil {
		return err
	}
	if grace := ch.c.greeting.Grace; !ch.doubtSince.IsZero() && now.Sub(ch.doubtSince) > grace && ch.unmet() != "" {
		return frame.Errorf(frame.CodeProducerLost,
			"nothing is known of %s of %s after %v: if it has finished, the record of that was lost with this consumer's predecessor", ch.unmet(), ch.c.title(), grace)
	}
	return nil
}
