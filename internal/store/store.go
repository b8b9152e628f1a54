// Package store keeps stored exchanges: it is the daemon's logic for their writers and
// readers, and owns the data directory.
//
// A run has attempts, each of them one execution of one producer and one file. The first to
// commit under a producer's name wins it, and only winners are read. A commit is on the disk
// before the writer hears of it.
//
// The package has no sockets, goroutines or clock. A transport gives each connection a
// goroutine, since calls on a [Writer] or a [Reader] wait for the disk. A [Store] is safe for
// concurrent use, and never holds its lock while it waits for the disk, so the calls that
// are marked as not blocking may be made on an event loop.
package store

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/budget"
	"github.com/shuffled-dev/shuffled/internal/exchange/history"
	"github.com/shuffled-dev/shuffled/internal/exchange/route"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/store/disk"
	"github.com/shuffled-dev/shuffled/internal/store/format"
)

// Config describes a store.
type Config struct {
	Dir        disk.Dir
	LimitBytes int64         // of all its files; 0 for no limit
	Keep       time.Duration // the longest that a run may go unused
	Sorters    int           // how many batches can be routed at once

	DaemonID uint64
	Pool     *memseg.Pool
	Demand   *budget.Demand
	Log      zerolog.Logger
}

// Store is one data directory.
type Store struct {
	Config
	sorters chan *route.Sorter // each nil until it is first needed

	bytesIn, bytesOut, recordsIn atomic.Uint64

	mu        sync.Mutex
	runs      map[format.RunKey]*run
	order     []*run     // the same, in a repeatable order
	removed   []*run     // that may still have files
	trash     []*attempt // whose files are to be removed
	serial    uint64     // the last one given to a file
	usedBytes int64
	catalog   holding // the memory of runs and attempts
	lastWords history.LastWords
	cancelled cancellations
	counts    Counts
}

// run is one execution of a job, as far as this daemon has it.
type run struct {
	key        format.RunKey
	name, id   string              // empty until a file or a client has told them
	declared   declaration         // by any of its attempts
	committed  declaration         // by those that have committed; this is what readers are told
	winners    map[uint64]*attempt // by producer
	commits    []*attempt          // every winner that there has been, in order
	unfinished []*attempt
	links      []*link
	attempts   int // that may have files
	diskBytes  int64

	lease             time.Duration // the longest that a committed attempt has asked for
	usedAt, touchedAt time.Time
	removal           *removal // nil while it lives
}

// declaration is a run's, and who made it. The zero value is none.
type declaration struct {
	frame.Declaration
	by string
}

func (d *declaration) known() bool { return d.Consumers > 0 }

// adopt takes o in place of none, or of an empty CSV header. They must agree.
func (d *declaration) adopt(o declaration) {
	if !d.known() || o.known() && rules.Completes(o.Declaration, d.Declaration) {
		*d = o
	}
}

func (r *run) String() string {
	if r.name == "" {
		return fmt.Sprintf("the run whose files start with %s", r.key)
	}
	return rules.Title(r.name, r.id)
}

// stored reports whether anybody has begun to write r. Otherwise readers are waiting for it.
func (r *run) stored() bool { return len(r.commits)+len(r.unfinished) > 0 }

func (r *run) log(e *zerolog.Event) *zerolog.Event {
	if e.Str("exchange", r.name); r.id != "" {
		e.Str("run", r.id)
	}
	return e
}

// attempt is one execution of one producer.
type attempt struct {
	run       *run
	part      format.Name // of its file while that is unfinished
	data      format.Name // and from the start of its commit; until then its Serial is 0
	diskBytes int64
	heapBytes int // that the catalog is charged

	draft *draft // nil once it has committed, or failed

	// These are set when it has committed, and then only fault changes.
	layout  format.Layout
	summary format.Summary
	fault   *frame.Error // why it cannot be read
}

// draft is the state of an unfinished attempt.
type draft struct {
	header     format.Header
	writer     *Writer // nil while the producer is away
	awaySince  time.Time
	committing bool
	progress   *format.Progress // the writer's; nil until it has begun or checked the file
}

func (a *attempt) producer() uint64 { return a.part.Producer }

func (a *attempt) String() string { return fmt.Sprintf("producer %d of %s", a.producer(), a.run) }

// findRun returns the living run with that key, which it adds if there is none. The caller
// must end with tidy or attach something.
func (s *Store) findRun(now time.Time, key format.RunKey) (*run, *frame.Error) {
	if r := s.runs[key]; r != nil {
		return r, nil
	}
	if err := s.catalog.grow(now, "another stored run", 0, runBytes); err != nil {
		return nil, err
	}
	r := &run{key: key, winners: map[uint64]*attempt{}, usedAt: now, touchedAt: now}
	s.runs[key], s.order = r, append(s.order, r)
	return r, nil
}

// tidy forgets what r no longer needs, and r itself if nothing of it is left.
func (s *Store) tidy(r *run) {
	if len(r.unfinished) == 0 {
		r.declared = r.committed // a failed attempt does not bind its successors
	}
	if r.attempts == 0 && len(r.links) == 0 && s.runs[r.key] == r {
		s.unlist(r)
		s.catalog.shrink(runBytes)
	}
}

func (s *Store) unlist(r *run) {
	delete(s.runs, r.key)
	s.order = without(s.order, r)
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(o T) bool { return o == item })
}

// addAttempt adds one that takes so much memory.
func (s *Store) addAttempt(now time.Time, r *run, part format.Name, heapBytes int) (*attempt, *frame.Error) {
	if err := s.catalog.grow(now, "another attempt of "+r.String(), 0, heapBytes); err != nil {
		return nil, err
	}
	r.attempts++
	return &attempt{run: r, part: part, heapBytes: heapBytes}, nil
}

// win makes a the attempt that is read under its producer's name. h is zero if its file's
// header cannot be read.
func (s *Store) win(a *attempt, h format.Header) {
	r := a.run
	if old := r.winners[a.producer()]; old != nil {
		s.trash = append(s.trash, old)
	}
	r.winners[a.producer()], r.commits = a, append(r.commits, a)
	before := len(r.committed.Schema)
	r.committed.adopt(declarationOf(h))
	r.declared.adopt(r.committed)
	if h.Lease == 0 {
		h.Lease = s.Keep
	}
	r.lease = max(r.lease, min(h.Lease, s.Keep))
	s.recharge(a, attemptBytes+len(r.committed.Schema)-before)
	for _, l := range r.links {
		l.conn.Wake()
	}
}

func declarationOf(h format.Header) declaration {
	return declaration{h.Declaration, fmt.Sprintf("producer %d (%q)", h.Producer, h.Label)}
}

// recharge lowers what the catalog is charged for a.
func (s *Store) recharge(a *attempt, heapBytes int) {
	s.catalog.shrink(a.heapBytes - heapBytes)
	a.heapBytes = heapBytes
}

// Refusal returns why a client without the store feature cannot use a run's name, or nil. It
// does not block.
func (s *Store) Refusal(exchange, id string) *frame.Error {
	key := format.KeyOf(exchange, id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.runs[key]; r != nil && r.stored() {
		return frame.Errorf(frame.CodeStored, "%s is stored on this daemon: its producers need --store, and its consumers an --index, with no group or checkpoint, and a release that reads stored exchanges. To use the name for something else, give another run id (--run), or remove it with shuffled cancel", rules.Title(exchange, id))
	}
	return s.cancelled.find(key)
}

// Close lets go of the directory and the memory. Every writer and reader must be closed.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catalog.Close()
	return s.Dir.Close()
}
