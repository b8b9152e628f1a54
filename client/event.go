package client

import "github.com/shuffled-dev/shuffled/internal/session/consume"

// Event is something other than a record that a consumer is told, in order with its
// records. Ignore kinds that you do not know: later releases may add some.
type Event struct {
	Kind      EventKind
	Watermark int64  // for EventWatermark; for EventAssigned, the last before a handover, or math.MinInt64
	Barrier   uint64 // for EventBarrier and EventBarrierAborted

	// Producer and Label say whom EventProducerReplaced, EventProducerLost and EventInherited
	// are about. When over a thousand events are waiting, one stands for the rest of its
	// kind: its Producer is -1, and its Label says how many there were.
	Producer int
	Label    string
	Ended    bool // for EventInherited: nothing more will come from that producer

	// For a member of a group, every event but one that stands for several is about one Partition.
	// Epoch names this member's ownership of it, and is higher for each later owner. A store can use
	// that to refuse an owner that has been replaced and does not know it yet. It is below 2^62.
	Partition int
	Epoch     uint64
	Origin    Origin // for EventAssigned

	handover *handover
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

	// EventAssigned says that this member now owns Partition. It comes before the partition's
	// records. See [Event.State] and [Event.Restore].
	EventAssigned = EventKind(consume.EventAssigned)
	// EventRevoked says that Partition is going to another member, which hears nothing until the
	// handler has returned. With ManualConfirm, this is the moment to flush and confirm. See
	// [Event.HandOver].
	EventRevoked = EventKind(consume.EventRevoked)
	// EventLost says that Partition has gone with no handover, and may have another owner already.
	// Drop its state. What was unconfirmed goes to the next owner, marked Redelivered.
	EventLost = EventKind(consume.EventLost)
	// EventStateNotTaken gives back the [Event.State] of a partition that was on its way, because no
	// other member is known to have it. That happens when the last member leaves.
	EventStateNotTaken = EventKind(consume.EventStateNotTaken)
)

func (c *Consumer) publicEvent(e consume.Event) Event {
	public := Event{
		Kind: EventKind(e.Kind), Watermark: e.Watermark, Barrier: e.Barrier, Producer: e.Producer, Label: e.Label, Ended: e.Ended,
		Partition: e.Partition, Epoch: e.Epoch, Origin: Origin(e.Origin),
	}
	if e.Kind >= consume.EventAssigned {
		public.handover = &handover{consumer: c, state: e.State}
	}
	return public
}
