package exchange

import (
	"cmp"
	"time"
)

// AddWork adds the hub's work to w.
func (h *Hub) AddWork(w *Work) {
	w.Started = w.Started || h.totals.Declared > 0
	w.Failed += h.totals.Failed
	for _, r := range h.runs {
		if r.declared() {
			w.Producing = w.Producing || r.producing()
			w.Running = w.Running || r.producing() || r.kind.hasEnd()
			w.Undelivered += r.undelivered()
		}
	}
}

// Status returns copies of the hub's state, in time linear in its clients. Runs that have
// recently failed or been refused come first.
func (h *Hub) Status(now time.Time) ([]Status, Totals) {
	all := h.troubles.appendRecent(nil, now)
	for _, r := range h.runs {
		all = append(all, r.status(now))
	}
	return all, h.totals
}

// summary is the part of a run's status that outlives it.
func (r *run) summary(now time.Time) Status {
	s := Status{
		Name: r.key.Name, Run: r.key.ID, State: StateWaiting, AgeSeconds: seconds(now, r.createdAt), DeclaredProducers: r.routing.Producers,
		Records: r.records, Bytes: r.bytes, Producers: []ProducerStatus{}, Consumers: []ConsumerStatus{},
	}
	if r.declared() {
		s.State, s.Partitioner = StateRunning, r.routing.Partitioner.String()
	}
	return s
}

func (r *run) status(now time.Time) Status {
	s := r.summary(now)
	s.ClaimedBytes, s.UsedBytes = r.claim.Size()
	s.Group = r.groupStatus(now)
	if r.declared() {
		declared := r.declaration
		s.Declared = &declared
	}
	for _, p := range r.producers {
		s.Producers = append(s.Producers, p.status(now))
	}
	for _, c := range r.channels {
		s.Consumers = append(s.Consumers, c.status(now))
	}
	for index := range r.routing.Producers {
		if first, _ := r.routing.Outputs(index); r.kind.holder(index) == nil && !r.channels[first].ends.Has(index) {
			s.Absent = append(s.Absent, index)
		}
	}
	if r.hotKeys != nil {
		s.HotKeys = r.hotKeys.top(now, r.routing)
	}
	return s
}

func (p *producer) status(now time.Time) ProducerStatus {
	s := ProducerStatus{
		Index: p.id.Index, Label: p.label, State: StateConnected, FirstConsumer: p.source.First, LastConsumer: p.source.End - 1,
		Transport: p.link.transport(), Records: p.records, CreditBytes: p.allowance.account.Held(), UnconfirmedBytes: p.allowance.account.Used(),
	}
	switch {
	case p.receipts.AllFinished():
		s.State = StateFinished
	case p.dismissed:
		s.State = StateLeft
	case p.ended:
		s.State = StateEnded
	case p.link == nil:
		s.State = StateAway
	}
	if p.link == nil && (s.State == StateAway || s.State == StateEnded) {
		s.AwaySeconds = seconds(now, p.awaySince)
	}
	if !p.retention.Empty() {
		s.LagSeconds = p.age(now, p.retention.Released())
	}
	if p.link != nil && now.Sub(p.blockedAt) <= blockedGap {
		s.BlockedSeconds = seconds(now, p.blockedSince)
	}
	if p.receipts.AtBarrier() {
		s.Barrier = p.receipts.Barrier
	}
	return s
}

func (c *channel) status(now time.Time) ConsumerStatus {
	s := ConsumerStatus{Index: c.index, State: StateConnected, Transport: c.link().transport(), Records: c.routed, ConfirmedRecords: c.confirmed}
	if m := cmp.Or(c.holder, c.owner); m != nil {
		s.Label = m.label
	}
	switch {
	case c.ends.Complete():
		s.State = StateFinished
	case c.holder == nil && c.owner != nil:
		s.State, s.AwaySeconds = StateAway, seconds(now, c.vacantSince)
	case c.holder == nil:
		s.State, s.AwaySeconds = StateMissing, seconds(now, c.run.createdAt)
	case c.link() == nil:
		s.State, s.AwaySeconds = StateAway, seconds(now, c.holder.awaySince)
	default:
		s.CreditBytes = c.holder.sending.window.Available()
	}
	if c.fragments > 0 {
		s.BacklogBytes, s.UnconfirmedBytes = c.view.Backlog(), c.view.Unconfirmed()
		oldest := c.oldest()
		s.LagSeconds, s.StalledSeconds = oldest.producer.age(now, oldest.seq), seconds(now, c.progressAt)
	}
	return s
}

// age is how long ago an unconfirmed batch arrived, in seconds.
func (p *producer) age(now time.Time, seq uint64) float64 {
	return seconds(now, p.run.createdAt.Add(p.retention.At(seq).At))
}

// seconds rounds up to a millisecond, so that only no time at all is 0.
func seconds(now, since time.Time) float64 {
	return float64((now.Sub(since)+time.Millisecond-1)/time.Millisecond) / 1000
}
