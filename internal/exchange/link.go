package exchange

import (
	"fmt"
	"hash/crc32"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/batching"
	"github.com/shuffled-dev/shuffled/internal/exchange/budget"
	"github.com/shuffled-dev/shuffled/internal/exchange/share"
	"github.com/shuffled-dev/shuffled/internal/group"
	"github.com/shuffled-dev/shuffled/internal/transport"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// peer is the producer or member at the other end of a link.
type peer interface {
	fmt.Stringer
	identity() *client
	// receive handles one frame. An error ends the link.
	receive(now time.Time, t frame.Type, payload []byte) error
	// compose queues the frames that the peer's state calls for, and returns what
	// to send after them as a Data frame.
	compose() payload
	// sent is called when a Data frame has been written completely.
	sent(now time.Time)
	// detach is called once, when the link ends while its run goes on.
	detach(now time.Time)
}

// Link is one connection of one producer or consumer.
type Link struct {
	// Socket names the kind of connection in the status. The transport sets it.
	Socket string

	hub      *Hub
	conn     transport.Conn
	run      *run
	peer     peer   // nil once closed
	release  func() // gives back the memory of its TLS and compression
	features frame.Features
	timeout  time.Duration
	heardAt  time.Time
	spokeAt  time.Time
	answered bool // it has sent something since its Hello
	probed   bool // a heartbeat is unanswered

	outbox []byte        // a producer's shared memory, or nil
	rings  *share.Reader // a consumer's

	reader wire.Reader
	carry  carry
	queued []byte // control frames not yet begun

	// The write in progress is the rest of head, then body bytes of payload. Records stay
	// in their segments however short a write is, so a slow link costs no memory.
	head     []byte
	headSent int
	payload  payload
	body     int

	dirty, blocked bool
}

func (l *Link) open(r *run, to peer) {
	l.run, l.peer = r, to
	l.reader = wire.Reader{MaxPayload: l.maxPayload(), Space: l.space}
	r.attached++
}

// markDirty asks for a flush at the end of this round. l may be nil.
func (l *Link) markDirty() {
	if l != nil && !l.dirty {
		l.dirty = true
		l.hub.dirty = append(l.hub.dirty, l)
	}
}

// send queues a control frame on l, which may be nil.
func send[M frame.Message](l *Link, t frame.Type, m M) {
	if l != nil {
		l.queued = frame.Append(l.queued, t, m)
		l.markDirty()
	}
}

func (l *Link) queueNumbers(t frame.Type, numbers ...uint64) {
	l.queued = frame.AppendNumbers(l.queued, t, numbers...)
}

func (l *Link) writing() bool { return l.headSent < len(l.head) || l.body > 0 }

// Writable says that the connection has room again after a short write.
func (l *Link) Writable() {
	l.blocked = false
	l.markDirty()
}

func (l *Link) flush(now time.Time) {
	if l.peer != nil && len(l.queued) > l.maxQueuedBytes() {
		l.fail(now, frame.Retryf(frame.CodeLimit, "the client has left %d bytes of control frames unread", len(l.queued)))
	}
	for l.peer != nil && !l.blocked && (l.writing() || l.begin(now)) {
		l.write(now)
	}
}

// maxQueuedBytes bounds the control frames that wait for the client to read them.
func (l *Link) maxQueuedBytes() int {
	shape, channels, orders := l.run.claim.Shape(), 1, 0
	if m, ok := l.peer.(*member); ok && m.inGroup() {
		channels, orders = 1+len(m.channels), group.RelayBytes+partitionBytes*l.run.shared().Consumers
	}
	return 2*frame.MaxControlBytes + 2*budget.CursorBytes*(channels*(shape.Producers+shape.Departed)+shape.Reports) + orders
}

// begin starts the next write, if there is anything to say.
func (l *Link) begin(now time.Time) bool {
	for again := true; again; again = l.sendShared(now) {
		l.payload = l.peer.compose()
		l.body = l.payload.bytes()
	}
	if len(l.queued) == 0 && l.body == 0 {
		return false
	}
	if cap(l.head) > budget.LinkBytes/4 {
		l.head = nil // it carried a declaration or a producer table
	}
	l.head, l.queued, l.headSent = l.queued, l.head[:0], 0
	if l.body > 0 {
		h := frame.Header{Type: frame.TypeData, Length: l.body, Checksummed: l.features&frame.FeatureChecksum != 0}
		if h.Checksummed {
			l.hub.iovecs = l.payload.next(l.hub.iovecs[:0], l.body)
			for _, s := range l.hub.iovecs {
				h.Checksum = crc32.Update(h.Checksum, crc32.IEEETable, s)
			}
		}
		l.head = append(l.head, make([]byte, frame.HeaderBytes)...)
		h.Put(l.head[len(l.head)-frame.HeaderBytes:])
	}
	return true
}

func (l *Link) write(now time.Time) {
	head, body := l.head[l.headSent:], min(l.body, batching.DaemonWriteBytes)
	iovecs := append(l.hub.iovecs[:0], head)
	if body > 0 {
		iovecs = l.payload.next(iovecs, body)
	}
	l.hub.iovecs = iovecs
	n := l.conn.Writev(iovecs)
	l.hub.totals.Writes++
	l.hub.totals.BytesOut += uint64(n)
	l.spokeAt, l.blocked = now, n < len(head)+body
	l.headSent += min(n, len(head))
	if n -= len(head); n > 0 {
		l.payload.sent(n)
		if l.body -= n; l.body == 0 {
			l.peer.sent(now)
		}
	}
}

func (l *Link) tick(now time.Time) {
	l.carry.tick(l.run.claim)
	switch silent := now.Sub(l.heardAt); {
	case silent > l.timeout:
		l.fail(now, frame.Retryf(frame.CodeTimeout, "the daemon heard nothing from the client for %v", silent.Round(time.Millisecond)))
	case now.Sub(l.spokeAt) >= l.timeout*2/5 && len(l.queued) == 0:
		if m, ok := l.peer.(*member); ok {
			m.handBack()
		}
		l.heartbeat(now)
	}
}

// heartbeat sends one. With the runs feature it carries the time, and the client's echo of
// that proves that it was alive then, however long the echo takes.
func (l *Link) heartbeat(now time.Time) {
	if l.probed = l.features&wire.FeatureRuns != 0; l.probed {
		l.queueNumbers(frame.TypeHeartbeat, uint64(now.Sub(l.run.createdAt)))
	} else {
		l.queueNumbers(frame.TypeHeartbeat)
	}
	l.markDirty()
}

func (l *Link) receiveHeartbeat(now time.Time, payload []byte) {
	var at uint64
	if r := l.run; len(payload) > 0 && frame.ParseNumbers(payload, &at) == nil && at <= uint64(now.Sub(r.createdAt)) {
		l.probed = false
		r.lifetimes.Add(l.peer.identity().born, r.createdAt.Add(time.Duration(at)))
	}
}

// fail ends the link for something that its client did or left undone.
func (l *Link) fail(now time.Time, err *frame.Error) {
	l.hub.totals.LinkErrors++
	l.run.log(l.hub.Log.Warn()).Stringer("client", l.peer).Err(err).Msg("dropped a connection")
	l.close(now, err)
}

// close ends the link, which may be nil, with a last word.
func (l *Link) close(now time.Time, word *frame.Error) {
	if l != nil {
		l.end(now, wire.Close{Reason: word})
	}
}

// end writes c if the connection takes it at once. A client that misses a word that
// matters connects again, and hears it then.
func (l *Link) end(now time.Time, c wire.Close) {
	if !l.writing() {
		l.conn.Writev([][]byte{frame.Append(l.queued, frame.TypeClose, c)})
	}
	l.conn.Close()
	l.detach(now)
}

func (l *Link) detach(now time.Time) {
	p, r := l.peer, l.run
	if p == nil {
		return
	}
	l.peer, l.queued, l.head, l.headSent, l.body, l.reader = nil, nil, nil, 0, 0, wire.Reader{}
	l.carry.free(r.claim)
	l.carry.dropSpare(r.claim)
	l.unshare()
	r.attached--
	c := p.identity()
	c.link, c.awaySince, c.heardAt, r.quietSince = nil, now, l.heardAt, now
	if !c.runs {
		r.lifetimes.Add(c.born, l.heardAt)
	}
	if !r.ended() {
		p.detach(now)
		r.changed()
	}
}

// Closed says that the connection is gone. It may be called more than once.
func (l *Link) Closed(now time.Time) {
	l.detach(now)
	l.hub.settle(now)
}

// Released says that a closed connection has freed the memory of its TLS and compression.
func (l *Link) Released() {
	if l.release != nil {
		l.release()
		l.release = nil
	}
}
