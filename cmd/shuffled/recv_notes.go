package main

import (
	"time"

	"github.com/shuffled-dev/shuffled/client"
)

// eventNotes says what recv's user should know of its events, in a few lines however many
// producers and partitions there are.
type eventNotes struct {
	screen    *console
	member    bool
	inherited map[int]bool // by producer
	last      client.Event // about a producer, of which a member hears for each partition
	dropped   bool         // some other member's state
	movedAt   map[client.EventKind]time.Time
}

func newEventNotes(screen *console, member bool) *eventNotes {
	return &eventNotes{screen: screen, member: member, inherited: map[int]bool{}, movedAt: map[client.EventKind]time.Time{}}
}

func (n *eventNotes) note(e client.Event) {
	switch e.Kind {
	case client.EventInherited:
		n.noteInherited(e)
	case client.EventProducerReplaced, client.EventProducerLost:
		if e.Kind != n.last.Kind || e.Producer != n.last.Producer || e.Label != n.last.Label || e.Partition == n.last.Partition {
			n.last = e
			noteEvent(n.screen, e)
		}
	case client.EventAssigned:
		if e.Origin == client.OriginOrphaned {
			n.noteMove(e, "taking over partitions with no handover from their last owner, starting with %d")
		}
		if e.State() != nil && !n.dropped {
			n.dropped = true
			n.screen.note("dropping the state that another member handed over, starting with partition %d: recv keeps none, so do not mix it with members that do", e.Partition)
		}
	case client.EventLost:
		n.noteMove(e, "lost partitions to other members, starting with %d, after being away for longer than --member-timeout")
	}
}

// noteMove speaks once for all the partitions that move together.
func (n *eventNotes) noteMove(e client.Event, format string) {
	if time.Since(n.movedAt[e.Kind]) > time.Second {
		n.screen.note(format, e.Partition)
	}
	n.movedAt[e.Kind] = time.Now()
}

func (n *eventNotes) noteInherited(e client.Event) {
	const most = 8
	if n.inherited[e.Producer] {
		return
	}
	if n.inherited[e.Producer] = true; n.member { // inheriting is what members do, and they have no --fresh
		if len(n.inherited) == 1 {
			n.screen.note("carrying on with partitions that are under way; if this is meant to be a new job, give each launch a new --run ID")
		}
		return
	}
	if len(n.inherited) == 1 {
		n.screen.note("joined a run that is already under way; if this is meant to be a new job, give each launch a new --run ID, or pass --fresh")
	}
	switch {
	case len(n.inherited) == most+1:
		n.screen.note("inherited the progress of more producers")
	case len(n.inherited) > most:
	case e.Ended:
		n.screen.note("inherited the end of producer %d: none of its records will be printed here", e.Producer)
	default:
		n.screen.note("inherited the progress of producer %d (%q): what was confirmed before, if anything, will not be printed here", e.Producer, e.Label)
	}
}

func noteEvent(screen *console, e client.Event) {
	switch {
	case e.Kind == client.EventProducerReplaced && e.Producer < 0:
		screen.note("%s were replaced, and may repeat their records", e.Label)
	case e.Kind == client.EventProducerLost && e.Producer < 0:
		screen.note("%s left without finishing, so some of their records may be missing", e.Label)
	case e.Kind == client.EventProducerReplaced:
		screen.note("producer %d was replaced by %q, which may repeat its records", e.Producer, e.Label)
	case e.Kind == client.EventProducerLost:
		screen.note("producer %d (%q) left without finishing, so some of its records may be missing", e.Producer, e.Label)
	}
}
