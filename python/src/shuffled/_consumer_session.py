"""A consumer's side of the protocol, without sockets, threads or a clock."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from . import _records
from ._errors import Code, Error
from ._events import Event
from ._frames import MAX_RECORD_BYTES
from ._messages import RUN_HEADER_BYTES, Close, ProducerNews, Run
from ._options import Options
from ._records import Record
from ._session import Session
from ._source import Source
from ._table import Row, Table
from ._watch import Watch
from ._window import MIN_WINDOW_BYTES

_CHECK_SECONDS = 0.05


@dataclass(slots=True)
class Cursor:
    """The run being handed out. The application's thread raises handed without the lock."""

    row: Row
    seq: int
    size: int  # in bytes
    records: list[Record]
    handed: int
    stop: int  # where to ask the session again


class ConsumerSession(Session):
    """Merges every daemon's runs into one sequence without repeats, and confirms it."""

    def __init__(self, options: Options, *, manual: bool, now: float) -> None:
        super().__init__()
        self.hello = options.hello._replace(manual=manual)
        self.table = Table(options.index)
        self.sources: list[Source] = []
        self.watch = Watch(self.table, self.sources, options.grace, now)
        self.inbox: deque[tuple[Source, Run]] = deque()
        self.cursor: Cursor | None = None
        self.one_by_one = False  # the last read was of a record, not a batch
        self.holding = False  # the application has an unconfirmed record or barrier
        self.producers_blocked = False
        self._options = options
        self._finished = False
        self._check_due = now

    def end(self, error: Error | None, farewell: Close | None) -> None:
        self._confirm_passed()
        if self.cursor:
            self.cursor.stop = 0
        super().end(error, farewell)

    def fail(self, error: Error) -> None:
        self.end(error, Close(Code.LEAVING, str(error)))

    def tick(self, now: float) -> None:
        if self.over or now < self._check_due:
            return
        self._check_due = now + _CHECK_SECONDS
        self._confirm_passed()
        if not self.input_ended():
            try:
                self.watch.check(now)
            except Error as error:
                self.fail(error)

    def window_bytes(self) -> int:
        """Return each daemon's share of the buffer."""
        share = self._options.buffer_bytes // len(self.sources)
        return min(max(share, MIN_WINDOW_BYTES), MAX_RECORD_BYTES)

    def on_producer(self, source: Source, news: ProducerNews, now: float) -> None:
        """Take a Producer frame."""
        if news.gone:
            if row := self.table.rows.get(news.position.incarnation):
                self.table.forget(row)
            return
        if news.position.incarnation not in self.table.rows:
            self.watch.on_new_row(news, now)
        self._report(self.table.resolve(news.position.resolved))
        row = self.table.learn(news, now)
        if news.local:
            row.homes.add(source)
            row.last_home, row.mourned = source, False
            if row.confirmed != news.position:
                source.unsent.add(row)
        if news.position.ended:
            self._report([row])

    def on_finished(self, source: Source) -> None:
        """Take a daemon's word that this index has confirmed every End."""
        # A producer that is still running at another daemon proves that word out of date.
        rows = self.table.holders.values()
        self._finished |= all(row.seen.ended or row.last_home is source for row in rows)

    def on_drop(self, source: Source, now: float) -> None:
        """Discard what a connection brought and the next will bring again."""
        self.inbox = deque(item for item in self.inbox if item[0] is not source)
        for row in self.table.rows.values():
            if source in row.homes:
                row.homes.remove(source)
                row.homeless_at = now

    def has_more(self) -> bool:
        """Report whether take has anything to look at."""
        return bool(self.inbox or self.table.events)

    def take(self) -> Cursor | Event | None:
        """Return the next records or event to hand out, or None if there is nothing yet."""
        if (cursor := self.take_records()) or not self.table.events:
            return cursor
        event = self.table.next_event()
        self.holding |= bool(event.barrier)
        return event

    def take_records(self) -> Cursor | None:
        """Return the next records to hand out, unless an event comes first."""
        while self.cursor is None and self.inbox and not self.table.events:
            self.cursor = self._open(*self.inbox.popleft())
        return self.cursor

    def put_down(self) -> None:
        """Count the cursor's handed records as seen, and let go of it if that is all."""
        if cursor := self.cursor:
            self._see(cursor, cursor.handed)
            if cursor.handed == len(cursor.records):
                self.cursor = None

    def confirm(self) -> None:
        """Confirm all that has been handed out."""
        self.put_down()
        self._report(self.table.confirm())
        self.holding = False

    def input_ended(self) -> bool:
        """Report whether every wired producer has ended."""
        gate = self.table.gate
        return self._finished or (gate is not None and not gate.unended)

    def may_leave(self, ended_at: float) -> bool:
        """Report whether no producer still needs to hear that its End is confirmed."""
        patience = 2 * self._options.timeout
        return all(
            row.confirmed.done
            or (home := row.last_home) is None
            or home.retired
            or (home.connected and home.heard_at - max(home.changed_at, ended_at) > patience)
            for row in self.table.holders.values()
        )

    def _open(self, source: Source, run: Run) -> Cursor | None:
        """Act on a run from the inbox, and return its new records if it has any."""
        source.window.empty(RUN_HEADER_BYTES + len(run.body))
        table = self.table
        row = table.rows.get(run.incarnation)
        if row is None or table.declaration is None or run.seq < row.seen.next:
            return None
        skip = row.seen.skip if run.seq == row.seen.next else 0
        if skip >= run.records:
            table.advance(row, row.seen.past(run.seq, run.kind, run.body))
            return None
        redelivered = run.seq < row.redelivered_below
        records = _records.decode(run, table.declaration.key_type, row.seen.slot, redelivered)
        return Cursor(row, run.seq, len(run.body), records, skip, len(records))

    def _see(self, cursor: Cursor, handed: int) -> None:
        seen = cursor.row.seen
        reached = (cursor.seq + 1, 0) if handed == len(cursor.records) else (cursor.seq, handed)
        if handed > 0 and reached > (seen.next, seen.skip):
            self.table.see(cursor.row, seen._replace(next=reached[0], skip=reached[1]))
            self.holding = True

    def _confirm_passed(self) -> None:
        """Confirm the cursor's records that the application has asked past."""
        if self.cursor and self.one_by_one and not self.hello.manual:
            self._see(self.cursor, self.cursor.handed - 1)
            self._report(self.table.confirm())

    def _report(self, rows: Iterable[Row]) -> None:
        for row in rows:
            # Every daemon keeps an End, so that a replacement can learn it from any.
            everywhere = row.confirmed.ended and self.table.gate is not None
            for source in self.sources:
                if source.connected and (everywhere or source in row.homes):
                    source.unsent.add(row)
