"""A thread that keeps a link connected, whatever the application does."""

import random
import socket
import ssl
import threading
import time

from .._errors import Error, UnauthorizedError
from .._protocol.connection import Connection
from .._protocol.link import Link
from .address import Address, leaves_machine
from .bell import Bell
from .monitor import CLOSE_SECONDS, TICK_SECONDS, Monitor
from .stream import Stream
from .tls import PlainDaemonError, Tls, is_refusal

_FIRST_BACKOFF_SECONDS = 0.02
_LAST_BACKOFF_SECONDS = 1.0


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
        self._backoff = _FIRST_BACKOFF_SECONDS
        with monitor.lock:
            threading.Thread(target=self._run, name=f"shuffled {address}", daemon=True).start()
            monitor.bells.append(self.bell)

    def _run(self) -> None:
        link, monitor = self._link, self._monitor
        try:
            self._attempt()
            while self._pause():
                self._attempt()
            with monitor.lock:
                unheard = link.welcomed and not link.retired and self._session.wants(link)
            if unheard:  # a cut kept the session's Close from the daemon
                self._attempt()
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
        until = time.monotonic() + self._backoff * random.uniform(0.5, 1)
        self._backoff = min(2 * self._backoff, _LAST_BACKOFF_SECONDS, session.settings.grace / 8)
        while True:
            with self._monitor.lock:
                now = time.monotonic()
                session.tick(now)
                if session.over or self._link.retired:
                    return False
                if now >= until and session.wants(self._link):
                    return True
            self.bell.wait(min(until - now, TICK_SECONDS) if now < until else TICK_SECONDS)

    def _attempt(self) -> None:
        """Make one connection, and use it for as long as it lasts."""
        link = self._link
        try:
            with self._address.connect(self._session.settings.timeout) as sock:
                self._monitor.sockets.add(sock)
                try:
                    self._use(sock)
                finally:
                    self._monitor.sockets.discard(sock)
        except OSError as error:
            # Anyone can send plain text, so that cannot end a link on which TLS has worked.
            if is_refusal(error) or (isinstance(error, PlainDaemonError) and not link.welcomed):
                raise UnauthorizedError(
                    f"TLS with daemon {link.name} failed: {error}; "
                    "check that it serves TLS, and both ends' certificates"
                ) from error
            link.trouble = str(error)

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
            if connection.proven:
                self._backoff = _FIRST_BACKOFF_SECONDS
            with self._monitor.lock:
                connection.drop(time.monotonic())

    def _converse(self, stream: Stream, connection: Connection[Link]) -> None:
        """Move bytes until the daemon answers the session's Close, which shows that it arrived."""
        interval = min(TICK_SECONDS, self._session.settings.timeout / 8)
        stream.write(connection.hello.frame())
        open_at = now = time.monotonic()
        while now - open_at < CLOSE_SECONDS:
            self.bell.wait(interval, stream.sock, write=bool(stream.unwritten))
            stream.write()
            data = stream.read()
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
