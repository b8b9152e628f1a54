"""A client's logic on a made-up clock, with a test in the place of its daemons."""

import struct

from shuffled import Error
from shuffled._errors import LinkError
from shuffled._options import new_settings
from shuffled._protocol.connection import Connection
from shuffled._protocol.declaration import Declaration
from shuffled._protocol.fixed_session import FixedSession
from shuffled._protocol.frames import Splitter, Type, frame, pack_bytes
from shuffled._protocol.messages import Close, Feature, History
from shuffled._protocol.position import Kind, Position
from shuffled._protocol.producer_session import ProducerSession
from shuffled._protocol.reader import Pause, Reader

GRACE, TIMEOUT = 60, 10
NO_HISTORY = History()
_RECORD = b"\x01\x01kv"


def shape(producers=1):
    return Declaration(0, 0, False, producers, 1, 1, 1 << 20, b"")


def declaration(producers=1):
    return frame(Type.DECLARATION, shape(producers).pack())


def position(index=0, **fields):
    """Return the position of a producer, whose incarnation is its index plus 100."""
    return Position(100 + index, index % 32768, 1, **fields)


def named(index=0, *, local=True, gone=False, inherited=0, **fields):
    """Return a Producer frame."""
    rest = struct.pack("<BIQQ", local | gone << 1, GRACE * 1000, 0, inherited)
    return frame(Type.PRODUCER, position(index, **fields).pack() + rest + pack_bytes(b"p"))


def data(seq, records=1, index=0):
    """Return a Data frame with one fragment. Without records, it is an End."""
    kind, body = (Kind.RECORDS, _RECORD * records) if records else (Kind.END, bytes(8))
    head = struct.pack("<BxHIQQ", kind, records, len(body), 100 + index, seq)
    return frame(Type.DATA, head + body)


def wait(history=NO_HISTORY):
    return frame(Type.CLOSE, struct.pack("<HB", 19, 1) + pack_bytes(b"soon") + history.pack())


class Line:
    """One connection, from the daemon's end."""

    def __init__(self, client, link):
        self.link = link
        self._client = client
        self._connection = Connection(client.session, link, exposed=False, now=client.now)
        self.hello = self._connection.hello

    def welcome(self, *frames, next_=0, replaced=False, history=NO_HISTORY, old=False, daemon=0):
        features = Feature.EVENTS | (0 if old else Feature.RUNS | Feature.CHECKPOINTS)
        payload = struct.pack("<IQQB", features, daemon or ord(self.link.name[0]), next_, replaced)
        return self.say(frame(Type.WELCOME, payload + (b"" if old else history.pack())), *frames)

    def say(self, *frames):
        try:
            self._connection.receive(b"".join(frames), self._client.now)
        except LinkError as error:
            self.cut(error)
        except Error as error:
            self._client.session.fail(error)
        return self

    def cut(self, error=None):
        self._connection.drop(self._client.now)
        self.link.note_failure(error or ConnectionError("cut"))

    def hear(self):
        """Return the client's frames, as types with what a test looks at in them."""
        readers = {Type.CONFIRM: Position.read, Type.CLOSE: Close.read}
        frames = Splitter().feed(self._connection.outgoing(self._client.now))
        return [(t, readers.get(t, lambda f: f.take(f.remaining()))(f)) for t, f in frames]

    def heard(self, type_):
        return [content for t, content in self.hear() if t == type_]


class Client:
    now = 0.0

    def advance(self, seconds):
        self.now += seconds
        self.session.tick(self.now)

    @staticmethod
    def _settings(run="", **more):
        return new_settings(exchange="x", run=run, token="", tls=None, timeout=TIMEOUT, **more)


class Sending(Client):
    def __init__(self, **settings):
        self.session = ProducerSession(
            "a", self._settings(**settings), shape(), replace=False, now=0
        )

    def dial(self):
        return Line(self, self.session.link)


class Reading(Client):
    """A consumer of the daemons that have the letters of addrs for addresses."""

    def __init__(self, addrs="a", manual=False, **settings):
        self.session = FixedSession(self._settings(**settings), manual=manual, now=0)
        self.session.sources.relist([[addr] for addr in addrs], 0)
        self._reader = Reader(self.session)

    def source(self, addr):
        return next(source for source in self.session.sources if source.name == addr)

    def dial(self, addr="a"):
        return Line(self, self.source(addr))

    def step(self, one_by_one=False):
        return self._reader.step(one_by_one=one_by_one, now=self.now)

    def read(self):
        """Return the records and events that can be had without waiting."""
        items = []
        while not isinstance(item := self.step(), Pause):
            items += item if isinstance(item, list) else [item]
        return items
