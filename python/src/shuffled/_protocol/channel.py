"""A consumer's side of one channel. A fixed consumer has one, and a member one for each epoch."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from .._errors import ConflictError
from .._events import Event
from .checkpoints import Checkpoints
from .declaration import Declaration
from .event_queue import EventQueue
from .messages import Fragment, ProducerState
from .records import Record, decode
from .settings import Settings
from .source import Source, Sources
from .table import Cursor, Table
from .tokens import Token


@dataclass(eq=False, slots=True)
class Intake:
    """What a consumer's channels have in common."""

    settings: Settings
    sources: Sources = field(default_factory=Sources)
    channels: dict[int, "Channel"] = field(default_factory=dict)  # that it holds, by index
    ahead: set["Channel"] = field(default_factory=set)  # may have seen more than is confirmed
    events: "EventQueue[Channel]" = field(default_factory=EventQueue)
    declaration: Declaration | None = None
    has_read: bool = False  # the consumer has read something itself, and not only inherited

    def is_open(self) -> bool:
        """Report whether the exchange is known to be an open one."""
        return self.declaration is not None and not self.declaration.producers

    def cursors(self) -> list[Cursor]:
        """Return those of every channel."""
        return [c for channel in self.channels.values() for c in channel.table.cursors.values()]


class Grant(NamedTuple):
    """A daemon's word that it sends a channel to this consumer."""

    replaced: bool  # it knew an earlier holder
    suspect: bool  # which did not pass on how far it got


@dataclass(slots=True)
class Delivery:
    """The fragment being handed out. The application's thread raises handed without the lock."""

    channel: "Channel"
    cursor: Cursor
    seq: int
    size: int  # in bytes
    records: list[Record]
    handed: int
    seen: int  # of those, how many the channel has counted
    stop: int  # where to ask the session again


