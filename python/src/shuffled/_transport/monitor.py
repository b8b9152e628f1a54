"""Where the application's threads and tasks meet the links' threads."""

import asyncio
import contextlib
import functools
import math
import socket
import threading
import time
from collections.abc import Callable
from typing import Any

from .._errors import Error
from .._protocol.session import Session
from .bell import Bell

TICK_SECONDS = 0.1
CLOSE_SECONDS = 2.0  # how long a client that is leaving tries to say so

Ready = Callable[[], object]


class Monitor:
    """The lock over a session, and the ways to wait for it to change."""

    def __init__(self, session: Session[Any]) -> None:
        self.session = session
        self.bells: list[Bell] = []  # one for each link's thread that is running
        self.linking = False  # the first links have yet to be started
        self.sockets: set[socket.socket] = set()
        # Unlike a Lock's, an RLock's return from a wait cannot be broken by Ctrl-C.
        self.lock = threading.RLock()
        self._changed = threading.Condition(self.lock)
        self._ended = threading.Condition(self.lock)
        self._task_wakers: set[Callable[[], object]] = set()

    def wake_links(self) -> None:
        """Make the links look for frames to send."""
        with self.lock:
            for bell in self.bells:
                bell.ring()

    def notify(self) -> None:
        """Make all that wait look at the session again."""
        with self.lock:
            self._changed.notify_all()
            wakers, self._task_wakers = self._task_wakers, set()
            for wake in wakers:
                with contextlib.suppress(RuntimeError):  # its event loop is closed
                    wake()

    def wait(self, ready: Ready, deadline: float) -> bool:
        """Wait until ready, which is called with the lock. Return False at the deadline."""
        with self.lock:
            while not ready():
                left = deadline - time.monotonic()
                if left <= 0:
                    return False
                self._changed.wait(min(left, TICK_SECONDS))
                self.session.tick(time.monotonic())
        return True

    async def wait_async(self, ready: Ready, deadline: float) -> bool:
        """Wait as wait does, in a task. Cancelling it changes nothing."""
        loop = asyncio.get_running_loop()
        changed = asyncio.Event()
        wake = functools.partial(loop.call_soon_threadsafe, changed.set)
        while True:
            with self.lock:
                if ready():
                    return True
                left = deadline - time.monotonic()
                if left <= 0:
                    return False
                self._task_wakers.add(wake)
            timer = loop.call_later(min(left, TICK_SECONDS), changed.set)
            try:
                await changed.wait()
                changed.clear()
            finally:
                timer.cancel()
                with self.lock:
                    self._task_wakers.discard(wake)
                    self.session.tick(time.monotonic())

    def sleep(self, seconds: float) -> None:
        """Wait until the session is over, without waking for each change."""
        with self.lock:
            self._ended.wait_for(lambda: self.session.over, seconds)

    def announce_end(self) -> None:
        """Make every thread and task look at whether the session is over."""
        with self.lock:
            self.wake_links()
            self.notify()
            self._ended.notify_all()

    def join(self) -> None:
        """Give the links of a session that is over a moment to send their Close."""
        self.announce_end()
        self.wait(self._has_left, deadline_after(CLOSE_SECONDS))

    async def join_async(self) -> None:
        """Wait as join does, in a task."""
        self.announce_end()
        await self.wait_async(self._has_left, deadline_after(CLOSE_SECONDS))

    def _has_left(self) -> bool:
        return not (self.bells or (self.linking and self.session.fails_run()))

    def disown(self, error: Error) -> None:
        """In a forked child, which has none of the threads, fail this copy of the session."""
        self.lock = threading.RLock()
        self._changed = threading.Condition(self.lock)
        self._ended = threading.Condition(self.lock)
        self._task_wakers.clear()
        self.session.end(error, None)
        for bell in self.bells:
            bell.close()
        for sock in self.sockets:
            sock.close()
        self.linking = False
        self.bells.clear()
        self.sockets.clear()


def deadline_after(timeout: float | None) -> float:
    """Return when a wait of timeout seconds ends; None is no limit."""
    return math.inf if timeout is None else time.monotonic() + timeout
