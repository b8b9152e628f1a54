"""What a consumer is told besides records."""

from dataclasses import dataclass
from typing import Literal

EventKind = Literal[
    "watermark",
    "idle",
    "active",
    "barrier",
    "barrier_aborted",
    "producer_replaced",
    "producer_lost",
    "inherited",
]


@dataclass(frozen=True, slots=True)
class Event:
    """Something other than a record. Ignore kinds that you do not know.

    Attributes:
        kind: One of these.
            "watermark": every active producer has passed the watermark. It only rises.
            "idle": every producer is idle.
            "active": one is active again.
            "barrier": every producer has reached the barrier, or closed.
            "barrier_aborted": the barrier cannot align, because a producer skipped it.
            "producer_replaced": a producer has joined with replace, and may repeat records.
            "producer_lost": a producer left an open exchange without closing.
            "inherited": this consumer carries on where an earlier one left off with a
                producer, and will not get what that one confirmed.
        watermark: The time, for a watermark.
        barrier: The id, for a barrier or an aborted one.
        producer: The producer's index, for the last three kinds. When over a thousand events
            are waiting, one stands for the rest of its kind, and has -1.
        label: That producer's label or, with -1, how many the event stands for.
        ended: For "inherited": nothing more will come from that producer.
    """

    kind: EventKind
    watermark: int = 0
    barrier: int = 0
    producer: int = 0
    label: str = ""
    ended: bool = False
