package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/route"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/store/disk"
	"github.com/shuffled-dev/shuffled/internal/store/format"
)

// reprieve is how long a run's users have to come back after a start, if its lease ran out
// while no daemon was there to renew it.
const reprieve = 5 * time.Minute

// Open takes over c.Dir, even when it fails, and finds what earlier daemons left there. It
// reads only the two ends of each file.
func Open(now time.Time, c Config) (*Store, error) {
	s := &Store{Config: c, runs: map[format.RunKey]*run{}, sorters: make(chan *route.Sorter, c.Sorters)}
	for range c.Sorters {
		s.sorters <- nil
	}
	s.catalog = s.newHolding()
	if err := s.recover(now); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.Sweep()
	return s, nil
}

// found is the files that share a name, by their kinds.
type found struct {
	format.Name
	files map[format.Kind]disk.Entry
}

func (f found) has(k format.Kind) bool { return f.files[k].Name != "" }

func (s *Store) recover(now time.Time) error {
	if err := s.catalog.grow(now, "the store", 0, storeBytes+s.Sorters*route.SorterBytes); err != nil {
		return err
	}
	// A daemon that was killed may not have synced its last commit, and its producer is about
	// to be told that it succeeded.
	if err := s.Dir.Sync(); err != nil {
		return err
	}
	all, err := s.survey()
	if err != nil {
		return err
	}
	// Newest first, so that a tombstone comes before what it covers, and a winner before the
	// damaged attempt that it replaced. Unfinished attempts come last, and bind nobody.
	tombstones := map[format.RunKey]*run{}
	unfinished := map[uint64]bool{} // by incarnation
	for _, f := range all {
		unfinished[f.Incarnation] = unfinished[f.Incarnation] || f.has(format.Part)
	}
	for _, parts := range []bool{false, true} {
		for _, f := range all {
			if f.has(format.Part) != parts {
				continue
			}
			if err := s.recoverFiles(now, f, tombstones, unfinished[f.Incarnation]); err != nil {
				return fmt.Errorf("%s: %w", f.With("*"), err)
			}
		}
	}
	for _, r := range s.order {
		unused := now.Sub(r.touchedAt) - touchInterval(r.lease) - s.TickEvery() // at least
		r.usedAt = now.Add(-max(0, min(unused, r.lease-reprieve)))
		r.touchedAt = r.usedAt
	}
	return nil
}

// survey lists the store's own files, newest first.
func (s *Store) survey() ([]found, error) {
	entries, err := s.Dir.List()
	if err != nil {
		return nil, err
	}
	byName := map[format.Name]found{}
	for _, e := range entries {
		if name, kind, ok := format.ParseName(e.Name); ok {
			if byName[name].files == nil {
				byName[name] = found{name, map[format.Kind]disk.Entry{}}
			}
			byName[name].files[kind], s.serial = e, max(s.serial, name.Serial)
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b found) int { return cmp.Compare(b.Serial, a.Serial) }), nil
}

// recoverFiles takes in one name. hasPart says that its attempt has an unfinished file.
func (s *Store) recoverFiles(now time.Time, f found, tombstones map[format.RunKey]*run, hasPart bool) error {
	r, word := tombstones[f.Run], (*frame.Error)(nil)
	switch {
	case f.has(format.Tombstone):
		r = &run{key: f.Run, removal: &removal{tombstone: f.Name, durable: true}}
		if s.removed = append(s.removed, r); tombstones[f.Run] == nil {
			tombstones[f.Run] = r
		}
		return orNil(s.catalog.grow(now, "a stored run", 0, runBytes))
	case r == nil || f.Serial > r.removal.tombstone.Serial:
		if r, word = s.findRun(now, f.Run); word != nil {
			return word
		}
	}
	a, word := s.addAttempt(now, r, f.Name, attemptBytes)
	if word != nil {
		return word
	}
	s.setDiskBytes(a, f.files[format.Part].Bytes+f.files[format.Data].Bytes)
	if !f.has(format.Part) {
		a.data = f.Name
	}
	switch winner := r.winners[f.Producer]; {
	case r.removal != nil:
	case f.has(format.Part) && (winner == nil || winner.part.Incarnation != f.Incarnation):
		return s.recoverPart(now, a)
	case !f.has(format.Part) && winner == nil && (f.has(format.Data) || !hasPart): // or the rename was lost, and the witness was not
		return s.recoverData(now, a, f)
	}
	s.trash = append(s.trash, a)
	return nil
}

func orNil(word *frame.Error) error {
	if word == nil {
		return nil
	}
	return word
}

// readEnds reads a's header and, if it has committed, its summary.
func (s *Store) readEnds(a *attempt, name string) (format.Header, error) {
	f, err := s.Dir.Open(name)
	if err != nil {
		return format.Header{}, err
	}
	defer f.Close()
	h, layout, err := format.ReadHeader(f)
	switch {
	case err != nil:
		return h, err
	case format.KeyOf(h.Exchange, h.Run) != a.part.Run || h.Producer != a.part.Producer || h.Incarnation != a.part.Incarnation:
		return format.Header{}, format.Damage("it holds another attempt than its name says")
	}
	if a.run.name, a.run.id = h.Exchange, h.Run; !a.run.mayHaveAdmitted(h) {
		return format.Header{}, format.Damage("its declaration is not that of the run's other files")
	}
	if a.data.Serial == 0 {
		return h, nil
	}
	size, err := f.Size()
	if err == nil {
		a.layout = layout
		a.summary, err = layout.ReadSummary(f, size)
	}
	return h, err
}

// mayHaveAdmitted compares h with the files that came before it. Two schemas may each have been
// admitted as a spelling of a third's CSV header, so here any is taken for a header.
func (r *run) mayHaveAdmitted(h format.Header) bool {
	a, b := r.declared.Declaration, h.Declaration
	a.CSVHeader, b.CSVHeader = a.CSVHeader || a.Schema != "", b.CSVHeader || b.Schema != ""
	return !r.declared.known() || rules.Conflict(r.name, a, "", b, "") == nil
}

func (s *Store) recoverPart(now time.Time, a *attempt) error {
	h, err := s.readEnds(a, a.part.With(format.Part))
	if err != nil {
		s.trash = append(s.trash, a)
		return nil
	}
	if err := s.charge(now, a, draftBytes(h.Declaration)); err != nil {
		return err
	}
	a.run.addDraft(a, &draft{header: h, awaySince: now})
	return nil
}

func (s *Store) recoverData(now time.Time, a *attempt, f found) error {
	h, err := format.Header{}, fs.ErrNotExist
	if f.has(format.Data) {
		h, err = s.readEnds(a, f.With(format.Data))
	}
	if err != nil {
		if _, failure := s.condemn(a, err); failure != nil {
			return err
		}
	}
	if !f.has(format.Witness) {
		_ = s.createEmpty(f.With(format.Witness)) // the data can be read without it
	}
	if err := s.charge(now, a, attemptBytes+len(h.Declaration.Schema)); err != nil {
		return err
	}
	r := a.run
	if len(r.commits) == 0 {
		r.touchedAt = time.Time{}
	}
	for _, e := range f.files {
		if e.Time.After(r.touchedAt) {
			r.touchedAt = e.Time
		}
	}
	s.win(a, h)
	return nil
}

// charge raises what the catalog is charged for a.
func (s *Store) charge(now time.Time, a *attempt, heapBytes int) error {
	if err := s.catalog.grow(now, a.String(), 0, heapBytes-a.heapBytes); err != nil {
		return err
	}
	a.heapBytes = heapBytes
	return nil
}
