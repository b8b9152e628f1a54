package ledger

import (
	"slices"
	"testing"

	"github.com/shuffled-dev/shuffled/client"
)

// play is a group in which partition 1 goes well, and a script says what happens to partition 0.
type play struct {
	*rig
	group   *Group
	a, b    *Member
	records []client.Record // of partition 0
	epoch   uint64
}

func newPlay(t *testing.T, calm, oneByOne bool) *play {
	p := &play{rig: newRig(t, "100", 1000, Config{VerifyAll: true})}
	p.group, p.oneByOne = NewGroup(p.Ledger, calm), oneByOne
	p.a, p.b, p.records = p.group.Join(), p.group.Join(), p.got[0]
	other := p.group.Join()
	other.Event(client.Event{Kind: client.EventAssigned, Partition: 1, Epoch: 1, Origin: client.OriginNew}, nil)
	for i := range p.got[1] {
		p.got[1][i].Partition = 1
	}
	other.Check(p.got[1])
	p.assign(p.a, client.OriginNew, nil)
	p.read(p.a, 0, 100)
	return p
}

func (p *play) assign(m *Member, origin client.Origin, state []byte) {
	p.epoch++
	m.Event(client.Event{Kind: client.EventAssigned, Epoch: p.epoch, Origin: origin}, state)
}

func (p *play) revoke(m *Member) []byte { return m.Event(client.Event{Kind: client.EventRevoked}, nil) }

func (p *play) move(from, to *Member) { p.assign(to, client.OriginHandover, p.revoke(from)) }

const toEnd = -1

func (p *play) read(m *Member, from, to int) {
	if to == toEnd {
		to = len(p.records)
	}
	if !p.oneByOne {
		m.Check(p.records[from:to])
		return
	}
	for i := from; i < to; i++ {
		m.Enter(&p.records[i])
	}
	m.Post()
}

// orphan gives the partition to b, with the records from 90 up to 120 marked.
func (p *play) orphan() {
	p.assign(p.b, client.OriginOrphaned, nil)
	p.records = slices.Clone(p.records)
	for i := 90; i < 120; i++ {
		p.records[i].Redelivered = true
	}
}

func TestGroupFindsEachFault(t *testing.T) {
	lost := client.Event{Kind: client.EventLost, Epoch: 1}
	for name, c := range map[string]struct {
		calm   bool
		script func(*play)
		want   Totals
	}{
		"there and back": {script: func(p *play) {
			p.move(p.a, p.b)
			p.read(p.b, 100, 200)
			p.move(p.b, p.a)
			p.read(p.a, 200, toEnd)
		}, want: Totals{Handovers: 2}},
		"assigned before the last owner has stopped": {script: func(p *play) {
			p.assign(p.b, client.OriginHandover, p.a.tenures[0].counts.encode(1))
			p.read(p.b, 100, toEnd)
		}, want: Totals{Handovers: 1, Faults: Faults{Ownership: 1}}},
		"one epoch given twice": {script: func(p *play) {
			p.read(p.a, 100, toEnd)
			p.epoch--
			p.move(p.a, p.b)
			p.b.tenures[0].counts = p.counted()
		}, want: Totals{Faults: Faults{Ownership: 1}}},
		"records after the handover": {script: func(p *play) {
			p.move(p.a, p.b)
			p.read(p.a, 100, 103)
			p.read(p.b, 100, toEnd)
		}, want: Totals{Handovers: 1, Faults: Faults{Ownership: 3}}},
		"out of order across a handover": {script: func(p *play) {
			p.read(p.a, 101, 102)
			p.move(p.a, p.b)
			p.read(p.b, 100, 101)
			p.read(p.b, 102, toEnd)
		}, want: Totals{Handovers: 1, Faults: Faults{Reordered: 1}}},
		"a gap at a handover": {script: func(p *play) {
			p.move(p.a, p.b)
			p.read(p.b, 102, toEnd)
		}, want: Totals{Handovers: 1, Faults: Faults{Lost: 2, Miscounted: 2}}},
		"a marked repeat after a clean handover": {script: func(p *play) {
			p.move(p.a, p.b)
			p.records[99].Redelivered = true
			p.read(p.b, 99, toEnd)
		}, want: Totals{Handovers: 1, Faults: Faults{Duplicated: 1, Miscounted: 1}}},
		"state that does not arrive": {script: func(p *play) {
			p.revoke(p.a)
			p.assign(p.b, client.OriginHandover, nil)
			p.read(p.b, 100, toEnd)
		}, want: Totals{Handovers: 1, Faults: Faults{Miscounted: 1 + 100}}},
		"state that is out of date": {script: func(p *play) {
			old := p.revoke(p.a)
			p.assign(p.b, client.OriginHandover, old)
			p.read(p.b, 100, 105)
			p.revoke(p.b)
			p.assign(p.a, client.OriginHandover, old)
			p.read(p.a, 105, toEnd)
		}, want: Totals{Handovers: 2, Faults: Faults{Miscounted: 1 + 5}}},
		"a kill": {script: func(p *play) {
			p.a.Excuse()
			p.orphan()
			p.read(p.b, 90, toEnd)
		}, want: Totals{Orphaned: 1, Redelivered: 10}},
		"a kill, and repeats that are not marked": {script: func(p *play) {
			p.a.Excuse()
			p.orphan()
			p.read(p.b, 88, toEnd)
		}, want: Totals{Orphaned: 1, Redelivered: 10, Faults: Faults{Duplicated: 2, Miscounted: 2}}},
		"orphaned when another was killed": {script: func(p *play) {
			p.group.Join().Excuse()
			p.orphan()
			p.read(p.b, 100, toEnd)
		}, want: Totals{Orphaned: 1, Faults: Faults{Ownership: 1}}},
		"an owner that reads on before it hears": {script: func(p *play) {
			p.orphan()
			p.read(p.b, 90, 105)
			p.read(p.a, 100, 120)
			p.a.Event(lost, nil)
			p.read(p.b, 105, toEnd)
		}, want: Totals{Orphaned: 1, Redelivered: 10 + 15}},
		"lost though nothing disturbed it": {calm: true, script: func(p *play) {
			p.a.Event(lost, nil)
			p.orphan()
			p.read(p.b, 100, toEnd)
		}, want: Totals{Orphaned: 1, Faults: Faults{Ownership: 1}}},
	} {
		for _, oneByOne := range []bool{false, true} {
			p := newPlay(t, c.calm, oneByOne)
			c.script(p)
			got := p.group.Settle(p.sent)
			if got.Sent, got.Records, got.Bytes = 0, 0, 0; got != c.want {
				t.Errorf("%s (one by one: %v):\n got %+v\nwant %+v", name, oneByOne, got, c.want)
			}
		}
	}
}

// counted returns the right counts of partition 0.
func (p *play) counted() counts {
	c := counts{}
	for _, r := range p.records {
		c.add(r.Key, 1)
	}
	return c
}
