"""What a producer does with its daemon, whether the exchange is in memory or stored."""

from .._errors import ClosedError, Code, ConsumerLostError, Error, UnavailableError
from .declaration import Declaration
from .link import Link
from .messages import Batch, Close, Feature, Hello, History, Welcome
from .outbox import Outbox
from .session import Session
from .settings import Settings


class Sender(Session[Link]):
    """Keeps an outbox's batches until they are confirmed, and resumes where the daemon says."""

    def __init__(
        self, name: str, settings: Settings, declaration: Declaration, *, replace: bool, now: float
    ) -> None:
        super().__init__(settings, now)
        self.link = Link(name)
        self.outbox = Outbox(
            settings.hello.position._replace(replace=replace), settings.buffer_bytes
        )
        self._declaration = declaration
        self._waiters = 0  # the application's threads and tasks that are blocked
        self._sent = 0
        self._arrived = 0  # the batch that the daemon last asked for
        self._heard_at = self._progress_at = now
        # The rest belongs to one connection.
        self._checksum = False
        self._next = 0

    def end(self, error: Error | None, close_reason: Close | None) -> None:
        super().end(error, close_reason)
        self.outbox.closed = True

    def abort(self, reason: str) -> None:
        """End the session without an End, which fails the run or, if it is stored, the attempt."""
        self.end(ClosedError("the producer was aborted"), Close(Code.PRODUCER_LOST, reason))

    def add_waiter(self) -> None:
        """Take note that the application is blocked, which others may need to hear."""
        self._waiters += 1

    def remove_waiter(self) -> None:
        """Undo add_waiter."""
        self._waiters -= 1

    def fail(self, error: Error) -> None:
        code = Code.CONSUMER_LOST if isinstance(error, ConsumerLostError) else Code.PRODUCER_LOST
        self.end(error, Close(code, str(error)))

    def tick(self, now: float) -> None:
        grace = self.settings.grace
        # A live link may be quiet for a timeout. Beyond that the process was frozen, and
        # consumers may have forgotten what a replay would repeat.
        if now - self._heard_at > max(grace, self.settings.timeout if self.link.connected else 0):
            self.fail(UnavailableError(f"no word from {self.link} for {grace:g} s"))

    def hello(self, link: Link) -> Hello:
        return self.settings.hello._replace(
            position=self.outbox.confirmed, sent=self._sent, declaration=self._declaration
        )

    def on_welcome(self, link: Link, welcome: Welcome, now: float) -> None:
        self._check_batches(welcome.next, self.outbox.confirmed.next, self._sent)
        self._heard_at = self._progress_at = now
        self._checksum = bool(welcome.features & Feature.CHECKSUM)
        if welcome.next > self._arrived:
            link.note_progress()
        self._next = self._arrived = welcome.next

    def on_wait(self, link: Link, history: History, now: float) -> None:
        self._heard_at = now

    def on_close(self, link: Link, close: Close) -> None:
        if close.code == Code.FINISHED:
            self._succeed()
        elif not close.retry:
            self.fail(close.error(link.name))

    def _send(self, batch: Batch) -> bytes:
        """Return the frame of the next batch, which then counts as sent."""
        self._next += 1
        self._sent = max(self._sent, self._next)
        return batch.frame(checksum=self._checksum)

    def _confirm(self, batches: int, now: float) -> None:
        self._check_batches(batches, 0, self._next)
        if batches > self.outbox.confirmed.next:
            self._progress_at = now
            self.link.note_progress()
        self.outbox.confirm(batches)

    def _succeed(self) -> None:
        if not self.outbox.ended or self._sent < self.outbox.sealed:
            raise Error(f"daemon {self.link.name} calls this producer finished before its end")
        self.end(None, None)

    def _check_batches(self, number: int, low: int, high: int) -> None:
        if not low <= number <= high:
            raise Error(f"daemon {self.link.name} names batch {number}, outside {low} to {high}")
