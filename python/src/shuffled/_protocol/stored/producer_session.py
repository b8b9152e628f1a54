"""One attempt at storing a producer's records."""

from ..frames import Fields, Type, frame
from ..link import Link
from ..messages import Hello, Storage, Welcome
from ..sender import Sender
from .messages import stored_hello

_MAX_WINDOW_BYTES = (1 << 32) - 1


class StoredProducerSession(Sender):
    """Sends batches as fast as the socket takes them. Only the daemon's Close means success."""

    _asked = 0  # the batches that were sent before this connection's last Waiting

    def waiting_for(self) -> str:
        return "" if self.link.connected else str(self.link)

    def hello(self, link: Link) -> Hello:
        window = min(self.outbox.limit_bytes, _MAX_WINDOW_BYTES)
        return stored_hello(super().hello(link), Storage(self.settings.slot, window))

    def on_welcome(self, link: Link, welcome: Welcome, now: float) -> None:
        super().on_welcome(link, welcome, now)
        self._asked = 0

    def on_frame(self, link: Link, type_: int, fields: Fields, now: float) -> None:
        self._heard_at = now
        if type_ == Type.CONFIRMED:
            self._confirm(fields.unpack("<Q")[0], now)

    def on_drop(self, link: Link, now: float) -> None:
        pass

    def outgoing(self, link: Link, now: float) -> list[bytes]:
        if self.over:
            return []
        frames, outbox = [], self.outbox
        while batch := outbox.get(self._next):
            frames.append(self._send(batch))
        # The daemon waits for half a window, which a flush or a large record may never fill.
        if (
            self._waiters
            and not outbox.ended
            and self._next > max(self._asked, outbox.confirmed.next)
        ):
            self._asked = self._next
            frames.append(frame(Type.WAITING))
        return frames
