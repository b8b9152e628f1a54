package exchange

import (
	"encoding/binary"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/selector"
)

// router splits a batch into runs. It works in two passes: the first checks every
// record and picks its channel, so that a bad batch leaves no trace; the second,
// knowing each run's size, writes headers and copies records straight into the logs.
type router struct {
	picks   [frame.MaxBatchRecords]pick
	shares  []share // by channel; all zero between batches
	touched []int   // channels with a share of this batch
}

// pick is one record's place in the batch's body, and its channel.
type pick struct{ start, end, channel uint32 }

type share struct{ records, bytes uint32 }

func (p *producer) receiveBatch(now time.Time, payload []byte) error {
	x, account := p.x, &p.seat.account
	b, err := frame.ParseBatch(payload)
	if err != nil {
		return err
	}
	if err := p.checkOrder(b); err != nil {
		return err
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
	if len(b.Body) > frame.MaxBatchBytes {
		p.link.touch() // half of a large record's credit is free again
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
	r.touched = r.touched[:0]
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
	picks := r.picks[:b.Count]
	if err := p.pick(b, picks); err != nil {
		return err
	}
	if x.hotKeys != nil {
		x.hotKeys.sample(b.Body, picks, p.id.Incarnation^b.Seq)
	}
	if x.routing.Partitioner == selector.Broadcast {
		p.toAll(now, b)
		return nil
	}

	r.tally(picks, len(x.consumers))
	logs := x.partition.Logs
	var header [frame.RunHeaderBytes]byte
	for _, channel := range r.touched {
		s := r.shares[channel]
		r.shares[channel] = share{}
		x.consumers[channel].expect(now, int(s.records))
		frame.Run{Count: int(s.records), Length: int(s.bytes), Incarnation: p.id.Incarnation, Seq: b.Seq}.Put(header[:])
		logs[channel].Append(header[:])
	}
	for _, k := range picks {
		logs[k.channel].Append(b.Body[k.start:k.end])
	}
	return nil
}

// tally sizes each channel's run.
func (r *router) tally(picks []pick, channels int) {
	if len(r.shares) < channels {
		r.shares = make([]share, channels)
	}
	r.touched = r.touched[:0]
	for _, k := range picks {
		s := &r.shares[k.channel]
		if s.records == 0 {
			r.touched = append(r.touched, int(k.channel))
		}
		s.records++
		s.bytes += k.end - k.start
	}
}

// pick checks the batch's records and fills in one pick for each.
func (p *producer) pick(b frame.Batch, picks []pick) error {
	routing, maxRecord := p.x.routing, p.x.declaration.MaxRecord
	at := 0
	for i := range picks {
		channel := 0
		if routing.Partitioner == selector.Custom && len(b.Body)-at >= 2 {
			channel = int(binary.LittleEndian.Uint16(b.Body[at:]))
			at += 2
		}
		key, value, end := frame.ParseRecord(b.Body[at:])
		number := b.First + uint64(i)
		switch {
		case end == 0:
			return frame.Errorf(frame.CodeMalformed, "batch %d ends inside record %d of its %d", b.Seq, i, b.Count)
		case end-key > maxRecord:
			return frame.Errorf(frame.CodeTooLarge, "record %d has %d bytes, limit %d: raise --max-record", number, end-key, maxRecord)
		case routing.Partitioner != selector.Custom && routing.Partitioner != selector.Broadcast:
			channel = p.selector.Select(number, b.Body[at+key:at+value])
		}
		if channel < 0 {
			return frame.Errorf(frame.CodeInvalid, "record %d has a key of %d bytes, and an %v key has %d", number, value-key, routing.KeyType, routing.KeyType.Width())
		} else if channel >= routing.Consumers {
			return frame.Errorf(frame.CodeInvalid, "record %d names channel %d, and the exchange has %d", number, channel, routing.Consumers)
		}
		picks[i] = pick{uint32(at), uint32(at + end), uint32(channel)}
		at += end
	}
	if at != len(b.Body) {
		return frame.Errorf(frame.CodeMalformed, "batch %d has %d bytes after its last record", b.Seq, len(b.Body)-at)
	}
	return nil
}
