"""A producer's side of the protocol, without sockets, threads or a clock."""

import math

from ._declaration import Declaration
from ._errors import Code, ConsumerLostError, Error, UnavailableError
from ._frames import Fields, Type, frame, numbers, pack_set
from ._messages import FEATURE_CHECKSUM, Close, Hello, Welcome
from ._options import Options
from ._outbox import Outbox
from ._position import Kind
from ._session import Peer, Session, name_all

_WAITING_SECONDS = 0.2
_RELEASE_SECONDS = 0.1


class ProducerSession(Session, Peer):
    """Sends an outbox's batches within credit, and decides on success and failure."""

    def __init__(
        self, name: str, options: Options, declaration: Declaration, *, replace: bool, now: float
    ) -> None:
        Session.__init__(self)
        Peer.__init__(self, name)
        self.outbox = Outbox(options.hello.position._replace(replace=replace))
        self.waiters = 0  # the application's threads that are blocked
        self.waiting_due = 0.0
        self._options = options
        self._declaration = declaration
        self._wired = set(declaration.consumers_of(options.index))
        self._sent = 0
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

    def waiting_for(self) -> str:
        """Say who is absent."""
        if not self.connected:
            return str(self)
        return name_all("consumer", self._wired - self._present - self._finished)

    def fail(self, error: Error) -> None:
        code = Code.CONSUMER_LOST if isinstance(error, ConsumerLostError) else Code.PRODUCER_LOST
        self.end(error, Close(code, str(error)))

    def tick(self, now: float) -> None:
        grace = self._options.grace
        # A live link may be quiet for a timeout. Beyond that the process was frozen, and
        # consumers may have forgotten what a replay would repeat.
        if now - self._heard_at > max(grace, self._options.timeout if self.connected else 0):
            self.fail(UnavailableError(f"no word from {self} for {grace:g} s"))
        elif not self.outbox.held_bytes:
            self._progress_at = now
        elif self.connected and now - self._progress_at > grace:
            lost = [i for i, at in self._left_at.items() if now - at > grace]
            if who := name_all("consumer", set(lost) - self._finished):
                self.fail(
                    ConsumerLostError(
                        f"{who} left, and nobody took over in {grace:g} s; "
                        f"this producer's records after the first {self.outbox.first_held()} "
                        "are unconfirmed"
                    )
                )

    def hello(self) -> Hello:
        return self._options.hello._replace(
            position=self.outbox.confirmed._replace(resolved=self._resolved),
            sent=self._sent,
            finished=set(self._finished),
            declaration=self._declaration,
        )

    def on_welcome(self, welcome: Welcome, now: float) -> None:
        self._check_batches(welcome.next, self.outbox.confirmed.next, self._sent)
        self._heard_at = self._progress_at = now
        self._checksum = bool(welcome.features & FEATURE_CHECKSUM)
        self._next = welcome.next
        self._barrier = self.outbox.barrier_before(welcome.next)
        self._credit = self._reported = 0
        self._announced = False

    def on_frame(self, type_: int, fields: Fields, now: float) -> None:
        self._heard_at = now
        match type_:
            case Type.CREDIT:
                self._credit += fields.unpack("<Q")[0]
            case Type.CONFIRMED:
                batches, resolved = fields.unpack("<QQ")
                self._check_batches(batches, 0, self._next)
                if batches > self.outbox.confirmed.next:
                    self._progress_at = now
                self.outbox.confirm(batches)
                self._resolved = max(self._resolved, resolved)
            case Type.CONSUMERS:
                self._note_present(fields.read_set() & self._wired, now)
                self._finished |= fields.read_set() & self._wired
        if self.outbox.confirmed.ended:
            self._finished |= self._wired
        if len(self._finished) == len(self._wired):
            self._succeed()

    def on_close(self, close: Close) -> None:
        if close.code == Code.FINISHED:
            self._succeed()

    def _succeed(self) -> None:
        if not self.outbox.ended or self._sent < self.outbox.sealed:
            raise Error(f"daemon {self.name} calls this producer finished before its end")
        self.end(None, None)

    def on_drop(self, now: float) -> None:
        self._note_present(set(), now)

    def outgoing(self, now: float) -> list[bytes]:
        frames = []
        if len(self._finished) > self._reported:
            self._reported = len(self._finished)
            frames.append(frame(Type.DONE, pack_set(self._finished)))
        if self.over:
            return frames
        frames += self._batches(now)
        blocked = self.waiters or self._next < self.outbox.sealed
        if blocked and now >= self.waiting_due:
            self.waiting_due = now + _WAITING_SECONDS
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
            raise Error(f"daemon {self.name} names batch {number}, outside {low} to {high}")
