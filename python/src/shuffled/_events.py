"""What a consumer is told besides records."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from ._errors import InvalidError

EventKind = Literal[
    "watermark",
    "idle",
    "active",
    "barrier",
    "barrier_aborted",
    "producer_replaced",
    "producer_lost",
    "inherited",
    "assigned",
    "revoked",
    "lost",
    "state_not_taken",
]
Buffer = bytes | bytearray | memoryview


class Member(Protocol):
    """The consumer that an event of a group came from."""

    def _hand_over(self, event: "Event", state: Buffer) -> None: ...

    def _restore(self, event: "Event", token: Buffer | None) -> None: ...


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
            "assigned": this member now owns the partition.
            "revoked": the partition is going to another, which waits until the handler returns.
            "lost": the partition has gone with no handover, so drop its state.
            "state_not_taken": nobody took this state, as when the last member leaves.
        watermark: The time, for a watermark. For "assigned", the last before a handover, or -2**63.
        barrier: The id, for a barrier or an aborted one.
        producer: The producer's index, for the three kinds about one. When over a thousand
            events are waiting, one stands for the rest of its kind, and has -1.
        label: That producer's label or, with -1, how many the event stands for.
        ended: For "inherited": nothing more will come from that producer.
        partition: For a member, the one that the event is about.
        epoch: For a member, the number of this ownership. It is higher for each later owner.
        origin: For "assigned": "new" if the partition has had no owner, "handover" if the last
            handed it over, and "orphaned" if that one died or left with nobody to take it.
        state: For "assigned" and "state_not_taken": what the last owner gave, or None.
    """

    kind: EventKind
    watermark: int = 0
    barrier: int = 0
    producer: int = 0
    label: str = ""
    ended: bool = False
    partition: int = 0
    epoch: int = 0
    origin: Literal["new", "handover", "orphaned"] | None = None
    state: bytes | None = field(default=None, repr=False)
    _member: Member | None = field(default=None, repr=False, compare=False)

    def hand_over(self, state: Buffer) -> None:
        """Give the state that the next owner is to have. Call it from the handler of "revoked".

        The state must account for every record of the partition that has been handed out, and
        so confirms them. One over max_state_bytes raises TooLargeError.
        """
        self._source("hand_over", "revoked")._hand_over(self, state)

    def restore(self, token: Buffer | None) -> None:
        """Skip the records that a checkpoint covers. Call it from the handler of "assigned".

        None does nothing. A token that cannot be used raises BadCheckpointError. That it is too
        old may only come out later, from a read.
        """
        self._source("restore", "assigned")._restore(self, token)

    def _source(self, call: str, kind: EventKind) -> Member:
        if self._member is None or self.kind != kind:
            raise InvalidError(f"{call} is for a member's {kind} event, and this is {self.kind}")
        return self._member
