package client

import "github.com/shuffled-dev/shuffled/internal/session"

// Event is something other than a record that a consumer is told, in order with its
// records. Ignore kinds that you do not know: later releases may add some.
type Event struct {
	Kind      EventKind
	Watermark int64  // for EventWatermark
	Barrier   uint64 // for EventBarrier and EventBarrierAborted
	Producer  int    // the index, for EventProducerReplaced and EventProducerLost
	Label     string // that producer's label
}

// EventKind says what an [Event] is.
type EventKind uint8

const (
	// EventWatermark says that every active producer has passed Watermark. It only
	// rises. A producer that has closed counts as idle.
	EventWatermark = EventKind(session.EventWatermark)
	// EventIdle says that every producer is idle.
	EventIdle = EventKind(session.EventIdle)
	// EventActive says that one is active again.
	EventActive = EventKind(session.EventActive)
	// EventBarrier says that every producer has reached Barrier, or closed. All that
	// they sent before it has been handed out, and nothing that they sent after.
	EventBarrier = EventKind(session.EventBarrier)
	// EventBarrierAborted says that Barrier cannot align, because a producer skipped it.
	EventBarrierAborted = EventKind(session.EventBarrierAborted)
	// EventProducerReplaced says that a producer has joined with Replace. It may repeat
	// its predecessor's records, and they are not marked.
	EventProducerReplaced = EventKind(session.EventProducerReplaced)
	// EventProducerLost says that a producer left an open exchange without closing.
	EventProducerLost = EventKind(session.EventProducerLost)
)

func publicEvent(e session.Event) Event {
	return Event{Kind: EventKind(e.Kind), Watermark: e.Watermark, Barrier: e.Barrier, Producer: e.Producer, Label: e.Label}
}
