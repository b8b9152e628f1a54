package fetch

import (
	"fmt"
	"slices"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// part is the reading of one producer. It keeps to one incarnation from its first block on,
// so it never mixes two attempts.
type part struct {
	wire.Wanted // Skip is the blocks that have arrived
	digest      uint64
	round       int // a broadcast is read once for each channel, and this many are done
}

// tryPlan picks an attempt for every producer, once each daemon has answered and each
// producer has committed.
func (r *Reader) tryPlan() {
	if r.planned() || r.err != nil || !r.heardAll() {
		return
	}
	if err := r.plan(); err != nil {
		r.Fail(err)
	}
}

func (r *Reader) heardAll() bool {
	pending := func(s *Source) bool { return !s.Retired() && !s.listed && (s.Welcomed() || !s.Tried()) }
	return !r.unresolved() && len(r.awaited()) == 0 && !slices.ContainsFunc(r.sources, pending)
}

func (r *Reader) plan() error {
	d, err := r.agree()
	if err != nil {
		return err
	}
	var first, end int
	if d.Consumers > 0 {
		first, _ = rules.Routing(d).Inputs(r.first)
		_, end = rules.Routing(d).Inputs(r.last)
	}
	var homes []*Source
	var lost []int
	r.absent = r.absent[:0]
	for producer := first; producer < end; producer++ {
		home, fault, err := r.choose(uint64(producer))
		switch {
		case err != nil:
			return err
		case home != nil:
			homes = append(homes, home)
		case fault != nil:
			lost = append(lost, producer)
		default:
			r.absent = append(r.absent, producer)
		}
	}
	if d.Consumers == 0 { // no file of it can be read, if there are any
		lost = r.everyListed()
	}
	if len(lost) > 0 {
		return r.lost(lost)
	}
	if d.Consumers == 0 || len(r.absent) > 0 {
		return nil
	}
	r.declaration, r.unread = d, len(homes)
	for i := range homes {
		at := (i + r.first) % len(homes) // so that readers do not all start on one file
		a := homes[at].attempts[uint64(first+at)]
		homes[at].add(&part{Wanted: wire.Wanted{Producer: a.Producer, Incarnation: a.Incarnation}, digest: a.Digest})
	}
	r.notify()
	return nil
}

// agree returns the declaration that the daemons have, which is zero if none has any.
func (r *Reader) agree() (d frame.Declaration, _ error) {
	name, by := r.greeting.Exchange, ""
	for _, s := range r.sources {
		if s.declaration.Consumers == 0 {
			continue
		}
		if by != "" {
			if err := rules.Conflict(name, d, by, s.declaration, "the daemon at "+s.Addr); err != nil {
				return d, err
			}
		}
		if by == "" || rules.Completes(s.declaration, d) {
			d, by = s.declaration, "the daemon at "+s.Addr
		}
	}
	switch {
	case by == "":
	case d.Producers == 0:
		return d, frame.Errorf(frame.CodeInvalid, "%s is stored without a number of producers, so only the engine that wrote it knows which attempts to read", r.title())
	case r.last >= d.Consumers:
		return d, rules.CheckConsumer(name, d, r.last)
	}
	return d, nil
}

// choose returns a source that has a sound attempt of the producer or, failing that, what is
// wrong with one that is not. Sound attempts must have the same records.
func (r *Reader) choose(producer uint64) (home *Source, fault, err error) {
	for _, s := range r.sources {
		a, ok := s.attempts[producer]
		switch {
		case !ok || s.Retired():
		case a.Fault != nil:
			fault = fmt.Errorf("daemon at %s: %w", s.Addr, a.Fault)
		case home == nil:
			home = s
		case a.Digest != home.attempts[producer].Digest:
			return nil, nil, frame.Errorf(frame.CodeConflict,
				"producer %d of %s was stored twice with different data, at the daemons %s (%d records) and %s (%d records): remove the run with shuffled cancel, and store it again",
				producer, r.title(), home.Addr, home.attempts[producer].Records, s.Addr, a.Records)
		}
	}
	return home, fault, nil
}

func (r *Reader) everyListed() (producers []int) {
	for _, s := range r.sources {
		for producer, a := range s.attempts {
			if a.Fault != nil {
				producers = append(producers, int(producer))
			}
		}
	}
	slices.Sort(producers)
	return slices.Compact(producers)
}

// lost is the error for producers that have no sound attempt.
func (r *Reader) lost(producers []int) error {
	_, fault, _ := r.choose(uint64(producers[0]))
	return lostError{fmt.Errorf("%s cannot be read without storing %s again: %w", r.title(), session.List("producer", producers), fault)}
}

// lostError is one for which producers must be run again. It matches [frame.CodeDamaged],
// whatever became of their files.
type lostError struct{ error }

func (l lostError) Unwrap() []error { return []error{l.error, frame.CodeDamaged} }

// failed handles a daemon's word that it cannot send the rest of a part. Another attempt with
// the same records will do, if nothing of this one has arrived.
func (r *Reader) failed(s *Source, p *part, fault *frame.Error) {
	if a, ok := s.attempts[p.Producer]; !ok || a.Incarnation == p.Incarnation {
		a.Fault = fault
		s.attempts[p.Producer] = a
	}
	home, _, _ := r.choose(p.Producer)
	if home != nil && p.Skip == 0 && home.attempts[p.Producer].Digest == p.digest {
		p.Incarnation = home.attempts[p.Producer].Incarnation
		home.add(p)
		return
	}
	r.Fail(lostError{fmt.Errorf("producer %d of %s cannot be read: daemon at %s: %w", p.Producer, r.title(), s.Addr, fault)})
}

// relocate gives a part whose source is down to one that has the very same attempt, and reports
// whether there was any. A daemon may come back at another address.
func (r *Reader) relocate(p *part) bool {
	for _, s := range r.sources {
		if a, ok := s.attempts[p.Producer]; ok && a.Incarnation == p.Incarnation && s.Connected() {
			s.add(p)
			return true
		}
	}
	return false
}

func (r *Reader) broadcast() bool {
	return selector.Partitioner(r.declaration.Partitioner) == selector.Broadcast
}

// arrived handles a part that is complete.
func (r *Reader) arrived(s *Source, p *part) {
	if p.round++; r.broadcast() && r.first+p.round <= r.last {
		p.Skip = 0
		s.add(p)
	} else if r.unread--; r.unread == 0 {
		r.hangUp()
	}
}
