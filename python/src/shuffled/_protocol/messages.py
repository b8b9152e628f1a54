"""The frames that have more than numbers in them."""

import struct
from collections.abc import Collection, Iterator
from enum import IntEnum
from typing import NamedTuple

from .._errors import Code, Error, from_code
from .declaration import Declaration
from .frames import Fields, Type, frame, pack_bytes, pack_list, pack_set
from .position import Kind, Position

MAX_BATCH_BYTES = 65_504
MAX_BATCH_RECORDS = 4096
MAX_MESSAGE_BYTES = 1024
FRAGMENT_HEADER_BYTES = 24

_VERSION = 1


class Feature(IntEnum):
    """The feature bits that this client can ask for."""

    EVENTS = 1
    CHECKSUM = 2
    ZSTD = 8
    RUNS = 16
    GROUPS = 64
    CHECKPOINTS = 128
    STORED = 256


class History(NamedTuple):
    """The runs of an exchange's name that are over, by their clients' incarnations."""

    ended: int = 0
    finished: tuple[int, ...] = ()
    failed: tuple[int, ...] = ()

    @staticmethod
    def read(fields: Fields) -> "History":
        """Decode a history."""
        [ended] = fields.unpack("<q")
        return History(ended, fields.read_numbers(), fields.read_numbers())

    def pack(self) -> bytes:
        """Encode the history."""
        lists = ([struct.pack("<Q", n) for n in ns] for ns in (self.finished, self.failed))
        return struct.pack("<q", self.ended) + b"".join(map(pack_list, lists))


class Storage(NamedTuple):
    """What the stored feature adds to a Hello. It is all zero for a reader."""

    producer: int = 0
    window_bytes: int = 0
    lease_ms: int = 0
    wants_sizes: bool = False


class Hello(NamedTuple):
    """A client's first frame. One without a declaration is a consumer's."""

    timeout_ms: int
    grace_ms: int
    exchange: bytes
    label: bytes
    token: bytes
    position: Position
    features: int = Feature.EVENTS
    resume: bool = False
    manual: bool = False
    sent: int = 0
    finished: Collection[int] = ()
    declaration: Declaration | None = None
    # The rest goes with the runs feature.
    run: bytes = b""
    fresh: bool = False
    unanswered: bool = False
    cancel: bool = False
    age_ns: int = 0
    met: Collection[tuple[int, int]] = ()  # producers' indexes and incarnations
    history: History = History()
    member_timeout_ms: int = 0  # goes with the groups feature
    restores: bool = False  # a checkpoint, and so needs that feature
    storage: Storage | None = None  # goes with the stored feature

    @property
    def required(self) -> int:
        """The features that a daemon must not ignore."""
        if self.storage:
            return Feature.RUNS | Feature.STORED
        runs = Feature.RUNS if self.run or self.fresh or self.cancel else 0
        groups = Feature.GROUPS if self.member_timeout_ms else 0
        return runs | groups | (Feature.CHECKPOINTS if self.restores else 0)

    def interpret(self, answer: "Close") -> "Close":
        """Return what a refusal means. A daemon too old for a strict Hello calls it malformed."""
        if not (self.required and answer.code == Code.MALFORMED):
            return answer
        if self.storage:
            return Close(Code.UNSUPPORTED, "it is too old for stored exchanges: upgrade it")
        if self.member_timeout_ms or self.restores:
            return Close(Code.UNSUPPORTED, "it is too old for groups and checkpoints: upgrade it")
        return Close(
            Code.UNSUPPORTED,
            "it is too old for run ids, fresh and cancel (it lacks the runs feature): "
            "upgrade it, or do without them",
        )

    def frame(self) -> bytes:
        """Encode the frame."""
        flags = (self.declaration is None) | self.resume << 1 | self.manual << 2
        parts = [
            struct.pack("<HIBII", _VERSION, self.features, flags, self.timeout_ms, self.grace_ms),
            *map(pack_bytes, (self.exchange, self.label, self.token)),
            self.position.pack(),
        ]
        if self.declaration:
            parts += struct.pack("<Q", self.sent), pack_set(self.finished), self.declaration.pack()
        if self.features & Feature.RUNS:
            flags = self.fresh | self.unanswered << 1 | self.cancel << 2
            parts += (
                struct.pack("<IBQ", self.required, flags, self.age_ns),
                pack_bytes(self.run),
                pack_list([struct.pack("<HQ", *producer) for producer in self.met]),
                self.history.pack(),
            )
        if self.member_timeout_ms:
            parts.append(struct.pack("<I", self.member_timeout_ms))
        if self.storage:
            parts.append(struct.pack("<QIIB", *self.storage))
        return frame(Type.STRICT_HELLO if self.required else Type.HELLO, b"".join(parts))


