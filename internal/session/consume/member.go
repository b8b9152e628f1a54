package consume

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// Group is what a member needs to know beyond its Hello.
type Group struct {
	// Coordinator is the place of its name among those that SetAddrs is given, and
	// CoordinatorName is that name.
	Coordinator     int
	CoordinatorName string
	MaxStateBytes   int
}

// membership is the part of a consumer that only a group's member has. The methods that the rest
// of the package calls do nothing on the nil one of a fixed consumer.
type membership struct {
	Group
	c *Consumer

	link    *Source   // to the coordinator; nil while there is none
	joined  bool      // the coordinator has answered on that link
	heardAt time.Time // when that was last so
	daemon  uint64    // the coordinator that it last joined
	changes int       // how often that has been another than before
	phase   wire.Phase
	met     []frame.Position // the producers that daemons have named, in order of index

	held     map[int]*channel // as the coordinator knows them
	owned    map[int]*channel // as the application does
	ending   []*channel       // have had all their input, and the coordinator has not been told
	parcels  map[int]*parcel  // complete
	arriving map[int]*parcel
	tookOver bool // it has been sent a parcel

	event    Event  // that the application is handling
	state    []byte // that it has given for that event
	leaveAt  time.Time
	untaken  []int // partitions whose state nobody has taken, since it began to leave
	layout   wire.Layout
	confirms wire.Confirms
}

// NewMember returns a member of the run's group, with no sources. Hello must be valid.
func NewMember(now time.Time, hello wire.Hello, bufferBytes int, driver session.Driver, group Group) *Consumer {
	c := newConsumer(now, hello, bufferBytes, driver)
	c.group = &membership{
		Group: group, c: c, heardAt: now,
		held: map[int]*channel{}, owned: map[int]*channel{}, parcels: map[int]*parcel{}, arriving: map[int]*parcel{},
	}
	return c
}

func (g *membership) leaving() bool   { return g != nil && g.phase&wire.PhaseLeaving != 0 }
func (g *membership) ended() bool     { return g.phase&wire.PhaseEnded != 0 }
func (g *membership) dismissed() bool { return g.phase&wire.PhaseDismissed != 0 }

// coordinatesAt reports whether the coordinator's name stands for the address of s.
func (g *membership) coordinatesAt(s *Source) bool {
	return g != nil && slices.Contains(g.c.names[g.Coordinator], s.Addr)
}

// findCoordinator is called whenever a link comes or goes. A daemon is known by its id, since a
// member may reach its coordinator under another address too.
func (g *membership) findCoordinator(now time.Time) {
	if g == nil || g.c.farewell != nil {
		return
	}
	c := g.c
	if g.link != nil && !g.link.Connected() {
		g.link, g.joined = nil, false
		clear(g.arriving)
	}
	var named *Source // is connected, if any of them is
	for _, s := range c.sources {
		if !s.Connected() {
			s.toldCoordinator = false
		}
		switch {
		case !g.coordinatesAt(s) || s.UpAt().IsZero():
		case named != nil && named.Connected() && s.Connected() && s.daemon != named.daemon:
			c.Fail(now, frame.Errorf(frame.CodeInvalid, "%s leads to several daemons (%s and %s), and a group has one coordinator: give all members the address of one of them (Coordinator, --coordinator)", g.CoordinatorName, named.Addr, s.Addr))
			return
		case named == nil || !named.Connected() && (s.Connected() || s.UpAt().After(named.UpAt())):
			named = s
		}
	}
	if i := slices.IndexFunc(c.sources, func(s *Source) bool { return named != nil && s.Up() && s.daemon == named.daemon }); g.link == nil && i >= 0 && !g.dismissed() {
		g.join(c.sources[i])
	}
	// Every other daemon is told that it is not the one, so that it can refuse a member who thinks it is.
	for _, s := range c.sources {
		if g.link != nil && s.Up() && s.daemon != g.link.daemon && !s.toldCoordinator {
			s.toldCoordinator = true
			session.Queue(&s.Link, wire.TypeJoin, wire.Join{Name: g.CoordinatorName})
			s.Wake()
		}
	}
}