class Channel:
    """Merges what the daemons send of one channel, and sees that they hear what is confirmed."""

    def __init__(self, intake: Intake, index: int, now: float, epoch: int = 0) -> None:
        self.index = index
        self.epoch = epoch  # 0 for a fixed consumer
        self.held_since = now
        self.over = False  # the consumer no longer holds it
        self.grants: dict[Source, Grant] = {}  # on the present connections
        self.in_doubt_since = math.inf  # the first sign that an End may have been forgotten
        self.table = Table(index, self.emit, lambda event: intake.events.tell(event, self))
        self.checkpoints = Checkpoints(intake.settings.hello, index, self.table)
        self._intake = intake
        self._finished = False  # a daemon has said that all its input is confirmed

    def emit(self, event: Event) -> None:
        """Queue an event of this channel."""
        self._intake.events.append((event, self))

    def wire(self, declaration: Declaration, now: float) -> None:
        """Find the channel's producers."""
        self.table.wire(declaration)
        self._wake_rows(now)

    def input_ended(self) -> bool:
        """Report whether every wired producer has ended."""
        return self._finished or self.table.all_ended()

    def is_needed(self, ended_at: float, now: float) -> bool:
        """Report whether anybody may need the channel again, whose Ends were confirmed then."""
        intake = self._intake
        if now - ended_at >= intake.settings.grace:
            return False
        sources = [s for s in intake.sources if s.connected or intake.sources.is_wanted(s)]
        # One that has only inherited may yet hear that the run was over before it came.
        if not (intake.has_read or all(source.tried for source in sources)):
            return True
        # Until it is done, a producer that loses its daemon needs the confirmation again. A
        # daemon that is still heard after two timeouts has passed it on.
        patience = 2 * intake.settings.timeout
        in_doubt = {
            s
            for s in sources
            if not (s.connected and s.heard_at - max(s.steady_since, ended_at) > patience)
        }
        # The producer of an inherited End may be at any daemon.
        return bool(in_doubt) and any(
            not cursor.confirmed.done and (not cursor.last_source or cursor.last_source in in_doubt)
            for cursor in self.table.holders.values()
        )

    def doubt(self, now: float) -> None:
        """Take a sign that an End may have been forgotten."""
        self.in_doubt_since = min(self.in_doubt_since, now)

    def on_welcome(self, source: Source) -> None:
        """Owe a new connection the confirmations that stop it from repeating what they cover."""
        is_open = self._intake.is_open()
        source.unsent.update(
            (self.index, c.incarnation)
            for c in self.table.cursors.values()
            if c.last_source is source or (c.confirmed.ended and not is_open)
        )

    def on_grant(self, source: Source, grant: Grant, now: float) -> None:
        """Start the channel on a connection."""
        self.grants[source] = grant
        if grant.suspect and len({s.daemon or s.name for s in self._intake.sources}) > 1:
            self.doubt(now)

    def on_drop(self, source: Source, now: float) -> None:
        """Take note that a connection has ended."""
        self.grants.pop(source, None)
        for cursor in self.table.cursors.values():
            if source in cursor.sources:
                cursor.sources.remove(source)
                cursor.absent_since = now

    def on_gone(self, incarnation: int) -> None:
        """Forget a producer that has left an open exchange for good."""
        self.checkpoints.dormant.pop(incarnation, None)
        if cursor := self.table.cursors.get(incarnation):
            self.table.forget(cursor)

    def meet(self, source: Source, state: ProducerState, now: float) -> None:
        """Look at a new producer. What has been confirmed of it went to an earlier consumer."""
        at, settings, grant = state.position, self._intake.settings, self.grants[source]
        if at.incarnation in self.checkpoints.dormant:
            self._wake(at.incarnation, now, state.label, state.replayed)
            return
        inherits = at.next or at.skip or at.ended or state.inherited
        if inherits and settings.hello.fresh:
            raise ConflictError(
                f"a fresh start on {settings.title} was refused, because an earlier consumer "
                f"has read from producer {at.slot}: use a new run id, or cancel the other run"
            )
        if inherits or (grant.suspect and at.started < settings.hello.position.started):
            self.table.tell(Event("inherited", producer=at.slot, label=state.label, ended=at.ended))
        if not grant.replaced and at.next and state.replayed:
            self.doubt(now)

    def on_producer(self, source: Source, state: ProducerState, now: float) -> None:
        """Take what a daemon knows of a producer."""
        known = self.table.cursors.get(state.position.incarnation)
        before = known.confirmed if known else None
        self._report(self.table.resolve(state.position.resolved))
        cursor = self.table.learn(state, now)
        self._intake.ahead.add(self)
        if state.local:
            cursor.sources.add(source)
            cursor.last_source, cursor.declared_lost = source, False
            cursor.label, cursor.grace = state.label, state.grace_ms / 1000
            if cursor.confirmed != state.position:
                source.unsent.add((self.index, cursor.incarnation))
        if cursor.confirmed.ended and cursor.confirmed != before:
            self._report([cursor])

    def on_finished(self, source: Source) -> None:
        """Take a daemon's word that the channel's holders have confirmed every End."""
        table = self.table
        for cursor in table.cursors.values():
            if cursor.last_source is source and not cursor.confirmed.done:
                cursor.confirmed = cursor.confirmed._replace(done=True)
                self._report([cursor])
        # A producer that is still running at another daemon proves that word out of date.
        holders = table.holders.values()
        if self._finished or not all(c.seen.ended or c.last_source is source for c in holders):
            return
        self._finished = True
        for i in sorted(table.gate.unended - table.holders.keys() if table.gate else ()):
            table.tell(Event("inherited", producer=i, ended=True))

    def open(self, source: Source, fragment: Fragment) -> Delivery | None:
        """Act on a fragment, and return its new records if it has any."""
        intake = self._intake
        cursor = self.table.cursors.get(fragment.incarnation)
        if self.over or not (cursor and intake.declaration) or fragment.seq < cursor.seen.next:
            return None
        intake.has_read = True
        source.note_progress()
        seen = cursor.seen
        skip = seen.skip if fragment.seq == seen.next else 0
        if skip >= fragment.records:
            self.table.advance(cursor, seen.past(fragment.seq, fragment.kind, fragment.body))
            intake.ahead.add(self)
            return None
        redelivered = fragment.seq < cursor.redelivered_below
        partition = self.index if self.epoch else 0
        records = decode(fragment, intake.declaration.key_type, seen.slot, redelivered, partition)
        size = len(fragment.body)
        return Delivery(self, cursor, fragment.seq, size, records, skip, skip, len(records))

    def see(self, delivery: Delivery, handed: int) -> bool:
        """Count a delivery's first records as handed out, and report whether that is news."""
        if handed <= delivery.seen:
            return False
        self.checkpoints.hand(handed - delivery.seen)
        delivery.seen = handed
        whole = handed == len(delivery.records)
        next_, skip = (delivery.seq + 1, 0) if whole else (delivery.seq, handed)
        self.table.see(delivery.cursor, delivery.cursor.seen._replace(next=next_, skip=skip))
        self._intake.ahead.add(self)
        return True

    def hand(self, event: Event) -> bool:
        """Take note of an event that is next, and report whether to tell the application."""
        if self.over or not self.checkpoints.is_news(event):
            return False
        if event.barrier:
            self.table.inherit(event.barrier)
            self._intake.ahead.add(self)
        return True

    def confirm(self) -> None:
        """Confirm all that is seen."""
        if not self.over:
            self.checkpoints.confirmed = self.checkpoints.handed
            self._report(self.table.confirm())

    def restore(self, data: bytes, now: float) -> None:
        """Skip all that the application's token covers."""
        token = self.checkpoints.read(data)
        self.checkpoints.accept(token)
        if not self.over:
            self.load(token, now, this_run=bool(token.run))

    def load(self, token: Token, now: float, *, this_run: bool) -> None:
        """Move on to a token, as if all in it had been confirmed here."""
        self.checkpoints.load(token, this_run=this_run)
        self._wake_rows(now)

    def _wake_rows(self, now: float) -> None:
        """Wake the rows that the table has, and the Ends, whose producers may have left."""
        expected = self.checkpoints.expected if self.table.gate else ()
        for incarnation, row in list(self.checkpoints.dormant.items()):
            if incarnation in self.table.cursors or (
                row.position.ended and incarnation in expected
            ):
                self._wake(incarnation, now)

    def _wake(self, incarnation: int, now: float, label: str = "", replayed: int = 0) -> None:
        cursor = self.checkpoints.wake(incarnation, now, label, replayed)
        self._report([cursor, *self.table.resolve(self.checkpoints.barrier)])

    def _report(self, cursors: Iterable[Cursor]) -> None:
        for cursor in cursors:
            # Every daemon keeps an End, so that a replacement can learn it from any.
            everywhere = cursor.confirmed.ended and not self._intake.is_open()
            for source in self._intake.sources:
                if source.connected and (everywhere or source in cursor.sources):
                    source.unsent.add((self.index, cursor.incarnation))
