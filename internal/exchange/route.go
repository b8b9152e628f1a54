package exchange

import (
	"encoding/binary"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/memseg"
	"github.com/shuffled-dev/shuffled/selector"
)

func (p *producer) receiveBatch(now time.Time, payload []byte) error {
	x, account := p.x, &p.seat.account
	b, err := frame.ParseBatch(payload)
	if err != nil {
		return err
	}
	if err := p.checkOrder(b); err != nil {
		return err
	}
	if limit := rules.LargestFrame(x.declaration) - frame.RunHeaderBytes; len(b.Body) > limit {
		return frame.Errorf(frame.CodeTooLarge, "batch %d has a body of %d bytes, limit %d", b.Seq, len(b.Body), limit)
	}
	cost := frame.Cost(b.Count, len(b.Body), len(x.consumers))
	if cost > account.Held() {
		return p.overrun(cost)
	}
	if b.Kind == frame.KindRecords {
		err = p.routeRecords(now, b)
	} else {
		err = p.routeEvent(now, b)
	}
	if err != nil {
		return err
	}

	// The batch keeps only the credit that it turned out to need.
	r := &x.hub.router
	kept := min(cost, frame.Cost(0, 0, len(r.touched))+len(b.Body))
	x.gate.Spend(account, cost)
	account.Free(cost - kept)
	p.inflight.Push(batch{runs: int32(len(r.touched)), bytes: int32(kept), at: now.Sub(x.createdAt)})
	p.received++
	p.count(b)
	p.holdFrames(now, len(b.Body))
	if len(b.Body) > frame.MaxBatchBytes {
		p.link.touch() // half of a large batch's credit is free again
		x.offerReserve()
	}
	if b.Seq < p.replayed { // consumers may have confirmed it before it got here
		for _, channel := range r.touched {
			x.consumers[channel].advance(now)
		}
	}
	return nil
}

func (p *producer) checkOrder(b frame.Batch) error {
	switch {
	case b.Seq != p.received:
		return frame.Errorf(frame.CodeMalformed, "batch %d arrived where %d was due", b.Seq, p.received)
	case p.ended:
		return frame.Errorf(frame.CodeMalformed, "batch %d arrived after End", b.Seq)
	case p.resolved < p.barrier:
		return frame.Errorf(frame.CodeMalformed, "batch %d arrived before barrier %d was resolved", b.Seq, p.barrier)
	}
	return nil
}

func (p *producer) count(b frame.Batch) {
	records, bytes := uint64(b.Count), uint64(len(b.Body))
	p.records, p.bytes = p.records+records, p.bytes+bytes
	p.x.records, p.x.bytes = p.x.records+records, p.x.bytes+bytes
	p.x.hub.totals.Records += records
}

func (p *producer) routeEvent(now time.Time, b frame.Batch) error {
	if b.Kind != frame.KindEnd {
		if p.x.open() {
			return frame.Errorf(frame.CodeInvalid, "an open exchange carries no watermarks or barriers: declare a producer count")
		}
		if p.link.features&frame.FeatureEvents == 0 {
			return p.x.eventsRefusal()
		}
		p.x.useEvents(now)
	}
	switch b.Kind {
	case frame.KindEnd:
		p.ended = true
	case frame.KindBarrier:
		id := binary.LittleEndian.Uint64(b.Body)
		if id <= p.barrier {
			return frame.Errorf(frame.CodeInvalid, "barrier %d follows barrier %d: ids must increase", id, p.barrier)
		}
		p.barrier = id
		p.link.touch() // its consumers may have resolved it already
	}
	p.toAll(now, b)
	return nil
}

// toAll sends a whole batch to every consumer wired to p, with one copy per log.
func (p *producer) toAll(now time.Time, b frame.Batch) {
	r, logs := &p.x.hub.router, p.x.partition.Logs
	r.reset(len(p.x.consumers))
	for _, c := range p.outputs() {
		r.touched = append(r.touched, c.index)
		c.expect(now, b.Count)
	}
	if len(logs) > 1 {
		logs = logs[p.first : p.first+len(p.rows)]
	}
	var header [frame.RunHeaderBytes]byte
	frame.Run{Kind: b.Kind, Count: b.Count, Length: len(b.Body), Incarnation: p.id.Incarnation, Seq: b.Seq}.Put(header[:])
	for i := range logs {
		logs[i].Append(header[:])
		logs[i].Append(b.Body)
	}
}

func (p *producer) routeRecords(now time.Time, b frame.Batch) error {
	x, r := p.x, &p.x.hub.router
	pieces, err := r.split(p, b)
	if err != nil {
		return err
	}
	if x.hotKeys != nil {
		x.hotKeys.sample(now, b.Body, pieces, p.id.Incarnation^b.Seq)
	}
	if x.routing.Partitioner == selector.Broadcast {
		p.toAll(now, b)
		return nil
	}
	logs := x.partition.Logs
	var header [frame.RunHeaderBytes]byte
	for _, channel := range r.touched {
		s := r.shares[channel]
		x.consumers[channel].expect(now, s.records())
		frame.Run{Count: s.records(), Length: s.bytes(), Incarnation: p.id.Incarnation, Seq: b.Seq}.Put(header[:])
		logs[channel].Append(header[:])
	}
	memseg.Scatter(logs, b.Body, pieces)
	return nil
}
