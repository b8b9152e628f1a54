"""A producer's dealings with its daemon, for an exchange in memory."""

import math

from .._errors import ConsumerLostError
from .declaration import Declaration
from .frames import Fields, Type, frame, numbers, pack_set
from .link import Link
from .messages import Hello, Welcome
from .position import Kind
from .sender import Sender
from .session import name_all
from .settings import Settings

_WAITING_SECONDS = 0.2
_RELEASE_SECONDS = 0.1


class ProducerSession(Sender):
    """Sends an outbox's batches within credit, and decides on success and failure."""

    def __init__(
        self, name: str, settings: Settings, declaration: Declaration, *, replace: bool, now: float
    ) -> None:
        super().__init__(name, settings, declaration, replace=replace, now=now)
        self._waiting_due = 0.0
        self._wired = set(declaration.consumers_of(settings.slot))
        self._resolved = 0
        self._present: set[int] = set()
        self._finished: set[int] = set()
        self._left_at: dict[int, float] = {}
        self._sent_at = now
        # The rest belongs to one connection.
        self._barrier = 0  # the last one before the next batch
        self._credit = 0
        self._announced = False
        self._reported = 0  # the size of the finished set in the last Done

    def add_waiter(self) -> None:
        super().add_waiter()
        self._waiting_due = 0

    def waiting_for(self) -> str:
        if not self.link.connected:
            return str(self.link)
        return self.link.explain(name_all("consumer", self._wired - self._present - self._finished))

    def tick(self, now: float) -> None:
        super().tick(now)
        grace = self.settings.grace
        if self.outbox.is_empty():
            self._progress_at = now
        elif self.link.connected and now - self._progress_at > grace:
            lost = [i for i, at in self._left_at.items() if now - at > grace]
            if who := name_all("consumer", set(lost) - self._finished):
                self.fail(
                    ConsumerLostError(
                        f"{who} left, and nobody took over in {grace:g} s; "
                        f"this producer's records after the first {self.outbox.first_held()} "
                        "are unconfirmed"
                    )
                )

    def hello(self, link: Link) -> Hello:
        position = self.outbox.confirmed._replace(resolved=self._resolved)
        return super().hello(link)._replace(position=position, finished=set(self._finished))

    def on_welcome(self, link: Link, welcome: Welcome, now: float) -> None:
        super().on_welcome(link, welcome, now)
        self._barrier = self.outbox.barrier_before(welcome.next)
        self._credit = self._reported = 0
        self._announced = False

    def on_frame(self, link: Link, type_: int, fields: Fields, now: float) -> None:
        self._heard_at = now
        match type_:
            case Type.CREDIT:
                self._credit += fields.unpack("<Q")[0]
            case Type.CONFIRMED:
                batches, resolved = fields.unpack("<QQ")
                self._confirm(batches, now)
                self._resolved = max(self._resolved, resolved)
            case Type.CONSUMERS:
                self._note_present(fields.read_set() & self._wired, now)
                self._finished |= fields.read_set() & self._wired
        if self.outbox.confirmed.ended:
            self._finished |= self._wired
        if len(self._finished) == len(self._wired):
            self._succeed()

    def on_drop(self, link: Link, now: float) -> None:
        self._note_present(set(), now)

    def outgoing(self, link: Link, now: float) -> list[bytes]:
        frames = []
        if len(self._finished) > self._reported:
            self._reported = len(self._finished)
            frames.append(frame(Type.DONE, pack_set(self._finished)))
        if self.over:
            return frames
        frames += self._batches(now)
        blocked = self._waiters or self._next < self.outbox.sealed
        if blocked and now >= self._waiting_due:
            self._waiting_due = now + _WAITING_SECONDS
            frames.append(frame(Type.WAITING))
        if self._credit and not self._announced and now - self._sent_at > _RELEASE_SECONDS:
            frames.append(numbers(Type.RELEASE, self._credit))
            self._credit, self._sent_at = 0, math.inf
        return frames

    def _batches(self, now: float) -> list[bytes]:
        frames = []
        while (batch := self.outbox.get(self._next)) and self._resolved >= self._barrier:
            cost = batch.cost(self._declaration.consumers)
            if cost > self._credit:
                if not self._announced:
                    self._announced = True
                    frames.append(numbers(Type.BACKLOG, cost, self.outbox.bytes_from(self._next)))
                break
            frames.append(self._send(batch))
            self._credit -= cost
            self._announced = False
            self._sent_at = now
            if batch.kind == Kind.BARRIER:
                self._barrier = int.from_bytes(batch.body, "little")
        return frames

    def _note_present(self, present: set[int], now: float) -> None:
        self._left_at.update(dict.fromkeys(self._present - present, now))
        for i in present:
            self._left_at.pop(i, None)
        self._present = present
