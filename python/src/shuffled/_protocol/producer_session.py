"""A producer's dealings with its daemon."""

import math

from .._errors import ClosedError, Code, ConsumerLostError, Error, UnavailableError
from .declaration import Declaration
from .frames import Fields, Type, frame, numbers, pack_set
from .link import Link
from .messages import Close, Feature, Hello, History, Welcome
from .outbox import Outbox
from .position import Kind
from .session import Session, name_all
from .settings import Settings

_WAITING_SECONDS = 0.2
_RELEASE_SECONDS = 0.1


class ProducerSession(Session[Link]):
    """Sends an outbox's batches within credit, and decides on success and failure."""

    def __init__(
        self, name: str, settings: Settings, declaration: Declaration, *, replace: bool, now: float
    ) -> None:
        super().__init__(settings, now)
        self.link = Link(name)
        self.outbox = Outbox(
            settings.hello.position._replace(replace=replace), settings.buffer_bytes
        )
        self._waiters = 0  # the application's threads and tasks that are blocked
        self._waiting_due = 0.0
        self._declaration = declaration
        self._wired = set(declaration.consumers_of(settings.slot))
        self._sent = 0
        self._arrived = 0  # the batch that the daemon last asked for
        self._resolved = 0
        self._present: set[int] = set()
        self._finished: set[int] = set()
        self._left_at: dict[int, float] = {}
        self._heard_at = self._progress_at = self._sent_at = now
        # The rest belongs to one connection.
        self._checksum = False
        self._next = 0
        self._barrier = 0  # the last one before the next batch
        self._credit = 0
        self._announced = False
        self._reported = 0  # the size of the finished set in the last Done

    def end(self, error: Error | None, close_reason: Close | None) -> None:
        super().end(error, close_reason)
        self.outbox.closed = True

    def abort(self, reason: str) -> None:
        """End the session without an End, which fails the run."""
        self.end(ClosedError("the producer was aborted"), Close(Code.PRODUCER_LOST, reason))

    def add_waiter(self) -> None:
        """Take note that the application is blocked, which consumers may need to hear."""
        self._waiters += 1
        self._waiting_due = 0

    def remove_waiter(self) -> None:
        """Undo add_waiter."""
        self._waiters -= 1

    def waiting_for(self) -> str:
        if not self.link.connected:
            return str(self.link)
        return self.link.explain(name_all("consumer", self._wired - self._present - self._finished))

    def fail(self, error: Error) -> None:
        code = Code.CONSUMER_LOST if isinstance(error, ConsumerLostError) else Code.PRODUCER_LOST
        self.end(error, Close(code, str(error)))

    def tick(self, now: float) -> None:
        grace = self.settings.grace
        # A live link may be quiet for a timeout. Beyond that the process was frozen, and
        # consumers may have forgotten what a replay would repeat.
        if now - self._heard_at > max(grace, self.settings.timeout if self.link.connected else 0):
            self.fail(UnavailableError(f"no word from {self.link} for {grace:g} s"))
        elif self.outbox.is_empty():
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
        return self.settings.hello._replace(
            position=self.outbox.confirmed._replace(resolved=self._resolved),
            sent=self._sent,
            finished=set(self._finished),
            declaration=self._declaration,
        )

    def on_welcome(self, link: Link, welcome: Welcome, now: float) -> None:
        self._check_batches(welcome.next, self.outbox.confirmed.next, self._sent)
        self._heard_at = self._progress_at = now
        self._checksum = bool(welcome.features & Feature.CHECKSUM)
        if welcome.next > self._arrived:
            link.note_progress()
        self._next = self._arrived = welcome.next
        self._barrier = self.outbox.barrier_before(welcome.next)
        self._credit = self._reported = 0
        self._announced = False

    def on_wait(self, link: Link, history: History, now: float) -> None:
        self._heard_at = now

    def on_frame(self, link: Link, type_: int, fields: Fields, now: float) -> None:
        self._heard_at = now
        match type_:
            case Type.CREDIT:
                self._credit += fields.unpack("<Q")[0]
            case Type.CONFIRMED:
                batches, resolved = fields.unpack("<QQ")
                self._check_batches(batches, 0, self._next)
                if batches > self.outbox.confirmed.next:
                    self._progress_at = now
                    link.note_progress()
                self.outbox.confirm(batches)
                self._resolved = max(self._resolved, resolved)
            case Type.CONSUMERS:
                self._note_present(fields.read_set() & self._wired, now)
                self._finished |= fields.read_set() & self._wired
        if self.outbox.confirmed.ended:
            self._finished |= self._wired
        if len(self._finished) == len(self._wired):
            self._succeed()

    def on_close(self, link: Link, close: Close) -> None:
        if close.code == Code.FINISHED:
            self._succeed()
        elif not close.retry:
            self.fail(close.error(link.name))

    def _succeed(self) -> None:
        if not self.outbox.ended or self._sent < self.outbox.sealed:
            raise Error(f"daemon {self.link.name} calls this producer finished before its end")
        self.end(None, None)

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
            frames.append(batch.frame(checksum=self._checksum))
            self._credit -= cost
            self._announced = False
            self._next += 1
            self._sent, self._sent_at = max(self._sent, self._next), now
            if batch.kind == Kind.BARRIER:
                self._barrier = int.from_bytes(batch.body, "little")
        return frames

    def _note_present(self, present: set[int], now: float) -> None:
        self._left_at.update(dict.fromkeys(self._present - present, now))
        for i in present:
            self._left_at.pop(i, None)
        self._present = present

    def _check_batches(self, number: int, low: int, high: int) -> None:
        if not low <= number <= high:
            raise Error(f"daemon {self.link.name} names batch {number}, outside {low} to {high}")
