package client

import "github.com/shuffled-dev/shuffled/internal/session/consume"

// Event is something other than a record that a consumer is told, in order with its
// records. Ignore kinds that you do not know: later releases may add some.
type Event struct {
	Kind      EventKind
	Watermark int64  // for EventWatermark
	Barrier   uint64 // for EventBarrier and EventBarrierAborted

	// Producer and Label say whom EventProducerReplaced, EventProducerLost and EventInherited
	// are about. When over a thousand events are waiting, one stands for the rest of its
	// kind: its Producer is -1, and its Label says how many there were.
	Producer int
	Label    string
	Ended    bool // for EventInherited: nothing more will come from that producer
}

// EventKind says what an [Event] is.
type EventKind uint8

const (
	// EventWatermark says that every active producer has passed Watermark. It only
	// rises. A producer that has closed counts as idle.
	EventWatermark = EventKind(consume.EventWatermark)
	// EventIdle says that every producer is idle.
	EventIdle = EventKind(consume.EventIdle)
	// EventActive says that one is active again.
	EventActive = EventKind(consume.EventActive)
	// EventBarrier says that every producer has reached Barrier, or closed. All that
	// they sent before it has been handed out, and nothing that they sent after.
	EventBarrier = EventKind(consume.EventBarrier)
	// EventBarrierAborted says that Barrier cannot align, because a producer skipped it.
	EventBarrierAborted = EventKind(consume.EventBarrierAborted)
	// EventProducerReplaced says that a producer has joined with Replace. It may repeat
	// its predecessor's records, and they are not marked.
	EventProducerReplaced = EventKind(consume.EventProducerReplaced)
	// EventProducerLost says that a producer left an open exchange without closing.
	EventProducerLost = EventKind(consume.EventProducerLost)
	// EventInherited says that this consumer carries on where an earlier one left off with a
	// producer, and will not get what that one confirmed. It is how a replacement starts. If
	// a new job was meant, it needs a run id; see also [ConsumerConfig].Fresh.
	EventInherited = EventKind(consume.EventInherited)
)

func publicEvent(e consume.Event) Event {
	return Event{Kind: EventKind(e.Kind), Watermark: e.Watermark, Barrier: e.Barrier, Producer: e.Producer, Label: e.Label, Ended: e.Ended}
}
