"""A thread that keeps a session connected to one address, whatever the application does."""

import random
import select
import socket
import ssl
import threading
import time

from ._address import Address, is_exposed
from ._errors import Code, Error, LinkError, UnauthorizedError, from_code
from ._frames import Fields, Splitter, Type, frame
from ._messages import FEATURE_CHECKSUM, Close, Welcome
from ._monitor import FAREWELL_SECONDS, TICK_SECONDS, Monitor
from ._options import Options
from ._session import Peer
from ._stream import Stream

_FIRST_BACKOFF_SECONDS = 0.02
_LAST_BACKOFF_SECONDS = 1.0
_HEARTBEAT = frame(Type.HEARTBEAT)
_TLS_CUT = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError)


class Link:
    """Connects, moves frames, and connects again, until the session or the peer is done."""

    def __init__(self, monitor: Monitor, peer: Peer, address: Address, options: Options) -> None:
        self._monitor = monitor
        self._session = monitor.session
        self._peer = peer
        self._address = address
        self._options = options
        self._backoff = _FIRST_BACKOFF_SECONDS
        self._owes_heartbeat = False
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        self._rung = False
        with monitor.lock:
            threading.Thread(target=self._run, name=f"shuffled {address}", daemon=True).start()
            monitor.links.append(self)

    def wake(self) -> None:
        """Interrupt the thread's poll. The caller holds the lock."""
        if not self._rung:
            self._rung = True
            self._ringer.send(b"!")

    def _run(self) -> None:
        try:
            self._attempt()
            while self._pause():
                self._attempt()
            with self._monitor.lock:
                unheard = self._peer.welcomed and not self._peer.retired and self._peer.is_wanted()
            if unheard:  # a cut kept the farewell from the daemon
                self._attempt()
        except Exception as error:
            with self._monitor.lock:
                self._session.fail(_as_error(error))
        finally:
            with self._monitor.lock:
                self._monitor.links.remove(self)
                self._monitor.wake()
                self._monitor.changed.notify_all()
            self._bell.close()
            self._ringer.close()

    def _pause(self) -> bool:
        """Wait until it is time to connect again, and report whether to."""
        until = time.monotonic() + self._backoff * random.uniform(0.5, 1)
        self._backoff = min(2 * self._backoff, _LAST_BACKOFF_SECONDS, self._options.grace / 8)
        while True:
            with self._monitor.lock:
                now = time.monotonic()
                self._session.tick(now)
                if self._session.over or self._peer.retired:
                    return False
                if now >= until and self._peer.is_wanted():
                    return True
            self._poll(None, min(until - now, TICK_SECONDS) if now < until else TICK_SECONDS)

    def _attempt(self) -> None:
        """Make one connection, and use it for as long as it lasts."""
        peer = self._peer
        try:
            with self._address.connect(self._options.timeout, self._options.tls) as sock:
                self._converse(Stream(sock))
        except OSError as error:
            tls = isinstance(error, ssl.SSLError) and not isinstance(error, _TLS_CUT)
            if tls and not peer.connected:
                raise UnauthorizedError(
                    f"TLS with daemon {peer.name} failed: {error}; "
                    "check that it serves TLS, and both ends' certificates"
                ) from error
            peer.trouble = str(error)
        finally:
            with self._monitor.lock:
                if peer.connected:
                    peer.connected = False
                    peer.on_drop(time.monotonic())

    def _converse(self, stream: Stream) -> None:
        timeout, checksum = self._options.timeout, self._options.checksum
        with self._monitor.lock:
            hello = self._peer.hello()._replace(resume=self._peer.welcomed)
        if checksum or (checksum is None and is_exposed(stream.sock)):
            hello = hello._replace(features=hello.features | FEATURE_CHECKSUM)
        stream.write(hello.frame())
        splitter = Splitter()
        while True:
            self._poll(stream, min(TICK_SECONDS, timeout / 8))
            stream.write()
            data = stream.read()
            if not data and time.monotonic() - stream.heard_at > timeout:
                raise LinkError(f"silent for {timeout:g} s")
            with self._monitor.lock:
                now = time.monotonic()
                self._session.tick(now)
                for type_, fields in splitter.feed(data):
                    self._receive(type_, fields, now)
                last = self._session.over and self._peer.connected
                frames = self._outgoing(stream, now, last=last)
                self._monitor.changed.notify_all()
            stream.write(b"".join(frames))
            if last:
                self._await_close(stream, splitter)
                return

    def _receive(self, type_: int, fields: Fields, now: float) -> None:
        peer = self._peer
        if type_ == Type.CLOSE:
            close = Close.read(fields)
            peer.retired |= not close.retry
            peer.on_close(close)
            if not close.retry and close.code != Code.FINISHED:
                raise from_code(close.code, f"daemon {peer.name}: {close.message}")
            raise LinkError(close.message)
        if peer.connected:
            self._owes_heartbeat |= type_ == Type.HEARTBEAT
            self._backoff = _FIRST_BACKOFF_SECONDS
            peer.on_frame(type_, fields, now)
        elif peer.retired:
            raise LinkError("no longer listed")
        elif type_ == Type.WELCOME:
            peer.connected = peer.welcomed = True
            peer.on_welcome(Welcome.read(fields), now)
        else:
            raise Error(f"daemon {peer.name} sent a frame of type {type_} before its Welcome")

    def _outgoing(self, stream: Stream, now: float, *, last: bool) -> list[bytes]:
        # Asking only when the socket has taken everything lets records gather into batches.
        if not self._peer.connected or (stream.unwritten and not last):
            return []
        frames = self._peer.outgoing(now)
        if self._owes_heartbeat or now - stream.spoke_at >= self._options.timeout / 2:
            self._owes_heartbeat = False
            frames.append(_HEARTBEAT)
        if last and self._session.farewell:
            frames.append(self._session.farewell.frame())
        return frames

    def _await_close(self, stream: Stream, splitter: Splitter) -> None:
        """Wait for the daemon's answer to a farewell, which shows that all of it arrived."""
        until = time.monotonic() + FAREWELL_SECONDS
        while not self._peer.retired and (left := until - time.monotonic()) > 0:
            self._poll(stream, left)
            stream.write()
            self._peer.retired = any(t == Type.CLOSE for t, _ in splitter.feed(stream.read()))

    def _poll(self, stream: Stream | None, timeout: float) -> None:
        poller = select.poll()
        poller.register(self._bell, select.POLLIN)
        if stream:
            poller.register(
                stream.sock, select.POLLIN | (select.POLLOUT if stream.unwritten else 0)
            )
        ready = dict(poller.poll(timeout * 1000))
        if self._bell.fileno() in ready:
            self._bell.recv(64)
        self._rung = False


def _as_error(error: Exception) -> Error:
    if isinstance(error, Error):
        return error
    wrapped = Error(f"the client's background thread failed: {error!r}")
    wrapped.__cause__ = error
    return wrapped
