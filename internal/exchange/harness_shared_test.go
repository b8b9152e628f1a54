package exchange_test

import (
	"fmt"
	"strings"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/transcript"
	"github.com/shuffled-dev/shuffled/internal/transport"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

const outboxBytes = 256 << 10

// sharing is for a client that offers to share memory, on a socket that can.
func sharing(p *peer) {
	p.Features |= wire.FeatureShared
	p.memory = &memory{outbox: make([]byte, outboxBytes), mapped: map[uint64]*ring{}}
}

// sharer is the daemon's end of such a socket.
type sharer struct {
	*conn
	*memory
}

// memory is what a peer shares with the daemon.
type memory struct {
	outbox  []byte
	refusal error // of new rings
	passed  []*ring
	mapped  map[uint64]*ring
	last    [2]uint64 // the ring and the end of the last payload
}

type ring struct {
	bytes  []byte
	sealed bool // it can be passed no more
	pinned bool // the consumer does not unmap it
}

func (r *ring) Bytes() []byte { return r.bytes }
func (r *ring) Retire()       {}
func (r *ring) InUse() bool   { return r.pinned }

func (m *memory) Outbox() []byte { return m.outbox }

func (m *memory) NewRing(size int) (transport.Ring, error) {
	return &ring{bytes: make([]byte, size)}, m.refusal
}

func (m *memory) Pass(r transport.Ring, again bool) error {
	passed := r.(*ring)
	if passed.sealed {
		panic("a ring was passed after its last time")
	}
	passed.sealed, m.passed = !again, append(m.passed, passed)
	return nil
}

// receive returns the lines for a Ring or Ring Data frame. A fragment from ring 1 starts with 1@.
func (m *memory) receive(t frame.Type, payload []byte) (lines []string) {
	var id, offset, length uint64
	if t == wire.TypeRing {
		if _ = frame.ParseNumbers(payload, &id, &length); length == 0 {
			return []string{fmt.Sprint("end of ring ", id)}
		}
		m.mapped[id], m.passed = m.passed[0], m.passed[1:]
		return []string{fmt.Sprint("ring ", id)}
	}
	_ = frame.ParseNumbers(payload, &id, &offset, &length)
	data, from := make([]byte, length), m.mapped[id].bytes
	n := copy(data, from[offset%uint64(len(from)):])
	copy(data[n:], from)
	m.last = [2]uint64{id, offset + length}
	for _, fragment := range strings.Fields(transcript.Line(frame.TypeData, data))[1:] {
		lines = append(lines, fmt.Sprint(id, "@", fragment))
	}
	return lines
}

// post puts frames at the end of the outbox, and says where they are.
func (p *peer) post(frames []byte) {
	p.d.t.Helper()
	offset := outboxBytes - len(frames)
	copy(p.memory.outbox[offset:], frames)
	p.say(wire.TypeOutbox, uint64(offset), uint64(len(frames)))
}

// letGo says that the consumer is done with all that it has been sent through its latest ring.
func (p *peer) letGo() { p.d.t.Helper(); p.say(wire.TypeRingDone, p.memory.last[:]...) }

// shares reports whether the peer's Welcome had the feature.
func (p *peer) shares() bool { return p.welcome.Features&wire.FeatureShared != 0 }
