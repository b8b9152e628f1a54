package ledger

import (
	"sync/atomic"

	"github.com/shuffled-dev/shuffled/client"
)

// Member checks what one member of a [Group] receives. It belongs to that member's goroutine, except
// for Holds and Excuse.
type Member struct {
	group    *Group
	tenures  []*tenure // by partition; nil for those that it does not hold
	unposted *tenure
	holds    atomic.Int64
}

// Join returns a member that holds nothing.
func (g *Group) Join() *Member { return &Member{group: g, tenures: make([]*tenure, len(g.partitions))} }

// Holds returns the number of partitions that the member takes to be its own.
func (m *Member) Holds() int { return int(m.holds.Load()) }

// Excuse is for a member that has been killed or cut off. The state of its partitions may then be
// lost, and that of any which is between owners, since it may have been on its way to this one.
func (m *Member) Excuse() {
	for i := range m.group.partitions {
		p := &m.group.partitions[i]
		p.Lock()
		if t := p.latest; t != nil && (t.member == m || t.member == nil) {
			p.excused[t.epoch] = true
		}
		p.Unlock()
	}
}

// held returns the member's tenure of a partition. If there is none, that many things have gone astray.
func (m *Member) held(partition, things int) *tenure {
	if partition < 0 || partition >= len(m.tenures) || m.tenures[partition] == nil {
		m.group.strays.Add(uint64(things))
		return nil
	}
	return m.tenures[partition]
}

// Check enters a batch of records, and posts them.
func (m *Member) Check(batch []client.Record) {
	for len(batch) > 0 {
		n := 1
		for n < len(batch) && batch[n].Partition == batch[0].Partition {
			n++
		}
		if t := m.held(batch[0].Partition, n); t != nil {
			t.check(batch[:n], m.group.counting())
		}
		batch = batch[n:]
	}
}

func (t *tenure) check(records []client.Record, counting bool) {
	t.Lock()
	defer t.Unlock()
	if t == t.latest && !counting {
		t.account.Check(records)
		return
	}
	for i := range records {
		t.enter(&records[i], counting)
	}
	t.account.Post()
}

// Enter checks one record. It may not count as arrived until the next Post.
func (m *Member) Enter(r *client.Record) {
	t := m.held(r.Partition, 1)
	if t == nil {
		return
	}
	if t != m.unposted {
		m.Post()
		m.unposted = t
	}
	t.Lock()
	t.enter(r, m.group.counting())
	t.Unlock()
}

// Post makes every record entered so far count.
func (m *Member) Post() {
	if t := m.unposted; t != nil {
		t.Lock()
		t.account.Post()
		t.Unlock()
		m.unposted = nil
	}
}

// Event enters an event, in its place among the records. It takes the state that came with
// EventAssigned, and returns the state to hand over for EventRevoked.
func (m *Member) Event(e client.Event, state []byte) (handOver []byte) {
	if m.Post(); e.Producer < 0 { // it stands for several, of no one partition
		return nil
	}
	p := &m.group.partitions[e.Partition]
	p.Lock()
	defer p.Unlock()
	if !m.group.calm && (e.Kind == client.EventLost || e.Kind == client.EventStateNotTaken) {
		p.excused[e.Epoch] = true
	}
	switch e.Kind {
	case client.EventStateNotTaken:
		return nil
	case client.EventAssigned:
		if m.tenures[e.Partition] != nil {
			m.group.strays.Add(1)
		}
		m.tenures[e.Partition] = p.assign(m, e, state)
		m.holds.Add(1)
		return nil
	}
	t := m.held(e.Partition, 1)
	switch {
	case t == nil:
	case e.Kind == client.EventRevoked:
		handOver = t.counts.encode(t.epoch)
		fallthrough
	case e.Kind == client.EventLost:
		t.member, m.tenures[e.Partition] = nil, nil
		m.holds.Add(-1)
	default:
		t.event(e)
	}
	return handOver
}
