package fetch

import (
	"fmt"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// Source is a reader's link to one daemon.
type Source struct {
	session.Link
	// Name is the place, among the reader's names, of the one that led to this address.
	Name int

	r *Reader
	// What the daemon has said on its last connection.
	declaration frame.Declaration
	attempts    map[uint64]wire.Attempt // by producer
	listed      bool                    // it has named all that it had when it was asked

	parts []*part // still to come from it, in order
	asked int     // of those, in the Read that it is answering
}

// SetAddrs says which addresses each of the reader's names now stands for, and returns the
// sources that are new. One that is no longer listed stays while it is of use.
func (r *Reader) SetAddrs(names [][]string) (added []*Source) {
	r.names = slices.Clone(names)
	all := slices.Concat(names...)
	r.sources = slices.DeleteFunc(r.sources, func(s *Source) bool {
		gone := !slices.Contains(all, s.Addr) && s.Idle() && len(s.parts) == 0
		if gone {
			s.Retire()
		}
		return gone
	})
	for name, addrs := range names {
		for _, addr := range addrs {
			if !r.Gone() && !slices.ContainsFunc(r.sources, func(s *Source) bool { return s.Addr == addr }) {
				s := &Source{Name: name, r: r}
				s.Init(s, addr, r.tickAt, r.greeting.Timeout)
				r.sources, added = append(r.sources, s), append(added, s)
			}
		}
	}
	return added
}

func (s *Source) add(p *part) {
	s.parts = append(s.parts, p)
	s.Wake()
}

// OnHello implements [session.Role].
func (s *Source) OnHello() wire.Hello { return s.r.greeting }

// OnWait implements [session.Role].
func (s *Source) OnWait(time.Time, wire.History) {}

// OnWelcome implements [session.Role].
func (s *Source) OnWelcome(time.Time, wire.Welcome) error {
	s.declaration, s.attempts = frame.Declaration{}, map[uint64]wire.Attempt{}
	s.SendNumbers(wire.TypeList)
	return nil
}

// OnOutput implements [session.Role].
func (s *Source) OnOutput(_ time.Time, dst [][]byte) [][]byte {
	if s.asked == 0 && len(s.parts) > 0 {
		q := wire.Read{First: s.r.first, Last: s.r.last}
		s.asked = min(len(s.parts), wire.MaxWanted)
		for _, p := range s.parts[:s.asked] {
			q.Wanted = append(q.Wanted, p.Wanted)
		}
		session.Queue(&s.Link, wire.TypeRead, q)
	}
	return dst
}

// OnFrame implements [session.Role].
func (s *Source) OnFrame(_ time.Time, t frame.Type, payload *buffers.Buffer) (kept bool, err error) {
	switch {
	case t == frame.TypeData && s.asked > 0:
		err = s.receiveBlock(payload)
		return err == nil, err
	case t == wire.TypeOutcome && s.asked > 0:
		return false, s.receiveOutcome(payload.B)
	case t == frame.TypeDeclaration:
		return false, s.receiveDeclaration(payload.B)
	case t == wire.TypeAttempt:
		return false, s.receiveAttempt(payload.B)
	case t == wire.TypeListed:
		s.listed = true
		s.r.tryPlan()
		return false, nil
	}
	return false, session.Unexpected(t)
}

func (s *Source) receiveDeclaration(payload []byte) error {
	d, err := frame.ParseDeclaration(payload)
	if err != nil {
		return err
	}
	if err := rules.CheckDeclaration(d); err != nil {
		return err
	}
	s.declaration = d
	return nil
}

func (s *Source) receiveAttempt(payload []byte) error {
	a, err := wire.ParseAttempt(payload)
	if err != nil || a.Producer >= selector.MaxKeyGroups { // an engine's, which the plan refuses
		return err
	}
	s.attempts[a.Producer] = a
	// Trying takes time for every producer, so until few are absent it is left to the timer.
	if s.listed && len(s.r.absent) <= 64 {
		s.r.tryPlan()
	}
	return nil
}

func (s *Source) receiveBlock(payload *buffers.Buffer) error {
	r, p := s.r, s.parts[0]
	b, err := wire.ParseBlock(payload.B)
	if r.broadcast() {
		b.Channel += r.first + p.round
	}
	switch {
	case err != nil:
		return err
	case b.Producer != p.Producer || b.Incarnation != p.Incarnation || b.Channel < r.first || b.Channel > r.last || b.Count == 0:
		// A disk can put a whole block in the wrong place. The daemon looks on the next connection.
		return frame.Retryf(frame.CodeCorrupt, "a block of producer %d for channel %d arrived where one of producer %d was due", b.Producer, b.Channel, p.Producer)
	}
	p.Skip++
	s.Progressed()
	r.push(Block{int(b.Producer), b.Channel, b.Count, b.Body, payload})
	return nil
}

func (s *Source) receiveOutcome(payload []byte) error {
	p := s.parts[0]
	o, err := wire.ParseOutcome(payload)
	switch {
	case err != nil:
		return err
	case o.Producer != p.Producer || o.Fault == nil && o.Blocks != p.Skip:
		return frame.Errorf(frame.CodeMalformed, "the daemon says that it sent %d blocks of producer %d, and %d of producer %d arrived", o.Blocks, o.Producer, p.Skip, p.Producer)
	}
	s.Progressed()
	if s.parts, s.asked = s.parts[1:], s.asked-1; s.asked == 0 {
		s.Wake()
	}
	if o.Fault != nil {
		s.r.failed(s, p, o.Fault)
	} else {
		s.r.arrived(s, p)
	}
	return nil
}

// OnDown implements [session.Role].
func (s *Source) OnDown(_ time.Time, why error, _ bool) {
	s.listed, s.asked = false, 0
	if r := s.r; !session.Final(why) {
		r.tryPlan()
	} else if !r.Gone() {
		r.Fail(fmt.Errorf("daemon at %s: %w", s.Addr, why))
	}
}
