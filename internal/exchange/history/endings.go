package history

import (
	"container/list"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

const (
	endingsBytes = 512 << 10
	endingBytes  = 384 // apart from texts and lists

	// MaxIncarnations is how many clients of finished runs a name's history lists, and how
	// many of failed ones. One in common is enough to recognize a run.
	MaxIncarnations = 128

	// Doubt is how long a client is made to wait for evidence of which run it belongs to.
	// That covers the longest pause between a living client's attempts to connect.
	Doubt = 2 * time.Second
	// lateTime is how long after a run without an id fails that its late clients are told.
	lateTime = 10 * time.Second
)

// Key identifies a run: an exchange's name, and a run id or "".
type Key struct{ Name, ID string }

// Ending is how a run ended.
type Ending struct {
	At   time.Time
	Keep time.Duration // how long to remember it

	// Word is for the clients that come afterwards. If it is nil, they start a new run.
	Word *frame.Error
	// Resumable lets in the clients that were part of the run, since it may have gone on
	// at other daemons.
	Resumable bool
	// Partial says that only the indexes in Producers and Consumers are known to have ended.
	Partial bool

	// The rest is for runs without an id.
	History   wire.History
	Inherited bool      // a consumer took over from clients that were not alive to vouch for it
	Alive     time.Time // until when its clients are proven to have lived
	Producers Indexes
	Consumers Indexes
	// Restarting holds the incarnations that were told to start again, as not being part of it.
	Restarting []uint64
	rerun      bool // a client has come that cannot be part of it

	key   Key
	bytes int
}

// Indexes is the clients of one role in a run.
type Indexes struct {
	Count int       // as declared, or 0
	Came  frame.Set // those that the daemon has heard of
}

// bytes is the most that Came takes. Without a declared count, any index can be in it.
func (i Indexes) bytes() int { return max(i.Count/8, len(i.Came)) }

// Endings remembers the last ending for each key. The zero value is ready.
type Endings struct {
	byKey map[Key]*list.Element
	order list.List // of *Ending, oldest first
	bytes int
}

// Find returns the ending for key, or nil.
func (s *Endings) Find(now time.Time, key Key) *Ending {
	if element := s.byKey[key]; element != nil {
		if e := element.Value.(*Ending); now.Sub(e.At) <= e.Keep {
			return e
		}
	}
	return nil
}

// Add records e. It carries on the history of the ending that it replaces.
func (s *Endings) Add(key Key, e *Ending) {
	h := &e.History
	if old := s.Find(e.At, key); old != nil {
		h.EndedAt = max(h.EndedAt, old.History.EndedAt)
		h.Finished, h.Failed = append(h.Finished, old.History.Finished...), append(h.Failed, old.History.Failed...)
	}
	h.Finished, h.Failed = newest(h.Finished), newest(h.Failed)
	e.key = key
	e.bytes = endingBytes + len(key.Name) + len(key.ID) + 8*(len(h.Finished)+len(h.Failed)+len(e.Restarting)) + e.Producers.bytes() + e.Consumers.bytes()
	if e.Word != nil {
		e.bytes += len(e.Word.Message)
	}
	if s.byKey == nil {
		s.byKey = map[Key]*list.Element{}
	} else if old := s.byKey[key]; old != nil {
		s.remove(old)
	}
	s.byKey[key] = s.order.PushBack(e)
	for s.bytes += e.bytes; s.bytes > endingsBytes; {
		s.remove(s.order.Front())
	}
}

func newest(incarnations []uint64) []uint64 {
	return slices.Clone(incarnations[:min(len(incarnations), MaxIncarnations)])
}

func (s *Endings) remove(element *list.Element) {
	e := s.order.Remove(element).(*Ending)
	s.bytes -= e.bytes
	delete(s.byKey, e.key)
}

// Answer returns what a client that is new to the daemon must be told because of e, or nil
// if it may start or join the next run.
func (e *Ending) Answer(now time.Time, h wire.Hello) *frame.Error {
	switch {
	case e.Word == nil || e.Resumable && h.Resume:
		return nil
	case e.Partial && !e.role(h).Came.Has(h.Position.Index):
		return nil
	case h.Run != "":
		return e.Word
	}
	return e.answerWithoutID(now, h)
}

func (e *Ending) role(h wire.Hello) *Indexes {
	if h.Consumer {
		return &e.Consumers
	}
	return &e.Producers
}

// answerWithoutID has to guess. The first client on each index may be a late one of the run
// that failed, which would wait for ever if it were not told. It may also be an early one
// of a rerun, and then another client soon shows that.
func (e *Ending) answerWithoutID(now time.Time, h wire.Hello) *frame.Error {
	role, index := e.role(h), h.Position.Index
	rival := func(m wire.Met) bool {
		return e.Producers.Came.Has(m.Index) && !slices.Contains(e.History.Failed, m.Incarnation)
	}
	otherShape := !h.Consumer && (h.Declaration.Producers != e.Producers.Count || h.Declaration.Consumers != e.Consumers.Count)
	switch {
	case now.Sub(e.At) > lateTime:
		return nil
	case !h.Fresh && h.Age > 0 && !now.Add(-h.Age).After(e.Alive):
		return e.Word // it was alive with the others
	case h.Fresh || role.Came.Has(index) || slices.ContainsFunc(h.Met, rival) || e.Consumers.Count > 0 && (index >= role.Count || otherShape):
		e.rerun = true
		return nil
	case e.rerun || role.Count == 0:
		return nil
	case h.Features&wire.FeatureRuns != 0 && (min(h.Age, now.Sub(e.At)) < Doubt || h.Unanswered && h.Age < lateTime/2):
		return frame.Retryf(frame.CodeWait, "the last run has just failed, and this client may belong to it: %s", e.Word.Message)
	}
	role.Came.Put(index, true)
	return frame.Errorf(e.Word.Code, "%s. That was %v ago, and this client was taken for a late one of that run: to start a new run, start it again, or give each launch a run id (--run)",
		e.Word.Message, now.Sub(e.At).Round(100*time.Millisecond))
}
