"""Where the application's threads meet the links' threads."""

import math
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ._session import Session

if TYPE_CHECKING:
    from ._link import Link

TICK_SECONDS = 0.1
FAREWELL_SECONDS = 1.0


class Monitor:
    """The lock over a session, and the ways to wait for it to change."""

    def __init__(self, session: Session) -> None:
        self.session = session
        # Unlike a Lock's, an RLock's return from a wait cannot be broken by Ctrl-C.
        self.lock = threading.RLock()
        self.changed = threading.Condition(self.lock)
        self.links: list[Link] = []

    def wake(self) -> None:
        """Make the links look for frames to send. The caller holds the lock."""
        for link in self.links:
            link.wake()

    def wait(self, ready: Callable[[], object], deadline: float) -> bool:
        """Wait, with the lock held, until ready or the session is over.

        Returns False if the deadline comes first.
        """
        while not (self.session.over or ready()):
            left = deadline - time.monotonic()
            if left <= 0:
                return False
            self.changed.wait(min(left, TICK_SECONDS))
            self.session.tick(time.monotonic())
        return True

    def join(self) -> None:
        """Give the links of a session that is over a moment to say farewell."""
        with self.lock:
            self.wake()
            self.changed.notify_all()
            self.changed.wait_for(lambda: not self.links, FAREWELL_SECONDS)


def deadline_after(timeout: float | None) -> float:
    """Return when a wait of timeout seconds ends; None is no limit."""
    return math.inf if timeout is None else time.monotonic() + timeout
