"""One connection, from Hello to Close: its features, heartbeats and compression."""

from collections.abc import Iterator
from typing import Generic

from .._errors import Code, Error, LinkError, from_code
from .frames import Fields, Splitter, Type, frame
from .messages import Close, Feature, Welcome
from .session import L, Session

_HEARTBEAT = frame(Type.HEARTBEAT)
# The features that a client cannot do without, once it has asked for them.
_REQUIRED = {Feature.ZSTD: "zstd compression"}


class Connection(Generic[L]):
    """Turns a daemon's bytes into calls on a session, and the session's frames into bytes.

    LinkError means that the connection is of no more use. Any other Error fails the session.
    """

    def __init__(self, session: Session[L], link: L, *, exposed: bool, now: float) -> None:
        settings = session.settings
        hello = session.hello()._replace(resume=link.welcomed)
        if exposed if settings.checksum is None else settings.checksum:
            hello = hello._replace(features=hello.features | Feature.CHECKSUM)
        self.hello = hello
        self.proven = False  # the daemon has said more than Welcome
        self.closing = False  # the session's last frames have been taken
        self._session = session
        self._link = link
        self._codec = settings.codec
        self._splitter = Splitter()
        self._unpacked = Splitter()
        self._owes_heartbeat = False
        self._heard_at = self._spoke_at = now

    def receive(self, data: bytes, now: float) -> None:
        """Take the bytes that have arrived, which may be none."""
        timeout = self._session.settings.timeout
        if data:
            self._heard_at = now
        elif now - self._heard_at > timeout:
            raise LinkError(f"silent for {timeout:g} s")
        self._session.tick(now)
        for type_, fields in self._frames(data):
            if type_ == Type.CLOSE:
                self._on_close(Close.read(fields))
            elif not self.closing:
                self._on_frame(type_, fields, now)

    def outgoing(self, now: float) -> bytes:
        """Return the bytes to send now."""
        session = self._session
        if self.closing or not self._link.connected:
            return b""
        self.closing = session.over
        frames = session.outgoing(self._link, now)
        if self._owes_heartbeat or now - self._spoke_at >= session.settings.timeout / 2:
            self._owes_heartbeat = False
            frames.append(_HEARTBEAT)
        if self.closing and session.close_reason:
            frames.append(session.close_reason.frame())
        if frames:
            self._spoke_at = now
        data = b"".join(frames)
        return self._codec.pack(data) if self._codec and self.hello.declaration else data

    def drop(self, now: float) -> None:
        """Take note that the connection has ended."""
        if self._link.connected:
            self._link.connected = False
            self._session.on_drop(self._link, now)

    def _frames(self, data: bytes) -> Iterator[tuple[int, Fields]]:
        for type_, fields in self._splitter.feed(data):
            if type_ == Type.PACKED and self._codec:
                yield from self._unpacked.feed(self._codec.unpack(fields.take(fields.remaining())))
            else:
                yield type_, fields

    def _on_frame(self, type_: int, fields: Fields, now: float) -> None:
        link = self._link
        if link.connected:
            self.proven = True
            self._owes_heartbeat |= type_ == Type.HEARTBEAT
            self._session.on_frame(link, type_, fields, now)
        elif link.retired:
            raise LinkError("no longer listed")
        elif type_ == Type.WELCOME:
            self._on_welcome(Welcome.read(fields), now)
        else:
            raise Error(f"daemon {link.name} sent a frame of type {type_} before its Welcome")

    def _on_welcome(self, welcome: Welcome, now: float) -> None:
        link = self._link
        for feature, name in _REQUIRED.items():
            if self.hello.features & ~welcome.features & feature:
                raise Error(f"daemon {link.name} does not support {name}: upgrade it")
        link.connected = link.welcomed = True
        self._session.on_welcome(link, welcome, now)

    def _on_close(self, close: Close) -> None:
        link = self._link
        link.retired |= self.closing or not close.retry
        if not self.closing:
            self._session.on_close(link, close)
            if not close.retry and close.code != Code.FINISHED:
                raise from_code(close.code, f"daemon {link.name}: {close.message}")
        raise LinkError(close.message)
