package exchange

import (
	"bytes"
	"errors"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/budget"
	"github.com/shuffled-dev/shuffled/internal/exchange/route"
	"github.com/shuffled-dev/shuffled/internal/exchange/share"
	"github.com/shuffled-dev/shuffled/internal/transport"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// maxSharedPartitions is the most for which a group's members are sent records through rings. Each
// partition needs a ring of its own, and beyond this their spans are too short to be worth one.
const maxSharedPartitions = 128

// share starts the link's use of shared memory, or takes the feature out of force.
func (l *Link) share(now time.Time, consumer bool) {
	conn, ok := l.conn.(transport.Sharer)
	switch {
	case l.features&wire.FeatureShared == 0:
	case ok && consumer:
		l.rings = l.hub.rings.NewReader(conn, func(t frame.Type, numbers ...uint64) {
			l.queueNumbers(t, numbers...)
			l.markDirty()
		})
	case ok && conn.Outbox() != nil && l.hub.loans.Borrow(len(conn.Outbox())):
		l.outbox = conn.Outbox()
	default:
		if l.features &^= wire.FeatureShared; ok && conn.Outbox() != nil {
			l.noteUnshared(now, share.ErrNoMemory)
		}
	}
}

// noteUnshared logs why a link does without shared memory, unless another has just done so.
func (l *Link) noteUnshared(now time.Time, why error) {
	if why != nil && !errors.Is(why, share.ErrNotYet) && now.Sub(l.hub.unsharedAt) >= time.Minute {
		l.hub.unsharedAt = now
		l.run.log(l.hub.Log.Warn()).Stringer("client", l.peer).Err(why).Msg("cannot share memory, so records go through the socket")
	}
}

func (l *Link) unshare() {
	if l.rings != nil {
		l.rings.Close()
	} else if l.outbox != nil {
		l.hub.loans.Repay(len(l.outbox))
	}
	l.rings, l.outbox = nil, nil
}

// UsesOutbox reports whether the link may read its connection's outbox.
func (l *Link) UsesOutbox() bool { return l.outbox != nil }

func (l *Link) usesRings() bool {
	return l.rings != nil && (len(l.run.members) == 0 || len(l.run.channels) <= maxSharedPartitions)
}

// transport names what carries the records of a link, which may be nil.
func (l *Link) transport() string {
	switch {
	case l == nil:
		return ""
	case l.outbox != nil || l.usesRings() && l.rings.Err() == nil:
		return TransportShared
	}
	return l.Socket
}

// sendShared replaces the Data frame that was just composed with its spans' places in rings, as far
// as it can. It reports whether that was all of it, and there is room in this write for another.
func (l *Link) sendShared(now time.Time) bool {
	if l.body == 0 || !l.usesRings() {
		return false
	}
	for l.body > 0 {
		n := l.payload[0].bytes
		if !l.rings.Send(now, l.payload[0].view, n, l.run.routing.Partitioner == selector.Broadcast) {
			l.noteUnshared(now, l.rings.Err())
			return false
		}
		l.hub.totals.BytesOut += uint64(n)
		l.hub.totals.BytesShared += uint64(n)
		l.payload.sent(n)
		l.body -= n
	}
	l.peer.sent(now)
	return len(l.queued) < budget.LinkBytes/8
}

// receiveOutbox handles the Batch frames that an Outbox frame points to.
func (l *Link) receiveOutbox(now time.Time, payload []byte) error {
	var offset, length uint64
	if err := frame.ParseNumbers(payload, &offset, &length); err != nil {
		return err
	}
	if size := uint64(len(l.outbox)); offset > size || length > size-offset {
		return frame.Errorf(frame.CodeMalformed, "%d bytes at offset %d lie outside the outbox, which has %d", length, offset, size)
	}
	l.hub.totals.BytesIn += length
	l.hub.totals.BytesShared += length
	for rest := l.outbox[offset:][:length]; len(rest) > 0 && l.peer != nil && !l.run.ended(); {
		n, err := l.receiveInPlace(now, rest)
		if err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}

// receiveInPlace handles the Batch frame at the start of b, and returns its length.
//
// The producer can change b at any time, and reuses it when another daemon has had the batch
// confirmed. So the start of the frame is copied, which is all of an event, and compared
// again when the rest has been read.
func (l *Link) receiveInPlace(now time.Time, b []byte) (int, error) {
	start := l.hub.frameStart[:copy(l.hub.frameStart[:], b)]
	h, err := frame.ParseHeader(start, l.maxPayload())
	n := frame.HeaderBytes + h.Length
	if errors.Is(err, frame.CodeTooLarge) {
		return 0, err
	} else if err != nil || h.Type != frame.TypeBatch || h.Checksummed || n > len(b) {
		return 0, route.ErrChanged
	}
	headers := min(n, frame.HeaderBytes+frame.BatchHeaderBytes)
	current := func() bool { return bytes.Equal(start[:headers], b[:headers]) }
	batch, err := frame.ParseBatch(start[frame.HeaderBytes:min(n, len(start))])
	switch {
	case err != nil:
		return 0, err
	case batch.Kind == frame.KindRecords:
		batch.Body = b[headers:n]
		return n, l.peer.(*producer).receiveBatch(now, batch, current)
	case !current():
		return 0, route.ErrChanged
	}
	return n, l.peer.(*producer).receiveBatch(now, batch, nil)
}
