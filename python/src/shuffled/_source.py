"""A consumer's dealings with one daemon."""

from typing import TYPE_CHECKING

from ._declaration import Declaration
from ._errors import Code, ProducerLostError
from ._frames import Fields, Type, frame, numbers
from ._messages import Close, Hello, ProducerNews, Run, Welcome
from ._session import Peer
from ._table import Row
from ._window import Window

if TYPE_CHECKING:
    from ._consumer_session import ConsumerSession


class Source(Peer):
    """Passes a daemon's frames to the session, and answers with credit and confirmations."""

    def __init__(self, name: str, session: "ConsumerSession", now: float) -> None:
        super().__init__(name)
        self.daemon: int | None = None  # its id, as of the last Welcome
        self.listed = True
        self.changed_at = now  # when it last connected or dropped
        self.heard_at = now
        self.window = Window()
        self.unsent: set[Row] = set()
        self._session = session
        self._declared = False

    def is_wanted(self) -> bool:
        # A second connection to one daemon would displace the first.
        return not any(s.connected and s.daemon == self.daemon for s in self._session.sources)

    def hello(self) -> Hello:
        return self._session.hello

    def on_welcome(self, welcome: Welcome, now: float) -> None:
        self.daemon = welcome.daemon
        self.changed_at = now
        self.window = Window()
        self.unsent = {row for row in self._session.table.holders.values() if row.confirmed.ended}
        self._declared = False
        self._session.watch.on_welcome(welcome, now)

    def on_frame(self, type_: int, fields: Fields, now: float) -> None:
        session = self._session
        self.heard_at = now
        match type_:
            case Type.DATA:
                self.window.fill(fields.remaining())
                session.inbox.extend((self, run) for run in Run.read_all(fields))
            case Type.PRODUCER:
                session.on_producer(self, ProducerNews.read(fields), now)
            case Type.DECLARATION:
                session.table.declare(Declaration.read(fields), self.name)
                self._declared = True
            case Type.BACKLOG:
                self.window.want(*fields.unpack("<Q"))
            case Type.RELEASE:
                self.window.release(*fields.unpack("<Q"))
            case Type.WAITING:
                session.producers_blocked = True

    def on_close(self, close: Close) -> None:
        if close.code == Code.FINISHED:
            self._session.on_finished(self)
        elif close.code == Code.LEAVING and self.connected:
            self._session.watch.excused = True
        elif close.code == Code.PRODUCER_LOST and not close.retry:
            # Passing it on lets the other daemons' producers hear why.
            self._session.end(ProducerLostError(f"daemon {self.name}: {close.message}"), close)

    def on_drop(self, now: float) -> None:
        self.changed_at = now
        self._session.on_drop(self, now)

    def outgoing(self, now: float) -> list[bytes]:
        frames = [frame(Type.CONFIRM, row.confirmed.pack()) for row in self.unsent]
        self.unsent.clear()
        if self._declared and (credit := self.window.grant(self._session.window_bytes())):
            frames.append(numbers(Type.CREDIT, credit))
        return frames
