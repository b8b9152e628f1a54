"""A consumer's dealings with its daemons."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence

from .._errors import (
    ClosedError,
    Code,
    Error,
    InvalidError,
    UnavailableError,
    UnsupportedError,
)
from .._events import Event
from .channel import Channel, Delivery, Intake
from .deadlines import Deadlines
from .declaration import Declaration, agreed
from .evidence import verdict, with_evidence
from .frames import MAX_RECORD_BYTES, Fields, Type, numbers
from .group_messages import Confirmation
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
from .position import Kind, Position
from .session import Session
from .settings import Settings
from .source import Source
from .window import MIN_WINDOW_BYTES

_CHECK_SECONDS = 0.05
_OVERDUE = "this consumer to call confirm(): producers are waiting for a confirmation"


class ConsumerSession(Session[Source]):
    """Merges every daemon's fragments into one sequence without repeats, and confirms it.

    FixedSession and MemberSession say which channels it holds, and when its input has ended.
    """

    def __init__(self, settings: Settings, *, manual: bool, now: float) -> None:
        super().__init__(settings, now)
        self.manual = manual
        self.intake = Intake(settings)
        self.sources = self.intake.sources
        self.deadlines = Deadlines(self.intake, now)
        self.delivery: Delivery | None = None
        self.one_by_one = False  # the last read was of a record, not a batch
        self.holding = False  # the application has an unconfirmed record or barrier
        self.confirm_requested = False
        self.confirm_overdue = False  # producers have waited for what the application holds
        # Called when the exchange turns out to be stored, to start another session in its place.
        self.on_stored: Callable[[], object] | None = None
        self._inbox: deque[tuple[Source, Channel, Fragment]] = deque()
        self._check_due = now

    @property
    def declaration(self) -> Declaration | None:
        """The exchange's declaration, once a daemon has sent it."""
        return self.intake.declaration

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
        who = f"{self._name()} ({label}) of {self.settings.title}"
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
                self._check(now)
            except Error as error:
                self.fail(error)

    def waiting_for(self) -> str:
        overdue = _OVERDUE if self.confirm_overdue else ""
        return "; ".join(filter(None, (self.deadlines.waiting_for(), overdue)))

    def hello(self, link: Source) -> Hello:
        hello = self.settings.hello
        features = hello.features | Feature.CHECKPOINTS
        features |= Feature.GROUPS if hello.member_timeout_ms else 0
        hello = hello._replace(manual=self.manual, features=features)
        return with_evidence(hello, self._met(), self.sources, link)

    def on_welcome(self, link: Source, welcome: Welcome, now: float) -> None:
        link.daemon, link.changed_at, link.welcomed_at = welcome.daemon, now, now
        link.declared = link.left = False
        link.heard_at = link.steady_since = now
        for channel in self.intake.channels.values():
            channel.on_welcome(link)
        self.deadlines.on_welcome(now)
        link.history = welcome.history
        self._check_history(link, self._incarnations())

    def on_wait(self, link: Source, history: History, now: float) -> None:
        self.deadlines.on_wait(now)
        link.history = history
        self._check_history(link, self._incarnations())

    def on_frame(self, link: Source, type_: int, fields: Fields, now: float) -> None:
        if now - link.heard_at > self.settings.timeout:
            link.steady_since = now  # the bytes may have waited for a frozen process
        link.heard_at = now
        match type_:
            case Type.DATA:
                link.window.fill(fields.remaining())
                self._on_data(link, fields)
                self._confirm_empty_producers()
            case Type.DECLARATION:
                self._declare(Declaration.read(fields), link, now)
                link.declared = True
            case Type.BACKLOG:
                link.window.want(*fields.unpack("<Q"))
            case Type.RELEASE:
                link.window.release(*fields.unpack("<Q"))
            case Type.WAITING:
                self.confirm_requested = True
                self.confirm_overdue = self.manual and self.holding

    def on_close(self, link: Source, close: Close) -> None:
        if close.retry:
            link.left = close.code == Code.LEAVING
        elif close.code == Code.STORED and self.declaration is None and self.on_stored:
            link.told = True  # a reader's abort does not concern the daemon
            if not self.over:
                self.on_stored()
                self.end(None, Close(Code.LEAVING))
        elif close.code in (Code.FINISHED, Code.ALREADY_FINISHED):
            self._on_finished(link, close)
        elif close.fails_run() and (close.code == Code.CANCELLED or not self.intake.is_open()):
            # Passing it on lets the other daemons' producers hear why.
            self.end(close.error(link.name), close)
        else:
            self.fail(close.error(link.name))

    def on_drop(self, link: Source, now: float) -> None:
        link.changed_at = now
        self.deadlines.daemon_left = link.left
        # Frames that arrived whole stay in the inbox, so a link that carries one makes progress.
        link.window.reset()
        link.unsent.clear()
        link.queued.clear()
        for channel in self.intake.channels.values():
            channel.on_drop(link, now)

    def outgoing(self, link: Source, now: float) -> list[bytes]:
        # Confirmations go out ahead of any credit, so the daemon does not repeat what they cover.
        self._flush(link)
        frames, link.queued = link.queued, []
        if link.declared:
            share = self.settings.buffer_bytes // len(self.sources)
            if credit := link.window.grant(min(max(share, MIN_WINDOW_BYTES), MAX_RECORD_BYTES)):
                frames.append(numbers(Type.CREDIT, credit))
        return frames

    def has_more(self) -> bool:
        """Report whether take has anything to look at."""
        return bool(self._inbox or self.intake.events)

    def take(self) -> Delivery | Event | None:
        """Return the next records or event to hand out, or None if there is nothing yet."""
        while not (delivery := self.take_records()) and self.intake.events:
            if event := self.take_event():
                return event
        return delivery

    def take_records(self) -> Delivery | None:
        """Return the next records to hand out, unless an event comes first."""
        while self.delivery is None and self._inbox and not self.intake.events:
            self.delivery = self._open_next()
        return self.delivery

    def take_event(self) -> Event | None:
        """Return the next of the queued events that the application is still to hear."""
        while self.intake.events:
            queued, channel = self.intake.events.take()
            if event := self._hand(queued, channel) if channel else queued:
                self.holding |= bool(event.barrier)
                return event
        return None

    def put_down(self) -> None:
        """Count the delivery's handed records as seen, and let go of it if no more are due."""
        if delivery := self.delivery:
            self.holding |= delivery.channel.see(delivery, delivery.handed)
            if delivery.handed == len(delivery.records) or delivery.channel.over:
                self.delivery = None

    def confirm(self) -> None:
        """Confirm all that has been handed out."""
        self.put_down()
        self._confirm_seen()
        self.holding = self.confirm_overdue = False

    def checkpoint(self, partition: int | None) -> bytes:
        """Return a token for all that has been handed out of one channel."""
        self._check_checkpoints()
        channel = self._channel_of(partition)
        self.put_down()
        return channel.checkpoints.token()

    def restore(self, channel: Channel, token: bytes, now: float) -> None:
        """Make a channel, of which nothing has been handed out, skip all that a token covers."""
        self._check_checkpoints()
        channel.restore(token, now)

    @abstractmethod
    def input_ended(self) -> bool:
        """Report whether nothing more will come."""

    @abstractmethod
    def is_needed(self, ended_at: float, now: float) -> bool:
        """Report whether to stay, though the end of input was confirmed at that time."""

    @abstractmethod
    def _name(self) -> str:
        """Return the words for this consumer in a message."""

    @abstractmethod
    def _channel_of(self, partition: int | None) -> Channel:
        """Return the channel that the application knows by that number."""

    @abstractmethod
    def _met(self) -> list[Position]:
        """Return the producers that hold their indexes, as far as the consumer knows."""

    @abstractmethod
    def _on_data(self, link: Source, fields: Fields) -> None:
        """Put a Data frame's fragments in the inbox."""

    @abstractmethod
    def _on_finished(self, link: Source, close: Close) -> None:
        """Take a daemon's word that the work is complete, or was before the consumer came."""

    @abstractmethod
    def _frames(self, confirmations: Sequence[Confirmation]) -> Iterable[bytes]:
        """Return the frames for these confirmations."""

    def _check(self, now: float) -> None:
        """Act on the time, while input has not ended. Raise if a deadline has passed."""
        self.deadlines.check(now)

    def _hand(self, event: Event, channel: Channel) -> Event | None:
        """Return a channel's event as the application is to hear it, if it still is to."""
        return event if channel.hand(event) else None

    def _heeds(self, verdict: Close) -> bool:
        """Report whether to act on what a daemon's history says of this run."""
        return True

    def _declare(self, declaration: Declaration, source: Source, now: float) -> None:
        intake, first = self.intake, self.declaration is None
        intake.declaration = agreed(intake.declaration, declaration, source.name)
        for channel in intake.channels.values() if first else ():
            channel.wire(declaration, now)

    def _check_checkpoints(self) -> None:
        if not self.manual:
            raise InvalidError(
                "checkpoints need manual_confirm=True, or records would be confirmed before their "
                "token is stored"
            )
        for source in self.sources:
            if source.welcomed and not source.features & Feature.CHECKPOINTS:
                raise UnsupportedError(
                    f"daemon {source.name} is too old for checkpoints: upgrade it"
                )

    def _confirm_empty_producers(self) -> None:
        """Confirm Ends unasked while the header is awaited: its producer may start only then."""
        if self.declaration and self.declaration.awaits_header():
            while self._inbox and self._inbox[0][-1].kind == Kind.END:
                self._open_next()
            self._confirm_seen()

    def _on_producer(
        self, channel: Channel, source: Source, state: ProducerState, now: float
    ) -> None:
        incarnation = state.position.incarnation
        if state.gone:
            channel.on_gone(incarnation)
            return
        if incarnation not in channel.table.cursors:
            channel.meet(source, state, now)
            for other in self.sources:
                self._check_history(other, (incarnation,))
        if not (self.over or channel.over):
            channel.on_producer(source, state, now)

    def _incarnations(self) -> set[int]:
        return {p.incarnation for p in self._met()} | {c.incarnation for c in self.intake.cursors()}

    def _check_history(self, source: Source, incarnations: Collection[int]) -> None:
        """Act on it if these producers belong to a run that the source's daemon saw end."""
        word = verdict(source.history, incarnations, self.settings.title)
        if word and self._heeds(word):
            self.on_close(source, word)

    def _open_next(self) -> Delivery | None:
        source, channel, fragment = self._inbox.popleft()
        source.window.empty(FRAGMENT_HEADER_BYTES + len(fragment.body))
        return channel.open(source, fragment)

    def _confirm_passed(self) -> None:
        """Confirm the delivery's records that the application has asked past."""
        if (delivery := self.delivery) and self.one_by_one and not self.manual:
            self.holding |= delivery.channel.see(delivery, delivery.handed - 1)
            self._confirm_seen()

    def _confirm_seen(self) -> None:
        while self.intake.ahead:
            self.intake.ahead.pop().confirm()

    def _flush(self, link: Source) -> None:
        """Queue the confirmations that are news to a daemon."""
        link.queued += self._frames(
            [
                Confirmation(index, cursor.confirmed, channel.checkpoints.confirmed)
                for index, incarnation in link.unsent
                if (channel := self.intake.channels.get(index))
                and (cursor := channel.table.cursors.get(incarnation))
            ]
        )
        link.unsent.clear()
