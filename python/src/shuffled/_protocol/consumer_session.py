"""A consumer's dealings with its daemons."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from .._errors import Code, Error, ProducerLostError
from .._events import Event
from .deadlines import Deadlines
from .declaration import Declaration
from .frames import MAX_RECORD_BYTES, Fields, Type, frame, numbers
from .messages import FRAGMENT_HEADER_BYTES, Close, Fragment, Hello, ProducerState, Welcome
from .position import Kind
from .records import Record, decode
from .session import Session
from .settings import Settings
from .source import Source
from .table import Cursor, Table
from .window import MIN_WINDOW_BYTES, Window

_CHECK_SECONDS = 0.05


@dataclass(slots=True)
class Delivery:
    """The fragment being handed out. The application's thread raises handed without the lock."""

    cursor: Cursor
    seq: int
    size: int  # in bytes
    records: list[Record]
    handed: int
    stop: int  # where to ask the session again


class ConsumerSession(Session[Source]):
    """Merges every daemon's fragments into one sequence without repeats, and confirms it."""

    def __init__(self, settings: Settings, *, manual: bool, now: float) -> None:
        super().__init__(settings)
        self.manual = manual
        self.table = Table(settings.slot)
        self.sources: list[Source] = []
        self.deadlines = Deadlines(self.table, self.sources, settings.grace, now)
        self.delivery: Delivery | None = None
        self.one_by_one = False  # the last read was of a record, not a batch
        self.holding = False  # the application has an unconfirmed record or barrier
        self.confirm_requested = False
        self._inbox: deque[tuple[Source, Fragment]] = deque()
        self._finished = False
        self._check_due = now

    def end(self, error: Error | None, close_reason: Close | None) -> None:
        if not self.over:
            self._confirm_passed()
        if self.delivery:
            self.delivery.stop = 0
        super().end(error, close_reason)

    def wants(self, link: Source) -> bool:
        return not link.is_alias_among(self.sources)

    def fail(self, error: Error) -> None:
        self.end(error, Close(Code.LEAVING, str(error)))

    def tick(self, now: float) -> None:
        if self.over or now < self._check_due:
            return
        self._check_due = now + _CHECK_SECONDS
        self._confirm_passed()
        if not self.input_ended():
            try:
                self.deadlines.check(now)
            except Error as error:
                self.fail(error)

    def waiting_for(self) -> str:
        return self.deadlines.waiting_for()

    def hello(self) -> Hello:
        return self.settings.hello._replace(manual=self.manual)

    def on_welcome(self, link: Source, welcome: Welcome, now: float) -> None:
        link.daemon = welcome.daemon
        link.changed_at = now
        link.declared = False
        link.window = Window()
        link.unsent = {c.incarnation for c in self.table.holders.values() if c.confirmed.ended}
        self.deadlines.on_welcome(welcome, now)

    def on_frame(self, link: Source, type_: int, fields: Fields, now: float) -> None:
        link.heard_at = now
        match type_:
            case Type.DATA:
                link.window.fill(fields.remaining())
                self._inbox.extend((link, fragment) for fragment in Fragment.read_all(fields))
                self._confirm_empty_producers()
            case Type.PRODUCER:
                self._on_producer(link, ProducerState.read(fields), now)
            case Type.DECLARATION:
                self.table.declare(Declaration.read(fields), link.name)
                link.declared = True
            case Type.BACKLOG:
                link.window.want(*fields.unpack("<Q"))
            case Type.RELEASE:
                link.window.release(*fields.unpack("<Q"))
            case Type.WAITING:
                self.confirm_requested = True

    def on_close(self, link: Source, close: Close) -> None:
        if close.code == Code.FINISHED:
            # A producer that is still running at another daemon proves that word out of date.
            holders = self.table.holders.values()
            self._finished |= all(c.seen.ended or c.last_source is link for c in holders)
        elif close.code == Code.LEAVING and link.connected:
            self.deadlines.daemon_left = True
        elif close.code == Code.PRODUCER_LOST and not close.retry:
            # Passing it on lets the other daemons' producers hear why.
            self.end(ProducerLostError(f"daemon {link.name}: {close.message}"), close)

    def on_drop(self, link: Source, now: float) -> None:
        link.changed_at = now
        # The next connection will bring these again.
        self._inbox = deque(item for item in self._inbox if item[0] is not link)
        for cursor in self.table.cursors.values():
            if link in cursor.sources:
                cursor.sources.remove(link)
                cursor.absent_since = now

    def outgoing(self, link: Source, now: float) -> list[bytes]:
        cursors = filter(None, map(self.table.cursors.get, link.unsent))
        frames = [frame(Type.CONFIRM, cursor.confirmed.pack()) for cursor in cursors]
        link.unsent.clear()
        if link.declared:
            share = self.settings.buffer_bytes // len(self.sources)
            if credit := link.window.grant(min(max(share, MIN_WINDOW_BYTES), MAX_RECORD_BYTES)):
                frames.append(numbers(Type.CREDIT, credit))
        return frames

    def has_more(self) -> bool:
        """Report whether take has anything to look at."""
        return bool(self._inbox or self.table.events)

    def take(self) -> Delivery | Event | None:
        """Return the next records or event to hand out, or None if there is nothing yet."""
        if (delivery := self.take_records()) or not self.table.events:
            return delivery
        event = self.table.next_event()
        self.holding |= bool(event.barrier)
        return event

    def take_records(self) -> Delivery | None:
        """Return the next records to hand out, unless an event comes first."""
        while self.delivery is None and self._inbox and not self.table.events:
            self.delivery = self._open(*self._inbox.popleft())
        return self.delivery

    def put_down(self) -> None:
        """Count the delivery's handed records as seen, and let go of it if that is all."""
        if delivery := self.delivery:
            self._see(delivery, delivery.handed)
            if delivery.handed == len(delivery.records):
                self.delivery = None

    def confirm(self) -> None:
        """Confirm all that has been handed out."""
        self.put_down()
        self._report(self.table.confirm())
        self.holding = False

    def input_ended(self) -> bool:
        """Report whether every wired producer has ended."""
        gate = self.table.gate
        return self._finished or (gate is not None and not gate.unended)

    def _confirm_empty_producers(self) -> None:
        """Confirm Ends unasked while the header is awaited: its producer may start only then."""
        if self.table.declaration and self.table.declaration.awaits_header():
            while self._inbox and self._inbox[0][1].kind == Kind.END:
                self._open(*self._inbox.popleft())
            self._report(self.table.confirm())

    def _on_producer(self, source: Source, state: ProducerState, now: float) -> None:
        if state.gone:
            if cursor := self.table.cursors.get(state.position.incarnation):
                self.table.forget(cursor)
            return
        if state.position.incarnation not in self.table.cursors:
            self.deadlines.on_new_cursor(state, now)
        self._report(self.table.resolve(state.position.resolved))
        cursor = self.table.learn(state, now)
        if state.local:
            cursor.sources.add(source)
            cursor.last_source, cursor.declared_lost = source, False
            if cursor.confirmed != state.position:
                source.unsent.add(cursor.incarnation)
        if state.position.ended:
            self._report([cursor])

    def _open(self, source: Source, fragment: Fragment) -> Delivery | None:
        """Act on a fragment from the inbox, and return its new records if it has any."""
        source.window.empty(FRAGMENT_HEADER_BYTES + len(fragment.body))
        table = self.table
        cursor = table.cursors.get(fragment.incarnation)
        if cursor is None or table.declaration is None or fragment.seq < cursor.seen.next:
            return None
        skip = cursor.seen.skip if fragment.seq == cursor.seen.next else 0
        if skip >= fragment.records:
            table.advance(cursor, cursor.seen.past(fragment.seq, fragment.kind, fragment.body))
            return None
        redelivered = fragment.seq < cursor.redelivered_below
        records = decode(fragment, table.declaration.key_type, cursor.seen.slot, redelivered)
        return Delivery(cursor, fragment.seq, len(fragment.body), records, skip, len(records))

    def _see(self, delivery: Delivery, handed: int) -> None:
        seen = delivery.cursor.seen
        whole = handed == len(delivery.records)
        next_, skip = (delivery.seq + 1, 0) if whole else (delivery.seq, handed)
        if handed > 0 and (next_, skip) > (seen.next, seen.skip):
            self.table.see(delivery.cursor, seen._replace(next=next_, skip=skip))
            self.holding = True

    def _confirm_passed(self) -> None:
        """Confirm the delivery's records that the application has asked past."""
        if self.delivery and self.one_by_one and not self.manual:
            self._see(self.delivery, self.delivery.handed - 1)
            self._report(self.table.confirm())

    def _report(self, cursors: Iterable[Cursor]) -> None:
        for cursor in cursors:
            # Every daemon keeps an End, so that a replacement can learn it from any.
            everywhere = cursor.confirmed.ended and self.table.gate is not None
            for source in self.sources:
                if source.connected and (everywhere or source in cursor.sources):
                    source.unsent.add(cursor.incarnation)
