package ledger

import (
	"sync"
	"sync/atomic"

	"github.com/shuffled-dev/shuffled/client"
)

// Group checks an exchange whose consumers are partitions, shared by members. Each partition has one
// Account, which passes from owner to owner, so order and repeats are checked across handovers. It is
// safe for concurrent use.
type Group struct {
	ledger     *Ledger
	calm       bool
	partitions []partition
	strays     atomic.Uint64 // records and events for a member that did not hold their partition
}

// partition is what the ledger knows of one. Its lock also guards its account.
type partition struct {
	sync.Mutex
	account *Account
	latest  *tenure // the one with the highest epoch; nil before the first

	// A line of handovers breaks where an owner starts with no state. That is a fault unless the epoch
	// before is excused, which may become known only later.
	broken  []uint64
	excused map[uint64]bool
	// The state is to count each producer's records from its floor on, but for those written off.
	floors     []uint64
	writtenOff counts
}

// tenure is one member's ownership of one partition.
type tenure struct {
	*partition
	epoch  uint64
	member *Member // nil once it has ended
	counts counts
}

// NewGroup has l check a group. Calm says that nothing will disturb a living member, so that none
// may lose a partition.
func NewGroup(l *Ledger, calm bool) *Group {
	g := &Group{ledger: l, calm: calm, partitions: make([]partition, len(l.Accounts))}
	for i, a := range l.Accounts {
		p := &g.partitions[i]
		p.account, p.excused, p.floors, p.writtenOff = a, map[uint64]bool{}, make([]uint64, len(a.inputs)), counts{}
	}
	return g
}

// counting reports whether members count keys. That needs to know each key's partition.
func (g *Group) counting() bool { return g.ledger.config.VerifyAll && g.ledger.config.Owners != nil }

// assign starts a tenure, with the state that came with it.
func (p *partition) assign(m *Member, e client.Event, state []byte) *tenure {
	t, last, totals := &tenure{partition: p, epoch: e.Epoch, member: m, counts: counts{}}, p.latest, &p.account.totals
	switch {
	case last == nil:
	case e.Epoch < last.epoch: // it was replaced before it heard
		return t
	case e.Epoch == last.epoch:
		totals.Ownership++
	case e.Origin != client.OriginHandover, last.member != nil && p.excused[last.epoch]:
		p.orphan()
	default:
		if totals.Handovers++; last.member != nil {
			totals.Ownership++
		}
		if !t.counts.decode(state, last.epoch) {
			totals.Miscounted++
		}
	}
	p.latest = t
	return t
}

// orphan starts a new line of owners, with no state and perhaps with repeats.
func (p *partition) orphan() {
	a := p.account
	a.Replace()
	a.totals.Orphaned++
	p.broken, p.writtenOff = append(p.broken, p.latest.epoch), counts{}
	for i := range p.floors {
		p.floors[i] = a.inputs[i].next
	}
}

// enter checks a record of the tenure's, and counts it unless it is a repeat that is allowed.
func (t *tenure) enter(r *client.Record, counting bool) {
	if t != t.latest {
		if t.account.enterLate(r) && counting {
			t.writtenOff.add(r.Key, 1)
		}
		return
	}
	repeats := t.account.totals.Redelivered
	if t.account.Enter(r); counting && t.account.totals.Redelivered == repeats {
		t.counts.add(r.Key, 1)
	}
}

// enterLate enters a record from an owner that has been replaced and has yet to hear of it, and reports
// whether it is a first arrival. Its successor may have had the record, or may get it, marked.
func (a *Account) enterLate(r *client.Record) bool {
	a.Post()
	records := a.totals.Records
	if r.Producer >= 0 && r.Producer < len(a.inputs) {
		in := &a.inputs[r.Producer]
		if seq, _, ok := a.identify(in.stream, r); ok && seq < in.next {
			return false
		}
		defer func() { in.inherited = in.next }()
	}
	a.examine(r)
	a.Post()
	return a.totals.Records > records
}

// event enters a watermark or a barrier. An owner that has been replaced may repeat its successor's.
func (t *tenure) event(e client.Event) {
	if events := &t.account.events; t != t.latest {
		defer func(present marks) { events.present = present }(events.present)
		events.present = marks{}
	}
	t.account.Event(e)
}

// Settle is [Ledger.Settle], with the group's own checks. The members must be out of use.
func (g *Group) Settle(sent []uint64) Totals {
	t := g.ledger.Settle(sent)
	t.Ownership += g.strays.Load()
	for i := range g.partitions {
		p := &g.partitions[i]
		for _, epoch := range p.broken {
			if !p.excused[epoch] {
				t.Ownership++
			}
		}
	}
	if g.counting() {
		t.Miscounted += g.miscounted(sent)
	}
	return t
}