// join tells the coordinator all that the member holds.
func (g *membership) join(s *Source) {
	if g.daemon != 0 && g.daemon != s.daemon {
		g.changes++
	}
	if g.daemon = s.daemon; slices.ContainsFunc(g.c.sources, g.mayHaveOutlived) {
		g.end(0)
	}
	g.link = s
	send(g, wire.TypeJoin, wire.Join{Here: true, Name: g.CoordinatorName})
	g.tellDeclaration()
	for _, ch := range g.c.channels {
		g.tellHolding(ch)
	}
	for _, index := range slices.Sorted(maps.Keys(g.parcels)) {
		g.tellParcel(g.parcels[index])
	}
	g.tellPhase()
}

// send queues a frame for the coordinator. Without one, the next report says the same.
func send[M frame.Message](g *membership, t frame.Type, m M) {
	if g.link != nil {
		session.Queue(&g.link.Link, t, m)
		g.link.Wake()
	}
}

// tellDeclaration is for a coordinator that no producer uses.
func (g *membership) tellDeclaration() {
	if g != nil && g.c.gate != nil && g.link != nil && !g.link.declared {
		send(g, frame.TypeDeclaration, g.c.declaration)
	}
}

func (g *membership) tellPhase() {
	send(g, wire.TypePhase, g.phase&(wire.PhaseLeaving|wire.PhaseEnded))
}

func (g *membership) tellHolding(ch *channel) {
	n := wire.Note{Partition: ch.index, Epoch: ch.epoch, Kind: wire.HoldsRunning}
	if ch.stage == settled {
		n.Kind = wire.HoldsEnded
	}
	send(g, wire.TypeHolding, n)
}

// receive handles the frames that only members get.
func (g *membership) receive(now time.Time, s *Source, t frame.Type, payload []byte) error {
	switch t {
	case wire.TypeInput:
		in, err := wire.ParseInput(payload)
		if err == nil {
			err = s.meet(now, in.Partition, in.Producer)
		}
		return err
	case wire.TypeLayout:
		return g.receiveLayout(s, payload)
	case wire.TypeDenied:
		n, err := wire.ParseNote(payload)
		if ch := g.held[n.Partition]; err == nil && ch != nil && ch.epoch == n.Epoch {
			g.lose(ch, n.Value)
		}
		return err
	}
	switch {
	case g.c.farewell != nil: // the coordinator has yet to hear that
		return nil
	case s != g.link:
	case t == wire.TypeOrder:
		n, err := wire.ParseNote(payload)
		if err != nil {
			return err
		}
		return g.obey(now, n)
	case t == wire.TypeChunk:
		chunk, err := wire.ParseChunk(payload)
		if err == nil {
			g.receiveChunk(now, chunk)
		}
		return err
	case t == wire.TypePhase:
		phase, err := wire.ParsePhase(payload)
		g.receivePhase(now, phase)
		return err
	}
	return session.Unexpected(t)
}

func (g *membership) receiveLayout(s *Source, payload []byte) (err error) {
	if g.layout, err = wire.ParseLayout(g.layout, payload); err != nil {
		return err
	}
	if s.layout.Len() > 0 || slices.ContainsFunc(g.layout, func(sp wire.Span) bool { return sp.Bytes < frame.RunHeaderBytes }) {
		return frame.Errorf(frame.CodeMalformed, "the daemon sent a layout with no room for a fragment, or before the records of the last")
	}
	for _, sp := range g.layout {
		s.layout.Push(span{s.grants[sp.Partition].channel, sp.Bytes})
	}
	return nil
}

func (g *membership) receivePhase(now time.Time, phase wire.Phase) {
	g.joined, g.heardAt = true, now
	if phase&wire.PhaseLate != 0 {
		g.c.Fail(now, frame.Errorf(frame.CodeAlreadyFinished, "the input of %s had ended before this member joined: to run the job again, give it a new run id (--run)", g.c.title()))
	} else if phase&wire.PhaseEnded != 0 {
		g.end(phase & wire.PhaseDismissed)
	}
}

