"""The events that a consumer has yet to hand out."""

from collections import Counter, deque
from dataclasses import replace

from .._events import Event, EventKind

MAX_QUEUED = 1024


class EventQueue(deque[Event]):
    """Stays bounded while producers come and go, and the application does not read."""

    def __init__(self) -> None:
        super().__init__()
        self._untold: Counter[EventKind] = Counter()

    def tell(self, event: Event) -> None:
        """Queue an event about one producer. Beyond the limit it is only counted."""
        if len(self) < MAX_QUEUED:
            self.append(event)
            return
        if not self._untold[event.kind]:
            self.append(Event(event.kind, producer=-1))
        self._untold[event.kind] += 1

    def take(self) -> Event:
        """Remove the first event. One that stands for several says how many."""
        event = self.popleft()
        if event.producer < 0:
            return replace(event, label=f"{self._untold.pop(event.kind)} more producers")
        return event
