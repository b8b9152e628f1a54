package exchange

import (
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/group"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// Upper bounds on a coordinator's heap memory.
const (
	// coordinatedBytes is for each member: the chunks that wait for it, in two buffers, and a long frame from it.
	coordinatedBytes = 2*group.RelayBytes + 128<<10
	// partitionBytes is for each partition, and again for the orders that wait for each member.
	partitionBytes = 192
)

// grouping is a run's state when its consumers are the members of a group.
type grouping struct {
	members []*member // in order of arrival
	hasPast bool      // a client was connected to an earlier daemon

	coordinator *group.Coordinator // nil unless members have chosen this daemon
	brought     frame.Declaration  // by a member, if the run was not declared here
}

// membership is what a group's member has, and a fixed consumer does not.
type membership struct {
	group.Member
	layers       layers
	named        *wire.Join // what it has last said of its coordinator, or nil
	joinedOnLink bool       // it has joined the coordinator on its present link
}

func (m *member) inGroup() bool { return m.membership != nil }

// coordinated reports whether the member has chosen this daemon to coordinate.
func (m *member) coordinated() bool { return m.membership.named != nil && m.membership.named.Here }

// Send implements [group.Peer].
func (m *member) Send(t frame.Type, message frame.Message) { send(m.link, t, message) }

func (r *run) member(incarnation uint64) *member {
	if i := slices.IndexFunc(r.members, func(m *member) bool { return m.id.Incarnation == incarnation }); i >= 0 {
		return r.members[i]
	}
	return nil
}

func (r *run) admitMember(now time.Time, l *Link, c client, hello wire.Hello, layerBytes int) *frame.Error {
	m, shape := r.member(c.id.Incarnation), r.claim.Shape()
	isNew := m == nil
	if isNew {
		if err := r.checkNewMember(hello); err != nil {
			return err
		}
		m = &member{client: c, run: r, manual: hello.Manual}
		m.membership = &membership{Member: group.Member{Peer: m, Label: c.label, Timeout: hello.MemberTimeout, Resumed: hello.Resume}}
		shape.Members++
	}
	if err := r.grow(now, shape, &m.membership.layers, layerBytes, hello.Resume); err != nil {
		return err
	}
	if isNew {
		r.members = append(r.members, m)
	}
	if err := r.bind(now, l, m, &m.membership.layers, hello, layerBytes, frame.Welcome{}); err != nil {
		return err
	}
	r.hadConsumer = true
	m.attach(now)
	m.nameProducers()
	return nil
}

// nameProducers gives a member the evidence that other daemons screen it by. A fixed consumer has
// that from its channel, but a member has none until the coordinator has let it in.
func (m *member) nameProducers() {
	r := m.run
	for _, p := range r.producers {
		m.name(p.id)
	}
	var named frame.Set
	for _, c := range r.channels {
		for _, report := range c.ends.Reports() {
			if named.Put(report.Index, true) {
				m.name(report)
			}
		}
	}
}

func (m *member) name(producer frame.Position) {
	if m.run.screens(true) {
		send(m.link, frame.TypeProducer, frame.Producer{Position: producer})
	}
}

func (r *run) checkNewMember(hello wire.Hello) *frame.Error {
	for _, c := range r.channels {
		if m := c.holder; m != nil && !m.inGroup() && !m.gone {
			return r.mixed(m)
		}
	}
	if r.coordinator != nil && r.coordinator.Ended() && !hello.Resume {
		return r.checkFinishedGroup()
	}
	return nil
}

// checkFinishedGroup is the answer to a consumer that comes when the group's input has ended.
func (r *run) checkFinishedGroup() *frame.Error {
	if r.key.ID != "" {
		return r.alreadyFinished()
	}
	return frame.Retryf(frame.CodeWait, "the input of %s has ended, and its clients have not all left: waiting for the name to be free", r)
}

func (r *run) mixed(with *member) *frame.Error {
	return frame.Errorf(frame.CodeConflict, "%s is read by %s, and fixed consumers (--index) cannot be mixed with the members of a group (--group): use one kind, or another name", r, with)
}

// notePast is for a producer that has been welcomed at this address, and that the run does not know.
func (r *run) notePast() {
	if r.hasPast = true; r.coordinator != nil {
		r.coordinator.NotePast()
	}
}

// receiveGroup handles the frames that only a group's members send.
func (m *member) receiveGroup(now time.Time, t frame.Type, payload []byte) error {
	switch t {
	case wire.TypeConfirms:
		return m.confirmAll(now, payload)
	case wire.TypeClaim, wire.TypeYield:
		n, err := wire.ParseNote(payload)
		if err == nil && t == wire.TypeClaim {
			return m.claimChannel(now, n)
		} else if err == nil {
			m.yieldChannel(now, n)
		}
		return err
	case wire.TypeJoin:
		j, err := wire.ParseJoin(payload)
		if err != nil {
			return err
		}
		return m.join(now, j)
	}
	if !m.membership.joinedOnLink {
		return unexpected(t, "member that has not joined here")
	}
	return m.receiveAsCoordinator(now, t, payload)
}

func (m *member) receiveAsCoordinator(now time.Time, t frame.Type, payload []byte) (err error) {
	coordinator, who := m.run.coordinator, &m.membership.Member
	switch t {
	case frame.TypeDeclaration:
		var d frame.Declaration
		if d, err = frame.ParseDeclaration(payload); err == nil {
			err = m.run.bring(now, d)
		}
	case wire.TypeHolding:
		var n wire.Note
		if n, err = wire.ParseNote(payload); err == nil {
			err = coordinator.Holding(now, who, n)
		}
	case wire.TypeChunk:
		var chunk wire.Chunk
		if chunk, err = wire.ParseChunk(payload); err == nil {
			coordinator.Chunk(who, chunk)
		}
	case wire.TypeStored:
		var n uint64
		if err = frame.ParseNumbers(payload, &n); err == nil {
			err = coordinator.Stored(who, n)
		}
	case wire.TypePhase:
		var phase wire.Phase
		if phase, err = wire.ParsePhase(payload); err == nil {
			coordinator.Phase(now, who, phase&(wire.PhaseLeaving|wire.PhaseEnded))
		}
	default:
		err = unexpected(t, "member")
	}
	return err
}

// join takes in whether this daemon is the member's coordinator, on which all members must agree.
func (m *member) join(now time.Time, j wire.Join) error {
	r := m.run
	if m.membership.joinedOnLink || m.coordinated() && !j.Here {
		return frame.Errorf(frame.CodeMalformed, "%s has named its coordinator already", m)
	}
	for _, o := range r.members {
		if named := o.membership.named; named != nil && named.Here != j.Here {
			m.gone = true
			return frame.Errorf(frame.CodeConflict, "the members of %s name different coordinators: %s has %.80q, and %s has %.80q. Give them all the same one (Coordinator, --coordinator)", r, o, named.Name, m, j.Name)
		}
	}
	was := m.membership.named
	if m.membership.named = &j; !j.Here {
		return nil
	}
	if err := r.chargeGroup(now, r.shared()); err != nil {
		m.membership.named, err.Retry = was, err.Retry || m.membership.Resumed
		return err
	}
	if r.coordinator == nil {
		if r.coordinator = group.New(now, r.hub.StartedAt, r.createdAt); r.hasPast {
			r.coordinator.NotePast()
		}
	}
	if d := r.shared(); d.Consumers > 0 {
		if r.coordinator.SetPartitions(now, d.Consumers); !r.declared() {
			send(m.link, frame.TypeDeclaration, d)
		}
	}
	m.membership.joinedOnLink = true
	r.coordinator.Join(now, &m.membership.Member)
	return nil
}

// shared returns the declaration that the group shares, which is zero if none is known.
func (r *run) shared() frame.Declaration {
	if r.declared() {
		return r.declaration
	}
	return r.brought
}

// bring takes the declaration that a member has from another daemon, and passes it on to the rest.
func (r *run) bring(now time.Time, d frame.Declaration) error {
	if err := rules.CheckDeclaration(d); err != nil {
		return err
	}
	if held := r.shared(); held.Consumers > 0 {
		if err := rules.Conflict(r.key.Name, held, "the coordinator", d, "another daemon"); err != nil {
			return err
		}
		if r.declared() || !rules.Completes(d, held) {
			return nil
		}
	}
	if err := r.chargeGroup(now, d); err != nil {
		return err
	}
	r.brought = d
	for _, m := range r.members {
		if m.membership.joinedOnLink {
			send(m.link, frame.TypeDeclaration, d)
		}
	}
	r.coordinator.SetPartitions(now, d.Consumers)
	return nil
}

// groupBytes is what coordinating takes, for a run with that declaration.
func (r *run) groupBytes(d frame.Declaration) int {
	coordinated := 0
	for _, m := range r.members {
		if m.coordinated() {
			coordinated++
		}
	}
	if coordinated == 0 && r.coordinator == nil {
		return 0
	}
	return coordinated*coordinatedBytes + (coordinated+1)*(d.Consumers*partitionBytes+len(d.Schema))
}

func (r *run) chargeGroup(now time.Time, d frame.Declaration) *frame.Error {
	shape := r.claim.Shape()
	shape.GroupBytes = r.groupBytes(d)
	return r.grow(now, shape, &layers{}, 0, false)
}

// detachFromGroup is for a member whose link has ended.
func (m *member) detachFromGroup(now time.Time) {
	if m.dropClaims(now); m.membership.joinedOnLink {
		m.membership.joinedOnLink = false
		m.run.coordinator.Disconnect(now, &m.membership.Member, m.heardAt)
	}
}

// expireMembers gives up on those that have been away for their timeout.
func (r *run) expireMembers(now time.Time) {
	if r.coordinator != nil {
		r.coordinator.Tick(now)
	}
	for _, m := range r.members {
		if m.link == nil && !m.membership.Joined() && now.Sub(m.heardAt) > m.membership.Timeout {
			m.gone = true
			r.changed()
		}
	}
}

// tidyMembers frees those that have gone. It reports whether that was the last of a group whose
// input had ended.
func (r *run) tidyMembers(now time.Time) (over bool) {
	shape := r.claim.Shape()
	for _, m := range slices.Clone(r.members) {
		if m.gone && m.link == nil {
			r.members = slices.DeleteFunc(r.members, func(o *member) bool { return o == m })
			shape.Members, shape.LayerBytes = shape.Members-1, shape.LayerBytes-m.membership.layers.claimed
			if r.coordinator != nil {
				r.coordinator.Remove(now, &m.membership.Member)
			}
		}
	}
	if over = r.coordinator != nil && r.coordinator.Ended() && !r.coordinating(); over {
		r.coordinator, r.brought = nil, frame.Declaration{}
	}
	shape.GroupBytes = r.groupBytes(r.shared())
	r.claim.Shrink(shape)
	return over
}

// coordinating reports whether members depend on this daemon to hear of the end of their input.
func (r *run) coordinating() bool { return slices.ContainsFunc(r.members, (*member).coordinated) }

// readers is the most consumers that so many channels are written to.
func (r *run) readers(channels int) int {
	if len(r.members) > 0 {
		return min(channels, len(r.members))
	}
	return channels
}
