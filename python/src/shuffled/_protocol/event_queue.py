"""The events that a consumer has yet to hand out."""

from collections import Counter, deque
from dataclasses import replace
from typing import TypeVar

from .._events import Event, EventKind

MAX_QUEUED = 1024

C = TypeVar("C")


class EventQueue(deque[tuple[Event, C | None]]):
    """Events with their channels. It stays bounded while producers come and go, and nobody reads.

    An event has no channel if it stands for several, or outlives its own.
    """

    def __init__(self) -> None:
        super().__init__()
        self._untold: Counter[EventKind] = Counter()

    def tell(self, event: Event, channel: C) -> None:
        """Queue an event about one producer. Beyond the limit it is only counted."""
        if len(self) < MAX_QUEUED:
            self.append((event, channel))
            return
        if not self._untold[event.kind]:
            self.append((Event(event.kind, producer=-1), None))
        self._untold[event.kind] += 1

    def take(self) -> tuple[Event, C | None]:
        """Remove the first event. One that stands for several says how many."""
        event, channel = self.popleft()
        if event.producer < 0:
            event = replace(event, label=f"{self._untold.pop(event.kind)} more producers")
        return event, channel