class Welcome(NamedTuple):
    """The daemon's acceptance of a Hello."""

    features: int
    daemon: int
    next: int
    replaced: bool
    history: History = History()

    @staticmethod
    def read(fields: Fields) -> "Welcome":
        """Decode the payload."""
        features, daemon, next_, flags = fields.unpack("<IQQB")
        history = History.read(fields) if features & Feature.RUNS else History()
        return Welcome(features, daemon, next_, bool(flags & 1), history)


class Close(NamedTuple):
    """The last frame of a connection."""

    code: int
    message: str = ""
    retry: bool = False
    history: History = History()  # from a daemon that says to wait

    @staticmethod
    def read(fields: Fields) -> "Close":
        """Decode the payload."""
        code, flags = fields.unpack("<HB")
        message = fields.read_message()
        history = History.read(fields) if code == Code.WAIT else History()
        return Close(code, message, bool(flags & 1), history)

    def fails_run(self) -> bool:
        """Report whether this says that the whole run has failed."""
        failures = (Code.PRODUCER_LOST, Code.CONSUMER_LOST, Code.CANCELLED)
        return self.code in failures and not self.retry

    def error(self, daemon: str) -> Error:
        """Return the exception for a daemon's last word."""
        return from_code(self.code, f"daemon {daemon}: {self.message}")

    def frame(self) -> bytes:
        """Encode the frame, cutting a long message."""
        head = struct.pack("<HB", self.code, self.retry)
        return frame(Type.CLOSE, head + pack_bytes(clip(self.message, MAX_MESSAGE_BYTES)))


class Batch(NamedTuple):
    """Records or one event, as a producer sends them."""

    kind: Kind
    records: int
    seq: int
    first: int
    body: bytes

    def cost(self, consumers: int) -> int:
        """Return the credit that the batch needs."""
        fragments = min(self.records, consumers) if self.kind == Kind.RECORDS else consumers
        copies = 2 if len(self.body) > MAX_BATCH_BYTES else 1
        return copies * len(self.body) + 32 * fragments + 256

    def frame(self, *, checksum: bool) -> bytes:
        """Encode the frame."""
        head = struct.pack("<BxHQQ", self.kind, self.records, self.seq, self.first)
        return frame(Type.BATCH, head + self.body, checksum=checksum)


class Fragment(NamedTuple):
    """One consumer's share of a batch."""

    kind: int
    records: int
    incarnation: int
    seq: int
    body: bytes

    @staticmethod
    def read_all(fields: Fields) -> Iterator["Fragment"]:
        """Decode a Data frame's payload."""
        while fields.remaining():
            kind, records, size, incarnation, seq = fields.unpack("<BxHIQQ")
            yield Fragment(kind, records, incarnation, seq, fields.take(size))


class ProducerState(NamedTuple):
    """A Producer frame: what a daemon knows of one producer."""

    position: Position
    local: bool
    gone: bool
    grace_ms: int
    replayed: int
    inherited: int
    label: str

    @staticmethod
    def read(fields: Fields) -> "ProducerState":
        """Decode the payload."""
        position = Position.read(fields)
        flags, grace_ms, replayed, inherited = fields.unpack("<BIQQ")
        local, gone = bool(flags & 1), bool(flags & 2)
        return ProducerState(
            position, local, gone, grace_ms, replayed, inherited, fields.read_text()
        )


def clip(text: str, limit: int) -> bytes:
    """Return as many whole characters of text as fit in limit bytes of UTF-8."""
    return text.encode(errors="replace")[:limit].decode(errors="ignore").encode()
