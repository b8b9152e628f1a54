"""A consumer's dealings with its daemons."""

from collections import deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from .._errors import (
    ClosedError,
    Code,
    ConflictError,
    Error,
    UnavailableError,
    UnsupportedError,
)
from .._events import Event
from .deadlines import Deadlines
from .declaration import Declaration
from .evidence import verdict, with_evidence
from .frames import MAX_RECORD_BYTES, Fields, Type, frame, numbers
from .messages import (
    FRAGMENT_HEADER_BYTES,
    Close,
    Feature,
    Fragment,
    Hello,
    History,
    ProducerState,
    Welcome,
)
from .position import Kind
from .records import Record, decode
from .session import Session
from .settings import Settings
from .source import Source, Sources
from .table import Cursor, Table
from .window import MIN_WINDOW_BYTES

_CHECK_SECONDS = 0.05
_OVERDUE = "this consumer to call confirm(): producers are waiting for a confirmation"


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
        super().__init__(settings, now)
        self.manual = manual
        self.table = Table(settings.slot)
        self.sources = Sources()
        self.deadlines = Deadlines(self.table, self.sources, settings.grace, now)
        self.delivery: Delivery | None = None
        self.one_by_one = False  # the last read was of a record, not a batch
        self.holding = False  # the application has an unconfirmed record or barrier
        self.confirm_requested = False
        self.confirm_overdue = False  # producers have waited for what the application holds
        # Called when the exchange turns out to be stored, to start another session in its place.
        self.on_stored: Callable[[], object] | None = None
        self._inbox: deque[tuple[Source, Fragment]] = deque()
        self._finished = False
        self._check_due = now

    @property
    def declaration(self) -> Declaration | None:
        """The exchange's declaration, once a daemon has sent it."""
        return self.table.declaration

    def end(self, error: Error | None, close_reason: Close | None) -> None:
        if not self.over:
            self._confirm_passed()
        if self.delivery:
            self.delivery.stop = 0
        super().end(error, close_reason)

    def wants(self, link: Source) -> bool:
        return self.sources.is_wanted(link)

    def owes_word(self, link: Source) -> bool:
        if not self.fails_run():  # only the application's last confirmations are worth it
            return isinstance(self.error, ClosedError) and super().owes_word(link)
        # A daemon that says to wait may be about to start another run, which the failure of
        # this one must not reach. That cannot be so for a consumer that has joined none.
        return self.wants(link) and not (link.waiting and any(s.welcomed for s in self.sources))

    def abort(self, reason: str) -> None:
        """End the session with a word that fails the run."""
        label = self.settings.hello.label.decode(errors="replace")
        who = f"consumer {self.settings.slot} ({label}) of {self.settings.title}"
        word = Close(Code.CONSUMER_LOST, f"{who} failed: {reason}")
        self.end(ClosedError(f"the consumer was aborted: {reason}"), word)

    def check_aborted(self) -> None:
        """Raise if no daemon has taken the word of an abort."""
        told = [source for source in self.sources if source.told]
        if any(source.features & Feature.RUNS or not source.welcomed for source in told):
            return
        outcome = "so producers will wait for their grace period"
        if told:
            raise UnsupportedError(
                f"daemon {told[0].name} is too old to let a consumer fail the job (it lacks the "
                f"runs feature), {outcome}: upgrade it"
            )
        troubles = "; ".join(map(str, self.sources)) or self.sources.lookup_trouble
        raise UnavailableError(f"no daemon could be told of the abort, {outcome}: {troubles}")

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
        overdue = _OVERDUE if self.confirm_overdue else ""
        return "; ".join(filter(None, (self.deadlines.waiting_for(), overdue)))

    def hello(self, link: Source) -> Hello:
        hello = self.settings.hello._replace(manual=self.manual)
        return with_evidence(hello, self.table, self.sources, link)

    def on_welcome(self, link: Source, welcome: Welcome, now: float) -> None:
        link.daemon, link.replaced, link.changed_at = welcome.daemon, welcome.replaced, now
        link.declared = link.left = False
        # These go out ahead of any credit, so that the daemon does not repeat what they cover.
        link.unsent = {
            c.incarnation
            for c in self.table.cursors.values()
            if c.last_source is link or (c.confirmed.ended and not self.table.is_open())
        }
        self.deadlines.on_welcome(welcome, now)
        link.history = welcome.history
        self._check_history(link, self.table.cursors)

    def on_wait(self, link: Source, history: History, now: float) -> None:
        self.deadlines.on_wait(now)
        link.history = history
        self._check_history(link, self.table.cursors)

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
                self.confirm_overdue = self.manual and self.holding

    def on_close(self, link: Source, close: Close) -> None:
        table = self.table
        if close.retry:
            link.left = close.code == Code.LEAVING
        elif close.code == Code.STORED and table.declaration is None and self.on_stored:
            link.told = True  # a reader's abort does not concern the daemon
            if not self.over:
                self.on_stored()
                self.end(None, Close(Code.LEAVING))
        elif close.code == Code.FINISHED and table.declaration is None:
            over = (
                f"an earlier consumer has read all of this one's input from {self.settings.title}"
            )
            self.fail(Close(Code.ALREADY_FINISHED, over).error(link.name))
        elif close.code == Code.FINISHED or (
            close.code == Code.ALREADY_FINISHED and table.has_read and table.all_ended()
        ):
            self._on_finished(link)
        elif close.fails_run() and (close.code == Code.CANCELLED or not table.is_open()):
            # Passing it on lets the other daemons' producers hear why.
            self.end(close.error(link.name), close)
        else:
            self.fail(close.error(link.name))

    def on_drop(self, link: Source, now: float) -> None:
        link.changed_at = now
        self.deadlines.daemon_left = link.left
        # Frames that arrived whole stay in the inbox, so a link that carries one makes progress.
        link.window.reset()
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
        self.holding = self.confirm_overdue = False

    def input_ended(self) -> bool:
        """Report whether every wired producer has ended."""
        return self._finished or self.table.all_ended()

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
        known = self.table.cursors.get(state.position.incarnation)
        if known is None:
            self._meet(source, state, now)
        if self.over:
            return
        before = known.confirmed if known else None
        self._report(self.table.resolve(state.position.resolved))
        cursor = self.table.learn(state, now)
        if state.local:
            cursor.sources.add(source)
            cursor.last_source, cursor.declared_lost = source, False
            cursor.label, cursor.grace = state.label, state.grace_ms / 1000
            if cursor.confirmed != state.position:
                source.unsent.add(cursor.incarnation)
        if cursor.confirmed.ended and cursor.confirmed != before:
            self._report([cursor])

    def _meet(self, source: Source, state: ProducerState, now: float) -> None:
        """Look at a new producer. What has been confirmed of it went to an earlier consumer."""
        at, hello = state.position, self.settings.hello
        inherits = at.next or at.skip or at.ended or state.inherited
        if inherits and hello.fresh:
            raise ConflictError(
                f"a fresh start on {self.settings.title} was refused, because an earlier consumer "
                f"has read from producer {at.slot}: use a new run id, or cancel the other run"
            )
        for other in self.sources:
            self._check_history(other, (at.incarnation,))
        if inherits or (source.replaced and at.started < hello.position.started):
            event = Event("inherited", producer=at.slot, label=state.label, ended=at.ended)
            self.table.events.tell(event)
        self.deadlines.on_new_cursor(source, state, now)

    def _check_history(self, source: Source, incarnations: Collection[int]) -> None:
        """Fail if these producers belong to a run that the source's daemon saw end."""
        if word := verdict(source.history, incarnations, self.table, self.settings.title):
            self.on_close(source, word)

    def _on_finished(self, source: Source) -> None:
        """Take a daemon's word that this index has confirmed the End of every producer."""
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
            table.events.tell(Event("inherited", producer=i, ended=True))

    def _open(self, source: Source, fragment: Fragment) -> Delivery | None:
        """Act on a fragment from the inbox, and return its new records if it has any."""
        source.window.empty(FRAGMENT_HEADER_BYTES + len(fragment.body))
        table = self.table
        cursor = table.cursors.get(fragment.incarnation)
        if cursor is None or table.declaration is None or fragment.seq < cursor.seen.next:
            return None
        table.has_read = True
        source.note_progress()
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
            everywhere = cursor.confirmed.ended and not self.table.is_open()
            for source in self.sources:
                if source.connected and (everywhere or source in cursor.sources):
                    source.unsent.add(cursor.incarnation)
