"""Merges the producers wired to one consumer, after Flink's InputGate."""

from collections.abc import Callable, Sequence

from .._events import Event, EventKind
from .position import Position
from .valve import Valve


class Gate:
    """Turns each input's position into watermarks, barriers and the end of input."""

    def __init__(self, inputs: Sequence[int], emit: Callable[[Event], None]) -> None:
        self.unended = set(inputs)
        self._barriers = dict.fromkeys(inputs, 0)
        self._pending = 0
        self._resolved = 0
        self._valve = Valve(inputs, emit)
        self._emit = emit

    def inherit(self, resolved: int) -> None:
        """Take note of a barrier that this index has already resolved."""
        self._resolved = max(self._resolved, resolved)

    def update(self, position: Position) -> None:
        """Take the position of the producer that holds an index."""
        i = position.slot
        if i not in self._barriers:
            return
        if position.ended:
            self.unended.discard(i)
        else:
            self.unended.add(i)
        quiet = position.idle or position.ended
        if not quiet:
            self._valve.active(i)
        self._valve.watermark(i, position.watermark)
        if quiet:
            self._valve.idle(i, announce=bool(self.unended))
        self._reach(i, position.barrier)

    def _reach(self, i: int, barrier: int) -> None:
        self._barriers[i] = barrier
        if barrier != self._pending:
            self._resolve("barrier_aborted", min(barrier, self._pending))
            self._pending = max(barrier, self._pending)
        if all(self._barriers[j] == self._pending for j in self.unended):
            self._resolve("barrier", self._pending)

    def _resolve(self, kind: EventKind, barrier: int) -> None:
        if barrier > self._resolved:
            self._resolved = barrier
            self._emit(Event(kind, barrier=barrier))