// end notes that the input of every partition has ended. Nothing moves after that.
func (g *membership) end(also wire.Phase) {
	known := g.ended()
	if g.phase |= wire.PhaseEnded | also; !known {
		g.dropParcels()
		g.tellPhase()
	}
	g.c.notify()
}

// watch notes that a channel's producers have all ended.
func (g *membership) watch(ch *channel) {
	if g != nil && !slices.Contains(g.ending, ch) {
		g.ending = append(g.ending, ch)
		g.c.confirmRequested = g.c.confirmRequested || g.c.greeting.Manual
	}
}

// reportEnds tells the coordinator of each partition that nobody can need the member for any more.
func (g *membership) reportEnds(now time.Time) {
	if g == nil || len(g.ending) == 0 {
		return
	}
	g.ending = slices.DeleteFunc(g.ending, func(ch *channel) bool {
		if ch.over || ch.stage != active || !ch.exhausted() {
			return true
		}
		unconfirmed := func(p *row) bool { return p != nil && p.seen.Ended && !p.confirmed.Ended }
		if slices.ContainsFunc(ch.inputs, unconfirmed) || ch.lingers(now) {
			return false
		}
		ch.stage = settled
		g.tellHolding(ch)
		return true
	})
}

// runFinished handles a daemon's word that the Ends of every partition are confirmed.
func (g *membership) runFinished(now time.Time, s *Source, word *frame.Error) {
	c := g.c
	switch {
	case g.ended():
		if s.finished = true; g.coordinatesAt(s) {
			g.end(wire.PhaseDismissed)
		}
		return
	case word.Code == frame.CodeAlreadyFinished && !c.hasRead && !g.tookOver && !g.wasIn(s):
		c.Fail(now, fmt.Errorf("daemon at %s: %w", s.Addr, word))
		return
	}
	if s.finished = true; !g.coordinatesAt(s) && g.mayHaveOutlived(s) {
		g.end(0)
		return
	}
	for _, ch := range slices.Clone(c.channels) {
		if g.coordinatesAt(s) && !ch.allEnded() { // the group has gone on without this member
			g.lose(ch, 0)
		} else {
			ch.finishedAccordingTo(s)
			g.watch(ch)
		}
	}
	if g.coordinatesAt(s) {
		g.end(wire.PhaseDismissed)
	}
	g.reportEnds(now)
}

// tick asks for the confirmation that the end of input waits for, and gives up on a coordinator
// that has stayed away while the member has nothing to do without it.
func (g *membership) tick(now time.Time) {
	if g == nil || g.c.farewell != nil {
		return
	}
	c := g.c
	if g.reportEnds(now); len(g.ending) > 0 && c.holding && c.greeting.Manual {
		c.confirmRequested = true
		c.notify()
	}
	if g.leaving() {
		c.notify() // Leave looks at the time
	}
	if g.joined || slices.ContainsFunc(c.sources, func(s *Source) bool { return s.Waiting() && g.coordinatesAt(s) }) {
		g.heardAt = now
	}
	busy := func(ch *channel) bool { return ch.stage != settled }
	if now.Sub(g.heardAt) <= c.greeting.Grace || g.ended() || slices.ContainsFunc(c.channels, busy) {
		return
	}
	var last error
	what := "the coordinator at " + g.CoordinatorName
	for _, s := range c.sources {
		if g.coordinatesAt(s) {
			what, last = "the coordinator, which is "+s.Describe(), errors.Join(last, s.LastErr())
		}
	}
	if len(c.channels) > 0 && slices.ContainsFunc(c.sources, func(s *Source) bool { return s.finished }) {
		g.end(wire.PhaseDismissed)
	} else {
		c.Fail(now, session.Unavailable(what, c.greeting.Grace, last))
	}
}
