"""The session of a consumer that reads one index."""

from collections.abc import Iterable, Sequence

from .._errors import Code, InvalidError
from .channel import Channel, Grant
from .consumer_session import ConsumerSession
from .frames import Fields, Type, frame
from .group_messages import Confirmation, Note
from .messages import Close, Fragment, ProducerState, Welcome
from .position import Position
from .settings import Settings
from .source import Source


class FixedSession(ConsumerSession):
    """Holds one channel for life, which its Hello claims."""

    def __init__(self, settings: Settings, *, manual: bool, now: float) -> None:
        super().__init__(settings, manual=manual, now=now)
        self.channel = Channel(self.intake, settings.slot, now)
        self.intake.channels[settings.slot] = self.channel

    def on_welcome(self, link: Source, welcome: Welcome, now: float) -> None:
        self.channel.on_grant(link, Grant(welcome.replaced, welcome.replaced), now)
        super().on_welcome(link, welcome, now)

    def on_frame(self, link: Source, type_: int, fields: Fields, now: float) -> None:
        super().on_frame(link, type_, fields, now)
        if type_ == Type.PRODUCER:
            self._on_producer(self.channel, link, ProducerState.read(fields), now)
        elif type_ == Type.GRANTED:
            self.channel.checkpoints.inherit(Note.read(fields).value)

    def input_ended(self) -> bool:
        return self.channel.input_ended()

    def is_needed(self, ended_at: float, now: float) -> bool:
        return self.channel.is_needed(ended_at, now)

    def _name(self) -> str:
        return f"consumer {self.settings.slot}"

    def _channel_of(self, partition: int | None) -> Channel:
        if partition not in (None, self.channel.index):
            raise InvalidError(
                f"a checkpoint of partition {partition} was asked of the fixed consumer of index "
                f"{self.channel.index}: leave the partition out"
            )
        return self.channel

    def _met(self) -> list[Position]:
        table = self.channel.table
        return [c.seen for c in (table.holders if self.declaration else table.cursors).values()]

    def _on_data(self, link: Source, fields: Fields) -> None:
        channel = self.channel
        self._inbox.extend((link, channel, fragment) for fragment in Fragment.read_all(fields))

    def _on_finished(self, link: Source, close: Close) -> None:
        if close.code == Code.FINISHED and self.declaration is None:
            over = (
                f"an earlier consumer has read all of this one's input from {self.settings.title}"
            )
            self.fail(Close(Code.ALREADY_FINISHED, over).error(link.name))
        elif close.code == Code.FINISHED or self._has_read_to_end():
            self.channel.on_finished(link)
        else:
            self.fail(close.error(link.name))

    def _heeds(self, verdict: Close) -> bool:
        if verdict.code == Code.ALREADY_FINISHED:
            return not self.intake.has_read
        return not self._has_read_to_end()

    def _has_read_to_end(self) -> bool:
        return self.intake.has_read and self.channel.table.all_ended()

    def _frames(self, confirmations: Sequence[Confirmation]) -> Iterable[bytes]:
        return (frame(Type.CONFIRM, confirmation.pack()) for confirmation in confirmations)
