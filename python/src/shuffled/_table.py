"""A consumer's table of producers: what it has seen and confirmed of each."""

from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ._declaration import Declaration
from ._errors import ConflictError
from ._events import Event
from ._gate import Gate
from ._messages import ProducerNews
from ._position import Position

if TYPE_CHECKING:
    from ._source import Source


@dataclass(eq=False, slots=True)
class Row:
    """One incarnation of a producer."""

    seen: Position
    confirmed: Position
    label: str
    grace: float
    redelivered_below: int
    homeless_at: float
    homes: "set[Source]" = field(default_factory=set)  # connected daemons that call it local
    last_home: "Source | None" = None
    mourned: bool = False

    def __str__(self) -> str:
        return f"producer {self.seen.slot} ({self.label})"


class Table:
    """The rows, the events that they give rise to, and which of them are unconfirmed."""

    def __init__(self, index: int) -> None:
        self.rows: dict[int, Row] = {}  # by incarnation
        self.holders: dict[int, Row] = {}  # by index, unless the exchange is open
        self.events: deque[Event] = deque()
        self.declaration: Declaration | None = None
        self.gate: Gate | None = None  # unless the exchange is open
        self._index = index
        self._moved: set[Row] = set()
        self._told = 0  # the last barrier that the application was told of
        self._resolved = 0  # the last that it confirmed

    def declare(self, declaration: Declaration, daemon: str) -> None:
        """Take a daemon's declaration."""
        if self.declaration is None:
            declaration.check()
            self.declaration = declaration
            if declaration.producers:
                self.gate = Gate(declaration.producers_of(self._index), self.events.append)
                self.gate.inherit(self._told)
                for row in self.rows.values():
                    self._seat(row)
                for row in self.holders.values():
                    self.gate.update(row.seen)
        elif declaration != self.declaration:
            raise ConflictError(
                f"daemon {daemon} has another declaration of the exchange than came before: "
                + declaration.difference(self.declaration)
            )

    def learn(self, news: ProducerNews, now: float) -> Row:
        """Add or merge a row."""
        position = news.position
        row = self.rows.get(position.incarnation)
        if row is None:
            row = Row(position, position, news.label, news.grace_ms / 1000, news.replayed, now)
            self.rows[position.incarnation] = row
            self._seat(row)
        row.redelivered_below = max(row.redelivered_below, news.inherited)
        row.confirmed = row.confirmed.merge(position._replace(resolved=self._resolved))
        self._told = max(self._told, position.resolved)
        if self.gate:
            self.gate.inherit(position.resolved)
        self.advance(row, position)
        return row

    def _seat(self, row: Row) -> None:
        if self.gate is None:
            return
        position = row.seen
        holder = self.holders.get(position.slot)
        if holder is None or position.supersedes(holder.seen):
            self.holders[position.slot] = row
            if position.replace and (holder or not position.next):
                self.events.append(
                    Event("producer_replaced", producer=position.slot, label=row.label)
                )
        elif not holder.seen.supersedes(position):
            raise ConflictError(
                f"{holder} and {row} claim one index: give each its own, or let the later replace"
            )

    def mourn(self, row: Row) -> None:
        """Report, once, a producer that has left an open exchange without its End."""
        if not (row.seen.ended or row.mourned):
            row.mourned = True
            self.events.append(Event("producer_lost", producer=row.seen.slot, label=row.label))

    def forget(self, row: Row) -> None:
        """Drop the row of a producer that has left an open exchange for good."""
        self.mourn(row)
        del self.rows[row.seen.incarnation]
        self._moved.discard(row)

    def see(self, row: Row, position: Position) -> None:
        """Count records as handed out."""
        row.seen = row.seen.merge(position)
        self._moved.add(row)

    def advance(self, row: Row, position: Position) -> None:
        """Count events as seen, and act on them."""
        self.see(row, position)
        if self.gate and self.holders.get(position.slot) is row:
            self.gate.update(row.seen)

    def next_event(self) -> Event:
        """Remove the first event, which the application is about to be told."""
        event = self.events.popleft()
        self._told = max(self._told, event.barrier)
        return event

    def confirm(self) -> list[Row]:
        """Confirm all that is seen, and return the rows that changed."""
        changed = self.resolve(self._told)
        for row in self._moved:
            confirmed = row.confirmed.merge(row.seen)
            if confirmed != row.confirmed:
                row.confirmed = confirmed
                changed.append(row)
        self._moved.clear()
        return changed

    def resolve(self, barrier: int) -> list[Row]:
        """Put a confirmed barrier in every row, and return the rows that changed."""
        if barrier <= self._resolved:
            return []
        self._resolved = barrier
        for row in self.rows.values():
            row.confirmed = row.confirmed._replace(resolved=barrier)
        return list(self.rows.values())
