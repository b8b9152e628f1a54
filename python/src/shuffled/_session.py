"""What the threads and sockets need of the protocol logic, which has neither."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from ._errors import Error
from ._frames import Fields
from ._messages import Close, Hello, Welcome


class Session(ABC):
    """One client's state, which outlives its connections."""

    def __init__(self) -> None:
        self.over = False
        self.error: Error | None = None
        self.farewell: Close | None = None

    def end(self, error: Error | None, farewell: Close | None) -> None:
        """End the session, unless it is over. Each link sends farewell and stops."""
        if not self.over:
            self.over, self.error, self.farewell = True, error, farewell

    @abstractmethod
    def fail(self, error: Error) -> None:
        """End the session with an error."""

    @abstractmethod
    def tick(self, now: float) -> None:
        """Act on the time that has passed."""


class Peer(ABC):
    """A session's dealings with one daemon's address. A method that raises Error fails it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.connected = False
        self.welcomed = False  # ever
        self.retired = False
        self.trouble = "connecting"

    def __str__(self) -> str:
        return f"daemon {self.name} ({self.trouble})"

    def is_wanted(self) -> bool:
        """Report whether to connect now."""
        return True

    @abstractmethod
    def hello(self) -> Hello:
        """Return the first frame of a new connection."""

    @abstractmethod
    def on_welcome(self, welcome: Welcome, now: float) -> None:
        """Start a connection."""

    @abstractmethod
    def on_frame(self, type_: int, fields: Fields, now: float) -> None:
        """Take any frame but Welcome and Close."""

    @abstractmethod
    def on_close(self, close: Close) -> None:
        """Take a Close. If it is a failure, the link then fails the session."""

    @abstractmethod
    def on_drop(self, now: float) -> None:
        """End a connection that was welcomed."""

    @abstractmethod
    def outgoing(self, now: float) -> list[bytes]:
        """Return the frames to send now."""


def name_all(role: str, indexes: Iterable[int]) -> str:
    """Return words such as "consumers 2, 3", or nothing if there are no indexes."""
    ordered = sorted(indexes)
    if not ordered:
        return ""
    listed = ", ".join(map(str, ordered[:8]))
    more = f" and {len(ordered) - 8} more" if len(ordered) > 8 else ""
    return f"{role}{'s' if len(ordered) > 1 else ''} {listed}{more}"
