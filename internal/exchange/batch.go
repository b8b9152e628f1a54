package exchange

import (
	"encoding/binary"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/progress"
	"github.com/shuffled-dev/shuffled/internal/exchange/route"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/rules"
)

// receiveBatch checks a batch, routes it into the logs and charges for it. If it lies in
// the producer's outbox, current says whether it still does.
func (p *producer) receiveBatch(now time.Time, b frame.Batch, current func() bool) error {
	r, account := p.run, &p.allowance.account
	if err := p.checkBatch(b); err != nil {
		return err
	}
	cost := frame.Cost(b.Count, len(b.Body), len(r.channels))
	if cost > account.Held() {
		return p.overrun(cost)
	}
	fragments, pieces, err := p.route(b, current)
	if err != nil {
		return err
	}
	for _, f := range fragments {
		r.channels[f.Channel].added(now, header{p, b.Seq, int32(frame.RunHeaderBytes + f.Bytes), int32(f.Records)})
	}

	// The batch keeps only the credit that it turned out to need.
	kept := min(cost, frame.Cost(0, 0, len(fragments))+len(b.Body))
	r.gate.Spend(account, cost)
	account.Free(cost - kept)
	p.retention.Add(progress.Batch{Fragments: int32(len(fragments)), Bytes: int32(kept), At: now.Sub(r.createdAt), Barrier: p.receipts.Barrier})
	if len(b.Body) > frame.MaxBatchBytes {
		p.link.markDirty() // half of a large batch's credit is free again
		r.offerReserve()
	}
	if r.hold.Extend(now, len(b.Body), r.readers(len(p.outputs())), r.hub.BufferTimeout) {
		r.hub.holding = append(r.hub.holding, r)
	}
	if b.Kind != frame.KindRecords {
		p.applyEvent(now, b)
	} else if r.hotKeys != nil {
		r.hotKeys.sample(now, b.Body, pieces, p.id.Incarnation^b.Seq)
	}
	if b.Seq < p.mayHaveReached() { // consumers may have confirmed it before it got here
		for _, f := range fragments {
			r.channels[f.Channel].advance(now)
		}
	}
	p.count(b)
	return nil
}

func (p *producer) route(b frame.Batch, current func() bool) ([]route.Fragment, []memseg.Piece, error) {
	router, logs := &p.run.hub.router, p.run.partition.Logs
	if current == nil {
		return router.Route(logs, &p.source, b)
	}
	return router.RouteShared(logs, &p.source, b, current)
}

func (p *producer) checkBatch(b frame.Batch) error {
	r := p.run
	switch limit := rules.LargestFrame(r.declaration) - frame.RunHeaderBytes; {
	case b.Seq != p.retention.Received():
		return frame.Errorf(frame.CodeMalformed, "batch %d arrived where %d was due", b.Seq, p.retention.Received())
	case p.ended:
		return frame.Errorf(frame.CodeMalformed, "batch %d arrived after End", b.Seq)
	case p.receipts.AtBarrier():
		return frame.Errorf(frame.CodeMalformed, "batch %d arrived before barrier %d was resolved", b.Seq, p.receipts.Barrier)
	case len(b.Body) > limit:
		return frame.Errorf(frame.CodeTooLarge, "batch %d has a body of %d bytes, limit %d", b.Seq, len(b.Body), limit)
	case p.empty && b.Kind != frame.KindEnd:
		return frame.Errorf(frame.CodeInvalid, "%s declared an empty CSV header, so it can send no records or events: give it the header, or do not declare its schema to be one", p)
	case b.Kind == frame.KindRecords || b.Kind == frame.KindEnd:
		return nil
	case !r.kind.hasEnd():
		return frame.Errorf(frame.CodeInvalid, "an open exchange carries no watermarks or barriers: declare a producer count")
	case p.link.features&frame.FeatureEvents == 0:
		return r.eventsRefusal()
	case b.Kind == frame.KindBarrier && barrierOf(b) <= p.receipts.Barrier:
		return frame.Errorf(frame.CodeInvalid, "barrier %d follows barrier %d: ids must increase", barrierOf(b), p.receipts.Barrier)
	}
	return nil
}

func barrierOf(b frame.Batch) uint64 { return binary.LittleEndian.Uint64(b.Body) }

func (p *producer) applyEvent(now time.Time, b frame.Batch) {
	switch b.Kind {
	case frame.KindEnd:
		p.ended = true
		return
	case frame.KindBarrier:
		p.receipts.Barrier = barrierOf(b)
		p.link.markDirty() // its consumers may have resolved it already
	}
	p.run.useEvents(now)
}

// count adds a batch to the figures, unless it has been through this daemon before.
func (p *producer) count(b frame.Batch) {
	if b.Seq < p.routed {
		return
	}
	r, records, bytes := p.run, uint64(b.Count), uint64(len(b.Body))
	p.routed, p.records = b.Seq+1, p.records+records
	r.records, r.bytes = r.records+records, r.bytes+bytes
	r.hub.totals.Records += records
}
