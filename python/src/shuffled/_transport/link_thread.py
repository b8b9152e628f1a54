"""A thread that keeps a link connected, whatever the application does."""

import random
import socket
import ssl
import threading
import time

from .._errors import Error
from .._protocol.connection import Connection
from .._protocol.link import Link
from .address import Address, leaves_machine
from .bell import Bell
from .monitor import CLOSE_SECONDS, TICK_SECONDS, Monitor
from .stream import Stream
from .tls import Tls, raise_if_refused


class LinkThread:
    """Connects, moves bytes, and connects again, until the session is over or the link retires."""

    def __init__(
        self, monitor: Monitor, link: Link, address: Address, tls: ssl.SSLContext | None
    ) -> None:
        self.bell = Bell()
        self._monitor = monitor
        self._session = monitor.session
        self._link = link
        self._address = address
        self._tls = tls if address.port else None
        with monitor.lock:
            threading.Thread(target=self._run, name=f"shuffled {address}", daemon=True).start()
            monitor.bells.append(self.bell)

    def _run(self) -> None:
        monitor = self._monitor
        try:
            self._attempt()
            while self._pause():
                self._attempt()
            self._deliver_last_word()
        except Exception as error:
            with monitor.lock:
                self._session.fail(_as_error(error))
        finally:
            with monitor.lock:
                monitor.bells.remove(self.bell)
                self.bell.close()
                monitor.announce_end()

    def _pause(self) -> bool:
        """Wait until it is time to connect again, and report whether to."""
        session = self._session
        until = time.monotonic() + self._next_pause()
        while True:
            with self._monitor.lock:
                now = time.monotonic()
                session.tick(now)
                if session.over or self._link.retired:
                    return False
                if now >= until and session.wants(self._link):
                    return True
            self.bell.wait(min(until - now, TICK_SECONDS) if now < until else TICK_SECONDS)

    def _next_pause(self) -> float:
        with self._monitor.lock:
            pause = min(self._link.next_pause(), self._session.settings.longest_pause)
        return pause * random.uniform(0.5, 1)

    def _deliver_last_word(self) -> None:
        """Connect for a session that is over, while the daemon is there and has not been told."""
        until = time.monotonic() + CLOSE_SECONDS
        pause = 0.0
        while time.monotonic() + pause < until:
            with self._monitor.lock:
                if not self._session.owes_word(self._link):
                    return
            time.sleep(pause)
            if not self._attempt():
                return
            pause = self._next_pause()

    def _attempt(self) -> bool:
        """Make one connection, and use it for as long as it lasts. Report whether one was made."""
        link, made = self._link, False
        try:
            with self._address.connect(self._session.settings.timeout) as sock:
                made = True
                self._monitor.sockets.add(sock)
                try:
                    self._use(sock)
                finally:
                    self._monitor.sockets.discard(sock)
        except OSError as error:
            raise_if_refused(error, link.name, has_worked=link.welcomed)
            with self._monitor.lock:
                link.note_failure(error)
        return made

    def _use(self, sock: socket.socket) -> None:
        tls = None
        if self._tls:
            tls = Tls(self._tls, self._address.host)
            tls.handshake(sock)
        exposed = not tls and leaves_machine(sock)
        with self._monitor.lock:
            connection = Connection(
                self._session, self._link, exposed=exposed, now=time.monotonic()
            )
        try:
            self._converse(Stream(sock, tls), connection)
        finally:
            with self._monitor.lock:
                connection.drop(time.monotonic())

    def _converse(self, stream: Stream, connection: Connection[Link]) -> None:
        """Move bytes until the daemon answers the session's Close, which shows that it arrived."""
        interval = min(TICK_SECONDS, self._session.settings.timeout / 8)
        stream.write(connection.hello.frame())
        open_at = now = time.monotonic()
        while now - open_at < CLOSE_SECONDS:
            reads = not connection.paused
            if reads or self._link.full:
                self.bell.wait(interval, stream.sock, read=reads, write=bool(stream.unwritten))
            stream.write()
            data = stream.read() if reads else b""
            with self._monitor.lock:
                now = time.monotonic()
                if not connection.closing:
                    open_at = now
                connection.receive(data, now)
                # Asking only when the socket has taken everything lets records gather.
                busy = stream.unwritten and not self._session.over
                data = b"" if busy else connection.outgoing(now)
                self._monitor.notify()
            stream.write(data)


def _as_error(error: Exception) -> Error:
    if isinstance(error, Error):
        return error
    wrapped = Error(f"the client's background thread failed: {error!r}")
    wrapped.__cause__ = error
    return wrapped
