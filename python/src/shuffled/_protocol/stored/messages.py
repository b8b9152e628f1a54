"""The frames that only stored exchanges have."""

import struct
from collections.abc import Collection
from typing import NamedTuple

from ..frames import Fields, Type, frame, pack_list
from ..messages import Feature, Hello, Storage

MAX_READ_ITEMS = 1024


def stored_hello(hello: Hello, storage: Storage) -> Hello:
    """Return an ordinary client's Hello as a writer's or a reader's."""
    features = hello.features & ~Feature.EVENTS | Feature.STORED
    return hello._replace(features=features, fresh=False, storage=storage)


class Attempt(NamedTuple):
    """A committed attempt, as a daemon lists it. With a code, it cannot be read."""

    producer: int
    incarnation: int
    digest: int
    records: int
    size: int
    code: int
    message: str

    @staticmethod
    def read(fields: Fields) -> "Attempt":
        """Decode the payload."""
        return Attempt._make((*fields.unpack("<5QH"), fields.read_message()))


class Outcome(NamedTuple):
    """What follows an attempt's blocks: their number or, with a code, why some are missing."""

    producer: int
    blocks: int
    code: int
    message: str

    @staticmethod
    def read(fields: Fields) -> "Outcome":
        """Decode the payload."""
        return Outcome._make((*fields.unpack("<QQH"), fields.read_message()))


class Block(NamedTuple):
    """Some of one attempt's records for one channel."""

    channel: int
    records: int
    producer: int
    incarnation: int
    body: bytes

    @staticmethod
    def read(fields: Fields) -> "Block":
        """Decode a Data frame's payload."""
        return Block._make((*fields.unpack("<IIQQ"), fields.take(fields.remaining())))


def read_frame(channels: range, items: Collection[tuple[int, int, int]]) -> bytes:
    """Return a Read. Each item is a producer, an incarnation and the blocks to skip."""
    head = struct.pack("<HH", channels[0], channels[-1])
    return frame(Type.READ, head + pack_list([struct.pack("<QQQ", *item) for item in items]))
