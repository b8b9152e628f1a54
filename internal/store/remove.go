package store

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/ring"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/store/format"
)

// removal is the state of a run that has been cancelled or has expired. A tombstone makes
// that atomic: it is written first and removed last, and a daemon that finds one at its start
// finishes the work.
type removal struct {
	word      *frame.Error // for its clients
	tombstone format.Name
	durable   bool // a restart would not bring the run back
	busy      bool // somebody is writing or removing the tombstone
}

// discard ends an unfinished attempt. The lock must be held, and Sweep follow.
func (s *Store) discard(a *attempt, word *frame.Error) {
	r := a.run
	if word.Code != frame.CodeFinished && r.removal == nil {
		s.counts.Failed++
		r.log(s.Log.Warn()).Uint64("producer", a.producer()).Err(word).Msg("attempt failed")
	}
	s.lastWords.Add(a.part.Incarnation, word)
	a.draft, r.unfinished, s.trash = nil, without(r.unfinished, a), append(s.trash, a)
	s.tidy(r)
}

// remove ends a run. The lock must be held, and Sweep follow.
func (s *Store) remove(r *run, word *frame.Error) {
	s.serial++
	r.removal = &removal{word: word, tombstone: format.Name{Run: r.key, Serial: s.serial}}
	s.unlist(r)
	s.removed = append(s.removed, r)
	for _, l := range r.links {
		l.conn.Interrupt(word)
	}
	for _, a := range slices.Clone(r.unfinished) {
		if a.draft.writer == nil { // otherwise that does it
			s.discard(a, word)
		}
	}
	for _, a := range r.commits {
		if a == r.winners[a.producer()] {
			s.lastWords.Add(a.part.Incarnation, word) // it may have missed the word of its commit
			s.trash = append(s.trash, a)
		}
	}
}

// Cancel removes a run, and returns the answer once a restart would not bring it back. Sweep
// must follow. It returns nil if the run is not a stored one.
func (s *Store) Cancel(exchange, id, by string) *frame.Error {
	key, title := format.KeyOf(exchange, id), rules.Title(exchange, id)
	word := frame.Errorf(frame.CodeCancelled, "%s was cancelled by %q", title, by)
	pending := func(r *run) bool { return r.key == key && !r.removal.durable }
	s.mu.Lock()
	r := s.runs[key]
	switch {
	case r != nil && r.attempts > 0:
		r.name, r.id = exchange, id
		r.log(s.Log.Info()).Str("by", by).Msg("stored run cancelled")
		if s.remove(r, word); id != "" {
			s.cancelled.add(key, frame.Errorf(frame.CodeCancelled, "%s, and its id cannot be used again: give a new one (--run)", word.Message))
		}
	case slices.ContainsFunc(s.removed, pending):
	default:
		defer s.mu.Unlock()
		return s.cancelUnstored(r, key, word, title)
	}
	s.mu.Unlock()

	durable := func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return !slices.ContainsFunc(s.removed, pending)
	}
	if s.writeTombstones(); !durable() {
		s.Sweep() // a full disk may have no room for a tombstone
	}
	if !durable() {
		return frame.Retryf(frame.CodeWait, "the daemon has yet to record that %s is cancelled", title)
	}
	return frame.Errorf(frame.CodeFinished, "%s is cancelled", title)
}

// cancelUnstored is for a run of which nothing is stored. r may be nil.
func (s *Store) cancelUnstored(r *run, key format.RunKey, word *frame.Error, title string) *frame.Error {
	if s.cancelled.find(key) != nil {
		return frame.Errorf(frame.CodeAlreadyFinished, "%s has already ended", title)
	}
	if r != nil {
		for _, l := range r.links {
			l.conn.Interrupt(word)
		}
	}
	return nil
}

// Sweep removes the files that are no longer needed. What the disk refuses is left for the
// next call.
func (s *Store) Sweep() {
	s.writeTombstones()
	s.mu.Lock()
	var trash []*attempt
	s.trash = slices.DeleteFunc(s.trash, func(a *attempt) bool {
		due := a.run.removal == nil || !a.run.removal.busy // its tombstone comes first
		if due {
			trash = append(trash, a)
		}
		return due
	})
	s.mu.Unlock()
	for _, a := range trash {
		s.removeFiles(a)
	}
	s.eachRemoval(func(r *run) bool { return r.attempts == 0 }, s.removeTombstone)
}

