package exchange

import (
	"fmt"
	"hash/crc32"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/subpartition"
)

// Conn is the transport's side of a link. Its methods must not call back into the hub.
type Conn interface {
	// Writev writes what the socket takes at once, and keeps nothing. After a short
	// write the transport calls [Link.Writable] or [Link.Closed], in its own time.
	Writev(slices [][]byte) int
	Close()
}

// party is the producer or consumer at the other end of a link.
type party interface {
	fmt.Stringer
	// receive handles one frame. An error ends the link.
	receive(now time.Time, t frame.Type, payload []byte) error
	// compose queues the frames that the party's state calls for, and returns how
	// many bytes of a view to send after them as a Data frame.
	compose() (*subpartition.View, int)
	// sent is called when a Data frame has been written completely.
	sent(now time.Time)
	// detach is called once, when the link ends.
	detach(now time.Time)
}

// Link is one connection of one producer or consumer.
type Link struct {
	hub      *Hub
	conn     Conn
	x        *exchange
	party    party // nil once closed
	features frame.Features
	manual   bool
	timeout  time.Duration
	heardAt  time.Time
	spokeAt  time.Time
	carry    carry

	queued []byte // control frames not yet begun

	// The write in progress is the rest of head, then body bytes of view. Records stay
	// in their segments however short a write is, so a slow link costs no memory.
	head     []byte
	headSent int
	view     *subpartition.View
	body     int

	dirty, blocked bool
}

// touch asks for a flush at the end of this round.
func (l *Link) touch() {
	if l != nil && !l.dirty {
		l.dirty = true
		l.hub.dirty = append(l.hub.dirty, l)
	}
}

// send queues a control frame on l, which may be nil.
func send[M frame.Message](l *Link, t frame.Type, m M) {
	if l != nil {
		l.queued = frame.Append(l.queued, t, m)
		l.touch()
	}
}

func (l *Link) sendNumbers(t frame.Type, numbers ...uint64) {
	l.queued = frame.AppendNumbers(l.queued, t, numbers...)
}

func (l *Link) writing() bool { return l.headSent < len(l.head) || l.body > 0 }

// Writable says that the socket has room again after a short write.
func (l *Link) Writable() {
	l.blocked = false
	l.touch()
}

func (l *Link) flush(now time.Time) {
	if l.party != nil && len(l.queued) > l.x.maxQueuedBytes() {
		l.fail(now, frame.Retryf(frame.CodeLimit, "the client has left %d bytes of control frames unread", len(l.queued)))
	}
	for l.party != nil && !l.blocked && (l.writing() || l.begin()) {
		l.write(now)
	}
}

// begin starts the next write, if there is anything to say.
func (l *Link) begin() bool {
	l.view, l.body = l.party.compose()
	if len(l.queued) == 0 && l.body == 0 {
		return false
	}
	if cap(l.head) > linkBytes/4 {
		l.head = nil // it carried a declaration or a producer table
	}
	l.head, l.queued, l.headSent = l.queued, l.head[:0], 0
	if l.body > 0 {
		h := frame.Header{Type: frame.TypeData, Length: l.body, Checksummed: l.features&frame.FeatureChecksum != 0}
		if h.Checksummed {
			l.hub.iovecs = l.view.Next(l.hub.iovecs[:0], l.body)
			for _, s := range l.hub.iovecs {
				h.Checksum = crc32.Update(h.Checksum, crc32.IEEETable, s)
			}
		}
		l.head = append(l.head, make([]byte, frame.HeaderBytes)...)
		h.Put(l.head[len(l.head)-frame.HeaderBytes:])
	}
	return true
}

// maxWriteBytes keeps a write well under the system's limit of 1024 slices.
const maxWriteBytes = 4 << 20

func (l *Link) write(now time.Time) {
	head, body := l.head[l.headSent:], min(l.body, maxWriteBytes)
	iovecs := append(l.hub.iovecs[:0], head)
	if body > 0 {
		iovecs = l.view.Next(iovecs, body)
	}
	l.hub.iovecs = iovecs
	n := l.conn.Writev(iovecs)
	l.hub.totals.Writes++
	l.hub.totals.BytesOut += uint64(n)
	l.spokeAt, l.blocked = now, n < len(head)+body
	l.headSent += min(n, len(head))
	if n -= len(head); n > 0 {
		l.view.Sent(n)
		if l.body -= n; l.body == 0 {
			l.party.sent(now)
		}
	}
}

func (l *Link) tick(now time.Time) {
	switch silent := now.Sub(l.heardAt); {
	case silent > l.timeout:
		l.fail(now, frame.Retryf(frame.CodeTimeout, "the daemon heard nothing from the client for %v", silent.Round(time.Millisecond)))
	case now.Sub(l.spokeAt) >= l.timeout*2/5 && len(l.queued) == 0:
		if c, ok := l.party.(*consumer); ok {
			c.handBack()
		}
		l.sendNumbers(frame.TypeHeartbeat)
		l.touch()
	}
}

// fail ends the link for something that its client did or left undone.
func (l *Link) fail(now time.Time, err *frame.Error) {
	l.hub.totals.LinkErrors++
	l.hub.Log.Warn().Str("exchange", l.x.name).Stringer("client", l.party).Err(err).Msg("dropped a connection")
	l.close(now, err)
}

// close ends the link with a last word, if the socket takes it at once. A client
// that misses a word that matters resumes, and hears it from the graveyard.
func (l *Link) close(now time.Time, word *frame.Error) {
	if l == nil {
		return
	}
	if !l.writing() {
		l.conn.Writev([][]byte{frame.Append(l.queued, frame.TypeClose, word)})
	}
	l.conn.Close()
	l.Closed(now)
}

// Closed says that the connection is gone. It may be called more than once.
func (l *Link) Closed(now time.Time) {
	if p := l.party; p != nil {
		l.party, l.queued, l.head, l.headSent, l.body = nil, nil, nil, 0, 0
		l.carry.drop(l.x.pool)
		l.x.attached--
		l.x.quietSince = now
		p.detach(now)
		l.x.reap(now)
	}
}
