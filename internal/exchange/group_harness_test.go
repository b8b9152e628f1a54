package exchange_test

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

const groupTimeout = 3 * time.Second

// groupPeer is a peer that is a member of a group. It hears the frames of that feature too.
type groupPeer struct {
	*peer
	order wire.Note // the last
}

func (d *daemon) groupMember(options ...option) *groupPeer {
	d.t.Helper()
	m := &groupPeer{peer: d.elsewhere(0, options...)}
	m.Consumer, m.Declaration, m.MemberTimeout = true, frame.Declaration{}, groupTimeout
	m.Features |= wire.FeatureGroups | wire.FeatureCheckpoints
	return m.connect()
}

// groupReporter makes a member that chooses this daemon to coordinate, and reports that it holds nothing.
func (d *daemon) groupReporter(options ...option) *groupPeer {
	d.t.Helper()
	m := d.groupMember(options...)
	m.join(true)
	m.tell(wire.TypePhase, wire.Phase(0))
	return m
}

func (m *groupPeer) connect() *groupPeer {
	d := m.d
	d.t.Helper()
	m.conn, m.answers, m.heard, m.frames, m.Age = &conn{peer: m.peer, room: math.MaxInt}, nil, nil, nil, d.now.Sub(m.born)
	m.link = d.Attach(d.now, &groupConn{conn: m.conn, member: m}, m.Hello, m.layerBytes)
	d.links = append(d.links, m.link)
	d.flush()
	return m
}

func (m *groupPeer) tell(t frame.Type, message frame.Message) {
	m.d.t.Helper()
	m.write(frame.Append(nil, t, message))
}

func (m *groupPeer) join(here bool) {
	m.d.t.Helper()
	m.tell(wire.TypeJoin, wire.Join{Here: here, Name: map[bool]string{true: "here", false: "there"}[here]})
}

// claim is for a partition that was not handed over.
func (m *groupPeer) claim(partition int, epoch uint64) {
	m.d.t.Helper()
	m.tell(wire.TypeClaim, wire.Note{Partition: partition, Epoch: epoch, Value: epoch})
}

func (m *groupPeer) yield(partition int, epoch uint64) {
	m.d.t.Helper()
	m.tell(wire.TypeYield, wire.Note{Partition: partition, Epoch: epoch})
}

// hold says what the member has of the epoch of its last order.
func (m *groupPeer) hold(kind uint8, value uint64) {
	m.d.t.Helper()
	m.tell(wire.TypeHolding, wire.Note{Partition: m.order.Partition, Epoch: m.order.Epoch, Kind: kind, Value: value})
}

// receiveGroup reports whether the frame is one of the feature's. In a line, 1@7 is epoch 7 of partition 1.
func (m *groupPeer) receiveGroup(t frame.Type, payload []byte) bool {
	var line string
	switch n, _ := wire.ParseNote(payload); t {
	case wire.TypeGranted:
		line = fmt.Sprintf("granted %d@%d%s", n.Partition, n.Epoch, []string{"", " replaced", " suspect", " replaced suspect"}[n.Kind])
	case wire.TypeDenied:
		line = fmt.Sprintf("denied %d@%d for %d", n.Partition, n.Epoch, n.Value)
	case wire.TypeOrder:
		m.order, line = n, fmt.Sprint([]string{"", "start", "adopt", "resume", "revoke", "fetch", "forget", "drop"}[n.Kind], " ", n.Partition)
	case wire.TypeInput:
		input, err := wire.ParseInput(payload)
		check.Equal(m.d.t, err, nil)
		line = fmt.Sprintf("input %d #%d inherited=%d", input.Partition, input.Producer.Position.Incarnation, input.Producer.Inherited)
	case wire.TypePhase:
		line = map[wire.Phase]string{0: "phase", wire.PhaseEnded: "ended", wire.PhaseEnded | wire.PhaseDismissed: "dismissed", wire.PhaseLate: "late"}[wire.Phase(payload[0])]
	case wire.TypeChunk:
		line = "chunk"
	case wire.TypeLayout:
		return true
	default:
		return false
	}
	m.heard = append(m.heard, line)
	return true
}

// groupConn takes the frames of the groups feature out of what is written, and passes the rest on.
type groupConn struct {
	*conn
	member  *groupPeer
	pending []byte
}

func (c *groupConn) Writev(parts [][]byte) (n int) {
	for _, part := range parts {
		c.pending, n = append(c.pending, part...), n+len(part)
	}
	for {
		h, payload, err := frame.Decode(c.pending, math.MaxInt)
		if errors.Is(err, frame.ErrIncomplete) {
			return n
		}
		check.Equal(c.peer.d.t, err, nil)
		size := frame.HeaderBytes + len(payload)
		if !c.member.receiveGroup(h.Type, payload) {
			c.conn.Writev([][]byte{c.pending[:size]})
		}
		c.pending = c.pending[size:]
	}
}

// groupLists checks the label, state and partitions of each member in the status.
func (d *daemon) groupLists(patterns ...string) {
	d.t.Helper()
	var lines []string
	if g := d.status().Group; g != nil {
		for _, m := range g.Members {
			lines = append(lines, fmt.Sprint(m.Label, " ", m.State, " ", m.Partitions))
		}
	}
	check.Lines(d.t, lines, patterns...)
}