// eachRemoval calls do, without the lock, for each removed run that is due and not in
// another's hands.
func (s *Store) eachRemoval(due func(*run) bool, do func(*run)) {
	var taken []*run
	s.mu.Lock()
	for _, r := range s.removed {
		if !r.removal.busy && due(r) {
			r.removal.busy, taken = true, append(taken, r)
		}
	}
	s.mu.Unlock()
	for _, r := range taken {
		do(r)
		s.mu.Lock()
		r.removal.busy = false
		s.mu.Unlock()
	}
}

func (s *Store) writeTombstones() {
	s.eachRemoval(func(r *run) bool { return !r.removal.durable }, func(r *run) {
		if s.createEmpty(r.removal.tombstone.With(format.Tombstone)) == nil && s.Dir.Sync() == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			r.removal.durable = true
		}
	})
}

// removeTombstone is for a run whose files are gone.
func (s *Store) removeTombstone(r *run) {
	if s.Dir.Sync() != nil {
		return
	}
	gone := s.removeFile(r.removal.tombstone.With(format.Tombstone))
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.removal.durable = true; gone {
		s.removed = without(s.removed, r)
		s.catalog.shrink(runBytes)
	}
}

func (s *Store) removeFiles(a *attempt) {
	gone := a.data.Serial == 0 || s.removeFile(a.data.With(format.Witness)) && s.removeFile(a.data.With(format.Data))
	gone = gone && (a.part == a.data || s.removeFile(a.part.With(format.Part)))
	s.mu.Lock()
	defer s.mu.Unlock()
	if !gone {
		s.trash = append(s.trash, a)
		return
	}
	s.setDiskBytes(a, 0)
	s.recharge(a, 0)
	a.run.attempts--
	s.tidy(a.run)
}

// removeFile reports whether the file is gone.
func (s *Store) removeFile(name string) bool {
	err := s.Dir.Remove(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.Log.Warn().Err(err).Msg("could not remove a stored file; trying again later")
		return false
	}
	return true
}

// Tick removes the attempts whose producers have stayed away, and the runs that have gone
// unused. The transport calls it every [Store.TickEvery].
func (s *Store) Tick(now time.Time) {
	s.Demand.Overdue(now, s.Pool) // ends one that a refused client has left
	var used []format.Name
	s.mu.Lock()
	for _, r := range slices.Clone(s.order) {
		s.expire(now, r)
		if r.removal == nil && len(r.commits) > 0 && r.usedAt.Sub(r.touchedAt) >= touchInterval(r.lease) {
			r.touchedAt, used = r.usedAt, append(used, r.commits[len(r.commits)-1].data)
		}
	}
	s.mu.Unlock()
	for _, name := range used {
		_ = s.Dir.Touch(name.With(format.Witness), now) // at worst, a restarted daemon expires the run early
	}
	s.Sweep()
}

// TickEvery is how often to call Tick.
func (s *Store) TickEvery() time.Duration {
	return min(max(s.Keep/8, 10*time.Millisecond), 250*time.Millisecond)
}

// touchInterval is how far the time on a run's files may fall behind its last use.
func touchInterval(lease time.Duration) time.Duration { return lease / 16 }

func (s *Store) expire(now time.Time, r *run) {
	for _, a := range slices.Clone(r.unfinished) {
		if d := a.draft; d.writer == nil && now.Sub(d.awaySince) > d.header.Grace {
			s.discard(a, frame.Errorf(frame.CodeProducerLost, "%s (%q) did not return within %v, and what it had written was removed: run it again", a, d.header.Label, d.header.Grace))
		}
	}
	if len(r.links)+len(r.unfinished) > 0 {
		r.usedAt = now
	}
	if len(r.commits) > 0 && now.Sub(r.usedAt) > r.lease {
		r.log(s.Log.Info()).Stringer("unused_for", r.lease).Msg("stored run expired")
		s.counts.Expired++
		s.remove(r, frame.Errorf(frame.CodeMissing, "%s went unused for %v (--keep), and was removed: run its producers again", r, r.lease))
	}
}

// maxCancellations bounds the cancelled runs that are remembered.
const maxCancellations = 256

// cancellations remembers the latest cancelled runs that had ids, for their late clients.
type cancellations struct {
	words map[format.RunKey]*frame.Error
	order ring.Queue[format.RunKey]
}

func (c *cancellations) find(key format.RunKey) *frame.Error { return c.words[key] }

func (c *cancellations) add(key format.RunKey, word *frame.Error) {
	if c.words == nil {
		c.words = map[format.RunKey]*frame.Error{}
	}
	c.words[key] = word
	if c.order.Push(key); c.order.Len() > maxCancellations {
		delete(c.words, c.order.Pop())
	}
}
