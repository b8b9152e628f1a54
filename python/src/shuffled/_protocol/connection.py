"""One connection, from Hello to Close: its features, heartbeats and compression."""

from collections import deque
from collections.abc import Iterator
from typing import Generic

from .._errors import Code, Error, LinkError, UnsupportedError, WaitError
from .frames import Fields, Splitter, Type, frame
from .messages import Close, Feature, Welcome
from .session import L, Session

_MAX_ECHOES = 64  # that wait for a daemon which is not reading
_LASTING_SECONDS = 1.0  # a connection this old has been of use
# The features that a client cannot do without, once it has asked for them.
_REQUIRED = {Feature.ZSTD: "zstd compression", Feature.STORED: "stored exchanges"}


class Connection(Generic[L]):
    """Turns a daemon's bytes into calls on a session, and the session's frames into bytes.

    LinkError means that the connection is of no more use. Any other Error fails the session.
    """

    def __init__(self, session: Session[L], link: L, *, exposed: bool, now: float) -> None:
        settings = session.settings
        hello = session.hello(link)._replace(
            resume=link.welcomed, age_ns=int((now - session.created_at) * 1e9)
        )
        if exposed if settings.checksum is None else settings.checksum:
            hello = hello._replace(features=hello.features | Feature.CHECKSUM)
        self.hello = hello
        self.closing = False  # the session's last frames have been taken
        self.paused = False  # bytes may be waiting in the connection, so give it no more
        self._session = session
        self._link = link
        self._codec = settings.codec
        self._splitter = Splitter()
        self._unpacked = Splitter()
        self._echoes: deque[bytes] = deque(maxlen=_MAX_ECHOES)
        self._heard_at = self._spoke_at = self._welcomed_at = now

    def receive(self, data: bytes, now: float) -> None:
        """Take the bytes that have arrived, which may be none."""
        timeout = self._session.settings.timeout
        if data or self.paused:
            self._heard_at = now
        elif now - self._heard_at > timeout:
            raise LinkError(f"silent for {timeout:g} s")
        self._session.tick(now)
        for type_, fields in self._frames(data):
            if type_ == Type.CLOSE:
                self._on_close(Close.read(fields), now)
            elif not self.closing:
                self._on_frame(type_, fields, now)

    def outgoing(self, now: float) -> bytes:
        """Return the bytes to send now."""
        session = self._session
        if self.closing or not self._link.connected:
            return b""
        self.closing = session.over
        frames = session.outgoing(self._link, now)
        frames += (frame(Type.HEARTBEAT, payload) for payload in self._echoes)
        self._echoes.clear()
        if not frames and now - self._spoke_at >= session.settings.timeout / 2:
            frames.append(frame(Type.HEARTBEAT))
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
            if now - self._welcomed_at >= _LASTING_SECONDS:
                self._link.note_progress()
            self._session.on_drop(self._link, now)

    def _frames(self, data: bytes) -> Iterator[tuple[int, Fields]]:
        if self.paused and self._link.full:
            return
        self.paused = False
        for type_, fields in self._splitter.feed(data):
            if type_ == Type.PACKED and self._codec:
                yield from self._unpacked.feed(self._codec.unpack(fields.take(fields.remaining())))
            else:
                yield type_, fields
            if self._link.full:  # one read can unpack to a thousand times its size
                self.paused = True
                return

    def _on_frame(self, type_: int, fields: Fields, now: float) -> None:
        link = self._link
        if link.connected:
            if type_ == Type.HEARTBEAT:
                self._echoes.append(fields.take(min(fields.remaining(), 8)))
            elif type_ == Type.NOTICE:
                link.notice = fields.read_message()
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
                raise UnsupportedError(f"daemon {link.name} does not support {name}: upgrade it")
        link.connected = link.welcomed = link.tried = True
        link.waiting, link.features, link.notice = False, welcome.features, ""
        self._welcomed_at = now
        self._session.on_welcome(link, welcome, now)

    def _on_close(self, close: Close, now: float) -> None:
        link = self._link
        if not link.connected:
            close = self.hello.interpret(close)
        link.retired |= not close.retry
        link.told |= close.fails_run() or (self.closing and not close.retry)
        if close.code == Code.WAIT and close.retry:
            self._session.on_wait(link, close.history, now)
            raise WaitError(close.message)
        if not self.closing:
            self._session.on_close(link, close)
        raise LinkError(close.message)
