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
