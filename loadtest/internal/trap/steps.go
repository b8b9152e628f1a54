// Package trap stops a daemon at a chosen step of its work on the disk, so that a kill falls
// exactly there. Some of those steps last microseconds, and a kill by the clock would not
// find them.
package trap

import "github.com/shuffled-dev/shuffled/internal/store/format"

// Phase is a part of a stored run's life.
type Phase string

// The phases.
const (
	Writing    Phase = "writing"
	Committing Phase = "committing"
	Reading    Phase = "reading"
	Deleting   Phase = "deleting"
)

// Phases lists them in order.
var Phases = []Phase{Writing, Committing, Reading, Deleting}

// Step is a point within a phase.
type Step int

const (
	fileEmpty Step = iota
	headerTorn
	blocksTorn
	indexTorn

	trailerTorn
	fileUnsynced
	notRenamed
	noWitness
	directoryUnsynced
	notAnswered

	opening
	readingIndex
	sending

	noTombstone
	tombstoneUnsynced
	someRemoved
	tombstoneLeft

	stepCount
)

var steps = [stepCount]struct {
	phase  Phase
	name   string
	leaves format.Kind
}{
	fileEmpty:  {Writing, "with an empty file", format.Part},
	headerTorn: {Writing, "within a header", format.Part},
	blocksTorn: {Writing, "within blocks", format.Part},
	indexTorn:  {Writing, "within an index", format.Part},

	trailerTorn:       {Committing, "within the totals", format.Part},
	fileUnsynced:      {Committing, "before the file's sync", format.Part},
	notRenamed:        {Committing, "before the rename", format.Part},
	noWitness:         {Committing, "before the witness", format.Data},
	directoryUnsynced: {Committing, "before the directory's sync", format.Witness},
	notAnswered:       {Committing, "before the answer", format.Witness},

	opening:      {Reading, "opening a file", format.Data},
	readingIndex: {Reading, "reading an index", format.Data},
	sending:      {Reading, "sending blocks", format.Data},

	noTombstone:       {Deleting, "before the tombstone", format.Data},
	tombstoneUnsynced: {Deleting, "before the tombstone's sync", format.Tombstone},
	someRemoved:       {Deleting, "between files", format.Tombstone},
	tombstoneLeft:     {Deleting, "with only the tombstone left", format.Tombstone},
}

// Steps returns those of p.
func (p Phase) Steps() (all []Step) {
	for s := range stepCount {
		if s.Phase() == p {
			all = append(all, s)
		}
	}
	return all
}

// Phase returns the one that s is part of.
func (s Step) Phase() Phase { return steps[s].phase }

// Leaves returns a kind of file that is in the directory of a daemon that was killed at s.
func (s Step) Leaves() format.Kind { return steps[s].leaves }

func (s Step) String() string { return steps[s].name }
