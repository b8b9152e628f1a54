package exchange_test

import (
	"fmt"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

const groupTimeout = 3 * time.Second

func (d *daemon) groupMember(options ...option) *peer {
	d.t.Helper()
	m := d.elsewhere(0, options...)
	m.Consumer, m.Declaration, m.MemberTimeout = true, frame.Declaration{}, groupTimeout
	m.Features |= wire.FeatureGroups | wire.FeatureCheckpoints
	return m.connect()
}

// groupReporter makes a member that chooses this daemon to coordinate, and reports that it holds nothing.
func (d *daemon) groupReporter(options ...option) *peer {
	d.t.Helper()
	m := d.groupMember(options...)
	m.join(true)
	m.tell(wire.TypePhase, wire.Phase(0))
	return m
}

func (p *peer) tell(t frame.Type, message frame.Message) {
	p.d.t.Helper()
	p.write(frame.Append(nil, t, message))
}

func (p *peer) join(here bool) {
	p.d.t.Helper()
	p.tell(wire.TypeJoin, wire.Join{Here: here, Name: map[bool]string{true: "here", false: "there"}[here]})
}

// claim is for a partition that was not handed over.
func (p *peer) claim(partition int, epoch uint64) {
	p.d.t.Helper()
	p.tell(wire.TypeClaim, wire.Note{Partition: partition, Epoch: epoch, Value: epoch})
}

func (p *peer) yield(partition int, epoch uint64) {
	p.d.t.Helper()
	p.tell(wire.TypeYield, wire.Note{Partition: partition, Epoch: epoch})
}

// hold says what the member has of the epoch of its last order.
func (p *peer) hold(kind uint8, value uint64) {
	p.d.t.Helper()
	p.tell(wire.TypeHolding, wire.Note{Partition: p.order.Partition, Epoch: p.order.Epoch, Kind: kind, Value: value})
}

// receiveGroup reports whether the frame is one of the feature's. In a line, 1@7 is epoch 7 of partition 1.
func (p *peer) receiveGroup(t frame.Type, payload []byte) bool {
	var line string
	switch n, _ := wire.ParseNote(payload); t {
	case wire.TypeGranted:
		p.granted = n
		line = fmt.Sprintf("granted %d@%d%s", n.Partition, n.Epoch, []string{"", " replaced", " suspect", " replaced suspect"}[n.Kind])
	case wire.TypeDenied:
		line = fmt.Sprintf("denied %d@%d for %d", n.Partition, n.Epoch, n.Value)
	case wire.TypeOrder:
		p.order, line = n, fmt.Sprint([]string{"", "start", "adopt", "resume", "revoke", "fetch", "forget", "drop"}[n.Kind], " ", n.Partition)
	case wire.TypeInput:
		input, err := wire.ParseInput(payload)
		check.Equal(p.d.t, err, nil)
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
	p.heard = append(p.heard, line)
	return true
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
