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
        watermark: The time, for a watermark.
        barrier: The id, for a barrier or an aborted one.
        producer: The index of a replaced or lost producer.
        label: That producer's label.
    """

    kind: EventKind
    watermark: int = 0
    barrier: int = 0
    producer: int = 0
    label: str = ""
