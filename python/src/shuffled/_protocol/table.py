"""A consumer's table of producers: what it has seen and confirmed of each."""

from collections.abc import Callable
from dataclasses import dataclass, field

from .._errors import ConflictError
from .._events import Event
from .declaration import Declaration
from .gate import Gate
from .messages import ProducerState
from .position import Position
from .source import Source


@dataclass(eq=False, slots=True)
class Cursor:
    """A consumer's progress with one incarnation of a producer."""

    seen: Position
    confirmed: Position
    label: str
    grace: float
    redelivered_below: int
    absent_since: float
    sources: set[Source] = field(default_factory=set)  # connected daemons that call it local
    last_source: Source | None = None
    declared_lost: bool = False

    @property
    def incarnation(self) -> int:
        """The producer's incarnation."""
        return self.seen.incarnation

    def __str__(self) -> str:
        return f"producer {self.seen.slot} ({self.label})"


class Table:
    """The cursors, the events that they give rise to, and which of them are unconfirmed."""

    def __init__(
        self, index: int, emit: Callable[[Event], None], tell: Callable[[Event], None]
    ) -> None:
        self.cursors: dict[int, Cursor] = {}  # by incarnation
        self.holders: dict[int, Cursor] = {}  # by index, unless the exchange is open
        self.gate: Gate | None = None  # unless the exchange is open
        self.told = 0  # the last barrier that the application was told of
        self.resolved = 0  # the last that it confirmed
        self.tell = tell  # queues an event about one producer
        self._emit = emit  # and any other
        self._index = index
        self._changed: set[Cursor] = set()

    def all_ended(self) -> bool:
        """Report whether every wired producer is seen to have ended."""
        return self.gate is not None and not self.gate.unended

    def wire(self, declaration: Declaration) -> None:
        """Take the first declaration."""
        if declaration.producers:
            self.gate = Gate(declaration.producers_of(self._index), self._emit)
            self.gate.inherit(self.told)
            for cursor in self.cursors.values():
                self._assign_input(cursor)
            for cursor in self.holders.values():
                self.gate.update(cursor.seen)

    def learn(self, state: ProducerState, now: float) -> Cursor:
        """Add or merge a cursor."""
        position = state.position
        cursor = self.cursors.get(position.incarnation)
        if cursor is None:
            cursor = Cursor(
                position, position, state.label, state.grace_ms / 1000, state.replayed, now
            )
            self.cursors[position.incarnation] = cursor
            self._assign_input(cursor)
        cursor.redelivered_below = max(cursor.redelivered_below, state.inherited)
        cursor.confirmed = cursor.confirmed.merge(position._replace(resolved=self.resolved))
        self.inherit(position.resolved)
        self.advance(cursor, position)
        return cursor

    def _assign_input(self, cursor: Cursor) -> None:
        if self.gate is None:
            return
        position = cursor.seen
        holder = self.holders.get(position.slot)
        if holder is None or position.supersedes(holder.seen):
            self.holders[position.slot] = cursor
            if position.replace and (holder or not position.next):
                self.tell(Event("producer_replaced", producer=position.slot, label=cursor.label))
        elif not holder.seen.supersedes(position):
            raise ConflictError(
                f"{holder} and {cursor} claim one index: "
                "give each its own, or let the later replace"
            )

    def report_lost(self, cursor: Cursor) -> None:
        """Report, once, a producer that has left an open exchange without its End."""
        if not (cursor.seen.ended or cursor.declared_lost):
            cursor.declared_lost = True
            self.tell(Event("producer_lost", producer=cursor.seen.slot, label=cursor.label))

    def forget(self, cursor: Cursor) -> None:
        """Drop the cursor of a producer that has left an open exchange for good."""
        self.report_lost(cursor)
        del self.cursors[cursor.incarnation]
        self._changed.discard(cursor)

    def see(self, cursor: Cursor, position: Position) -> None:
        """Count records as handed out."""
        cursor.seen = cursor.seen.merge(position)
        self._changed.add(cursor)

    def advance(self, cursor: Cursor, position: Position) -> None:
        """Count events as seen, and act on them."""
        self.see(cursor, position)
        if self.gate and self.holders.get(position.slot) is cursor:
            self.gate.update(cursor.seen)

    def inherit(self, barrier: int) -> None:
        """Take note of a barrier that the application has been told of, here or before."""
        self.told = max(self.told, barrier)
        if self.gate:
            self.gate.inherit(barrier)

    def confirm(self) -> list[Cursor]:
        """Confirm all that is seen, and return the cursors that changed."""
        changed = self.resolve(self.told)
        for cursor in self._changed:
            confirmed = cursor.confirmed.merge(cursor.seen)
            if confirmed != cursor.confirmed:
                cursor.confirmed = confirmed
                changed.append(cursor)
        self._changed.clear()
        return changed

    def resolve(self, barrier: int) -> list[Cursor]:
        """Put a confirmed barrier in every cursor, and return the cursors that changed."""
        if barrier <= self.resolved:
            return []
        self.resolved = barrier
        for cursor in self.cursors.values():
            cursor.confirmed = cursor.confirmed._replace(resolved=barrier)
        return list(self.cursors.values())
