"""The session of a group's member."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._errors import AlreadyFinishedError, Code, Error, InvalidError, UnavailableError
from .._events import Event
from .channel import Channel, Grant
from .consumer_session import ConsumerSession
from .coordinator import Coordinator
from .frames import Fields, Type, frame
from .group_messages import Chunk, Confirmation, Note, Order, Phase, confirms_frames, read_layout
from .messages import Close, Fragment, ProducerState, Welcome
from .ownership import Ownership
from .parcels import Parcels
from .position import Position
from .settings import Settings
from .source import Source


class Group(NamedTuple):
    """What a member needs to know beyond its Hello."""

    coordinator: str
    place: int  # of the coordinator among the member's names
    max_state_bytes: int


class MemberSession(ConsumerSession):
    """Holds the channels that a coordinator gives it, all on one connection to each daemon."""

    def __init__(self, settings: Settings, group: Group, *, manual: bool, now: float) -> None:
        super().__init__(settings, manual=manual, now=now)
        self.coordinator = Coordinator(self.sources, group.coordinator, group.place, now)
        self.parcels = Parcels(self.coordinator, group.max_state_bytes, self._on_not_taken)
        self.ownership = Ownership(self.intake, self.coordinator, self.parcels, self._flush)
        self.moved_at = now  # when a handover last got further
        self.untaken: list[int] = []  # partitions whose state nobody took, since it began to leave
        self._phase = Phase(0)
        self._producers: dict[int, Position] = {}  # that daemons have named, by index
        # Of the Data frames that are about to come. A span of another epoch has no channel.
        self._spans: dict[Source, deque[tuple[Channel | None, int]]] = defaultdict(deque)

    def owes_word(self, link: Source) -> bool:
        return self.fails_run() and super().owes_word(link)

    def waiting_for(self) -> str:
        coordinator = "" if self.coordinator.link else str(self.coordinator)
        return "; ".join(filter(None, (coordinator, super().waiting_for())))

    def on_welcome(self, link: Source, welcome: Welcome, now: float) -> None:
        super().on_welcome(link, welcome, now)
        if not self.over:
            self.ownership.claim_all(link)
        self._find_coordinator()

    def on_drop(self, link: Source, now: float) -> None:
        super().on_drop(link, now)
        self._spans.pop(link, None)
        if link not in self.ownership.finished:
            link.coordinator_changes = self.coordinator.changes
        self.coordinator.on_drop(link)
        self._find_coordinator()

    def on_frame(self, link: Source, type_: int, fields: Fields, now: float) -> None:
        if self.over:
            return
        super().on_frame(link, type_, fields, now)
        match type_:
            case Type.LAYOUT:
                self._spans[link] += ((self._granted(p, link), n) for p, n in read_layout(fields))
            case Type.INPUT:
                if channel := self._granted(fields.unpack("<H")[0], link):
                    self._on_producer(channel, link, ProducerState.read(fields), now)
            case Type.GRANTED:
                if channel := self.ownership.held(note := Note.read(fields)):
                    channel.on_grant(link, Grant(bool(note.kind & 1), bool(note.kind & 2)), now)
                    channel.checkpoints.inherit(note.value)
            case Type.DENIED:
                if channel := self.ownership.held(note := Note.read(fields)):
                    self.ownership.lose(channel, note.value)
            case Type.PRODUCER:
                self._hear_of(link, ProducerState.read(fields).position)
            case Type.DECLARATION:
                link.ever_declared = True
                self._tell_declaration()
            case _ if link is self.coordinator.link:
                self._on_coordinator(type_, fields, now)

    def input_ended(self) -> bool:
        return Phase.ENDED in self._phase

    def is_needed(self, ended_at: float, now: float) -> bool:
        return Phase.DISMISSED not in self._phase and now - ended_at < self.settings.grace

    def forfeit(self, partition: int) -> None:
        """Give up a partition at once, and hand out no more of it."""
        if channel := self.ownership.owned.get(partition):
            self.ownership.lose(channel)
            self.put_down()

    def begin_leave(self, now: float) -> None:
        """Hand out no more records, and start to hand every partition over."""
        if not self.ownership.leaving:
            self._confirm_passed()
            self.put_down()
            self.delivery, self.moved_at = None, now
            self._phase |= Phase.LEAVING
            self._tell_phase()
            self.ownership.leave()

    def _name(self) -> str:
        return "a member"

    def _channel_of(self, partition: int | None) -> Channel:
        if partition is None:
            raise InvalidError("a member has a checkpoint for each partition: say which")
        if partition not in self.ownership.owned:
            raise InvalidError(
                f"a checkpoint of partition {partition} was asked of a member that does not own "
                "it: ask only between its assigned event and the end of its revoked event"
            )
        return self.ownership.owned[partition]

    def _met(self) -> list[Position]:
        return [] if self.intake.is_open() else list(self._producers.values())

    def _hear_of(self, link: Source, position: Position) -> None:
        holder = self._producers.get(position.slot)
        if holder is None or position.supersedes(holder):
            self._producers[position.slot] = position
        for source in self.sources:
            self._check_history(source, (position.incarnation,))
        if not self.intake.is_open():
            link.named.add(position.incarnation)

    def _was_in(self, link: Source) -> bool:
        """Report whether a daemon had let the member into the run that it now calls finished.

        A coordinator's word does not count, since that may have been about to find it late.
        """
        if self.coordinator.is_at(link) or link.daemon == self.coordinator.daemon:
            return False
        if self.settings.hello.run:
            return link.ever_declared
        return not link.named.isdisjoint(link.history.finished)

    def _may_have_outlived(self, finished: Source) -> bool:
        """Report whether the coordinator may be serving the run after the one that has finished."""
        changed = finished.coordinator_changes != self.coordinator.changes
        return changed and not self.settings.hello.run

    def _granted(self, partition: int, link: Source) -> Channel | None:
        """Return a partition's channel, unless what link says of it is about an earlier epoch."""
        channel = self.intake.channels.get(partition)
        return channel if channel and link in channel.grants else None

    def _on_data(self, link: Source, fields: Fields) -> None:
        spans = self._spans[link]
        while fields.remaining():
            if not spans:
                raise Error(f"daemon {link.name} sent records that its layout does not have")
            channel, size = spans.popleft()
            span = Fields(fields.take(size))
            if channel:
                self._inbox.extend((link, channel, f) for f in Fragment.read_all(span))
            else:
                link.window.empty(size)

    def _hand(self, event: Event, channel: Channel) -> Event | None:
        return self.ownership.hand(event, channel)

    def _frames(self, confirmations: Sequence[Confirmation]) -> Iterable[bytes]:
        return confirms_frames(confirmations)

    def _on_not_taken(self, event: Event) -> None:
        self.intake.events.append((event, None))
        if self.ownership.leaving:
            self.untaken.append(event.partition)

    def _find_coordinator(self) -> None:
        if not (self.over or Phase.DISMISSED in self._phase) and self.coordinator.find():
            self._tell_declaration()
            self.ownership.report()
            if not self.input_ended() and any(
                map(self._may_have_outlived, self.ownership.finished)
            ):
                self._end_input(dismissed=False)
            else:
                self._tell_phase()

    def _tell_declaration(self) -> None:
        """Bring the declaration to a coordinator that no producer uses."""
        link = self.coordinator.link
        if link and not link.declared and self.declaration:
            self.coordinator.send(frame(Type.DECLARATION, self.declaration.pack()))

    def _tell_phase(self) -> None:
        self.coordinator.send((self._phase & (Phase.LEAVING | Phase.ENDED)).frame())

    def _on_coordinator(self, type_: int, fields: Fields, now: float) -> None:
        match type_:
            case Type.ORDER:
                self.ownership.obey(order := Note.read(fields), now)
                if order.kind == Order.FETCH:
                    self.moved_at = now
            case Type.CHUNK:
                self.parcels.on_chunk(Chunk.read(fields))
            case Type.PHASE:
                self.coordinator.answered = True
                [flags] = fields.unpack("<B")
                if flags & Phase.LATE:
                    raise AlreadyFinishedError(
                        f"the input of {self.settings.title} had ended before this member "
                        "joined: to run the job again, give it a new run id"
                    )
                if flags & Phase.ENDED:
                    self._end_input(dismissed=bool(flags & Phase.DISMISSED))

    def _end_input(self, *, dismissed: bool) -> None:
        """Take note that the input of every partition has ended. Nothing moves after that."""
        known = self.input_ended()
        self._phase |= Phase.ENDED | (Phase.DISMISSED if dismissed else 0)
        if not known:
            self.parcels.close()
            self._tell_phase()

    def _on_finished(self, link: Source, close: Close) -> None:
        coordinates = self.coordinator.is_at(link)
        took_part = self.intake.has_read or self.parcels.received_any or self._was_in(link)
        if close.code == Code.ALREADY_FINISHED and not (took_part or self.input_ended()):
            self.fail(close.error(link.name))
            return
        if link not in self.ownership.finished:
            self.ownership.finished.append(link)
        if not coordinates and self._may_have_outlived(link):
            self._end_input(dismissed=False)
        if not self.input_ended():
            for channel in list(self.intake.channels.values()):
                if coordinates and not channel.table.all_ended():
                    self.ownership.lose(channel)  # the group has gone on without this member
                else:
                    channel.on_finished(link)
        if coordinates:
            self._end_input(dismissed=True)

    def _check(self, now: float) -> None:
        super()._check(now)
        if self.ownership.report_ends(now) and self.manual and self.holding:
            self.confirm_requested = True
        grace = self.settings.grace
        if self.coordinator.silence(now) <= grace or self.ownership.is_busy():
            return
        if not (self.intake.channels and self.ownership.finished):
            raise UnavailableError(f"waited {grace:g} s for {self.coordinator}")
        self._end_input(dismissed=True)
