package admin

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shuffled-dev/shuffled/internal/store"
)

// Bounds on the stored runs that are listed.
const (
	maxStoredRuns  = 64
	textStoredRuns = 16
)

// The states of a stored run at one daemon, the most urgent first.
const (
	storedDamaged = "damaged" // a file of it cannot be read
	storedWriting = "writing" // a producer is connected
	storedAway    = "away"    // it has unfinished attempts, and none of their producers is here
	storedWaiting = "waiting" // readers are here, and nothing else
	storedReading = "reading"
	storedIdle    = "idle"
)

var storedStates = []string{storedDamaged, storedWriting, storedAway, storedWaiting, storedReading, storedIdle}

// Store is a daemon's data directory, or the sum of several.
type Store struct {
	store.Status
	RunCount int         `json:"run_count"`
	Runs     []StoredRun `json:"runs"` // the most urgent first, and then the largest

	states map[string]int // for metrics, over all runs and not only those listed
}

// StoredRun is what one daemon has of a stored run.
type StoredRun struct {
	store.RunStatus
	State  string `json:"state"`
	Daemon string `json:"daemon,omitempty"` // in a merged report
}

// newStore keeps the runs with the name in filter, or all. It returns nil for nil.
func newStore(status *store.Status, filter string) *Store {
	if status == nil {
		return nil
	}
	s := &Store{Status: *status, Runs: []StoredRun{}, states: map[string]int{}}
	s.Status.Runs = nil
	for _, r := range status.Runs {
		if filter == "" || r.Name == filter {
			state := storedState(r)
			s.Runs = append(s.Runs, StoredRun{RunStatus: r, State: state})
			s.states[state]++
		}
	}
	s.RunCount = len(s.Runs)
	s.trim()
	return s
}

func storedState(r store.RunStatus) string {
	switch {
	case r.DamagedCount > 0:
		return storedDamaged
	case r.Writing > 0:
		return storedWriting
	case r.Away > 0:
		return storedAway
	case r.Committed == 0:
		return storedWaiting
	case r.Readers > 0:
		return storedReading
	}
	return storedIdle
}

func (s *Store) trim() {
	slices.SortStableFunc(s.Runs, func(a, b StoredRun) int {
		return cmp.Or(cmp.Compare(slices.Index(storedStates, a.State), slices.Index(storedStates, b.State)), cmp.Compare(b.DiskBytes, a.DiskBytes), compareNaturally(a.Name, b.Name))
	})
	s.Runs = s.Runs[:min(len(s.Runs), maxStoredRuns)]
}

// plus returns s with the store of the daemon at addr added. Either may be nil.
func (s *Store) plus(o *Store, addr string) *Store {
	switch {
	case o == nil:
		return s
	case s == nil:
		s = &Store{Status: store.Status{LimitBytes: o.LimitBytes, KeepSeconds: o.KeepSeconds}, Runs: []StoredRun{}}
	case s.LimitBytes == 0 || o.LimitBytes == 0:
		s.LimitBytes = 0
	default:
		s.LimitBytes += o.LimitBytes
	}
	s.UsedBytes, s.RunCount, s.KeepSeconds = s.UsedBytes+o.UsedBytes, s.RunCount+o.RunCount, min(s.KeepSeconds, o.KeepSeconds)
	s.Totals.Add(o.Totals)
	for _, r := range o.Runs {
		r.Daemon = addr
		s.Runs = append(s.Runs, r)
	}
	s.trim()
	return s
}

func (s *Store) hasRuns() bool { return s != nil && s.RunCount > 0 }

func (r StoredRun) title() string {
	switch {
	case r.Name == "":
		return "(name unreadable)"
	case r.Run == "":
		return quote(r.Name)
	}
	return fmt.Sprintf("%s (run %s)", quote(r.Name), quote(r.Run))
}

// warnings words what is wrong with one daemon's store, which may be nil.
func (s *Store) warnings(daemon string) (notes []string) {
	if s == nil {
		return nil
	}
	if s.LimitBytes > 0 && s.UsedBytes > s.LimitBytes-s.LimitBytes/10 {
		notes = append(notes, fmt.Sprintf("Stored runs take %s, so %s may refuse more: raise --disk, or remove some with shuffled cancel.", s.use(), daemon))
	}
	for _, r := range s.Runs[:min(len(s.Runs), namedInList)] {
		if r.State == storedDamaged {
			notes = append(notes, sentence(fmt.Sprintf("%s cannot read %s of the stored exchange %s: run %s %s again",
				daemon, plural(r.DamagedCount, "file"), r.title(), agree(r.Damaged, "producer", "producers"), list(r.Damaged))))
		}
	}
	return notes
}

func (s *Store) use() string {
	if s.LimitBytes == 0 {
		return size(int(s.UsedBytes))
	}
	return size(int(s.UsedBytes)) + " of " + size(int(s.LimitBytes))
}

// table lays out a store, which may be nil, for a terminal.
func (s *Store) table(w io.Writer) {
	if s == nil {
		return
	}
	row(w)
	row(w, fmt.Sprintf("disk: %s used by %s", s.use(), plural(s.RunCount, "stored run")))
	shown := s.Runs[:min(len(s.Runs), textStoredRuns)]
	if len(shown) > 0 {
		row(w, "  EXCHANGE", "STATE", "COMMITTED", "WRITING", "READERS", "RECORDS", "DISK", "EXPIRES")
	}
	for _, r := range shown {
		title, committed, expires := "  "+r.title(), fmt.Sprint(r.Committed), "-"
		if r.Daemon != "" {
			title += " at " + r.Daemon
		}
		if r.DeclaredProducers > 0 {
			committed += fmt.Sprint(" of ", r.DeclaredProducers)
		}
		if r.Committed > 0 {
			expires = span(r.ExpiresSeconds)
		}
		row(w, title, r.State, committed, fmt.Sprint(r.Writing), fmt.Sprint(r.Readers), count(r.Records), size(int(r.DiskBytes)), expires)
	}
	omitted(w, s.RunCount-len(shown), "stored run", "; --exchange NAME shows any one")
}

// store sends the series of a store, which may be nil.
func (s sender) store(st *Store) {
	if st == nil {
		return
	}
	s.send(prometheus.GaugeValue, "disk_used_bytes", "The daemon's files in --data-dir.", float64(st.UsedBytes), nil)
	s.send(prometheus.GaugeValue, "disk_limit_bytes", "The daemon's --disk, or 0.", float64(st.LimitBytes), nil)
	for _, state := range storedStates {
		s.send(prometheus.GaugeValue, "stored_runs", "Stored runs, by their state at this daemon.", float64(st.states[state]), prometheus.Labels{"state": state})
	}
	t := st.Totals
	for event, n := range map[string]uint64{"begun": t.Begun, "committed": t.Committed, "failed": t.Failed, "damaged": t.Damaged} {
		s.send(prometheus.CounterValue, "stored_attempts_total", "Attempts of stored producers, by what has happened to them.", float64(n), prometheus.Labels{"event": event})
	}
	s.send(prometheus.CounterValue, "stored_runs_expired_total", "Stored runs that were removed for going unused.", float64(t.Expired), nil)
	s.send(prometheus.CounterValue, "stored_written_bytes_total", "Bytes of batches received from stored producers.", float64(t.BytesWritten), nil)
	s.send(prometheus.CounterValue, "stored_read_bytes_total", "Bytes of blocks sent to consumers of stored runs.", float64(t.BytesRead), nil)
}
