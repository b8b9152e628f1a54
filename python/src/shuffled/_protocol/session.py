"""What a connection needs of a producer's or a consumer's logic."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Generic, TypeVar

from .._errors import Error
from .frames import Fields
from .link import Link
from .messages import Close, Hello, History, Welcome
from .settings import Settings

L = TypeVar("L", bound=Link)


class Session(ABC, Generic[L]):
    """One client's state. A method that takes a frame fails the session by raising Error."""

    def __init__(self, settings: Settings, now: float) -> None:
        self.settings = settings
        self.created_at = now
        self.over = False
        self.error: Error | None = None
        self.close_reason: Close | None = None

    def end(self, error: Error | None, close_reason: Close | None) -> None:
        """End the session, unless it is over. Each link sends close_reason and stops."""
        if not self.over:
            self.error, self.close_reason, self.over = error, close_reason, True

    def wants(self, link: L) -> bool:
        """Report whether to connect now."""
        return True

    def fails_run(self) -> bool:
        """Report whether the session has ended with a word that fails the whole run."""
        return self.close_reason is not None and self.close_reason.fails_run()

    def owes_word(self, link: L) -> bool:
        """Report whether a session that is over should connect again, to say so."""
        return link.welcomed and not (link.retired or link.waiting) and self.wants(link)

    @abstractmethod
    def fail(self, error: Error) -> None:
        """End the session with an error, and tell the daemons."""

    @abstractmethod
    def tick(self, now: float) -> None:
        """Act on the time that has passed."""

    @abstractmethod
    def waiting_for(self) -> str:
        """Say who is absent."""

    @abstractmethod
    def hello(self, link: L) -> Hello:
        """Return the first frame of a new connection."""

    @abstractmethod
    def on_welcome(self, link: L, welcome: Welcome, now: float) -> None:
        """Start a connection."""

    @abstractmethod
    def on_wait(self, link: L, history: History, now: float) -> None:
        """Take the daemon's word that it cannot admit the client yet."""

    @abstractmethod
    def on_frame(self, link: L, type_: int, fields: Fields, now: float) -> None:
        """Take any frame but Welcome and Close."""

    @abstractmethod
    def on_close(self, link: L, close: Close) -> None:
        """Take any other Close."""

    @abstractmethod
    def on_drop(self, link: L, now: float) -> None:
        """End a connection that was welcomed."""

    @abstractmethod
    def outgoing(self, link: L, now: float) -> list[bytes]:
        """Return the frames to send now."""


def name_all(role: str, indexes: Iterable[int]) -> str:
    """Return words such as "consumers 2, 3", or nothing if there are no indexes."""
    ordered = sorted(indexes)
    if not ordered:
        return ""
    listed = ", ".join(map(str, ordered[:8]))
    more = f" and {len(ordered) - 8} more" if len(ordered) > 8 else ""
    return f"{role}{'s' if len(ordered) > 1 else ''} {listed}{more}"
