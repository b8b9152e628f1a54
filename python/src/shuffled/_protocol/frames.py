"""Framing: headers, checksums, and the primitive fields of a payload."""

import re
import struct
from collections.abc import Collection, Iterator
from enum import IntEnum
from typing import Any
from zlib import crc32

from .._errors import Error, LinkError

MAX_RECORD_BYTES = 64 << 20
MAX_PAYLOAD_BYTES = MAX_RECORD_BYTES + (64 << 10)

_CHECKED = struct.Struct("<BBII")
_HEADER = struct.Struct("<BBIIH")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Type(IntEnum):
    """The types of frame."""

    HELLO = 1
    WELCOME = 2
    CLOSE = 3
    HEARTBEAT = 4
    CREDIT = 5
    BACKLOG = 6
    RELEASE = 7
    WAITING = 8
    BATCH = 9
    CONFIRMED = 10
    CONSUMERS = 11
    DONE = 12
    DECLARATION = 13
    PRODUCER = 14
    DATA = 15
    CONFIRM = 16
    PACKED = 17
    STRICT_HELLO = 18
    NOTICE = 19
    CLAIM = 24
    YIELD = 25
    GRANTED = 26
    DENIED = 27
    INPUT = 28
    LAYOUT = 29
    CONFIRMS = 30
    JOIN = 31
    HOLDING = 32
    ORDER = 33
    CHUNK = 34
    STORED = 35
    PHASE = 36
    LIST = 40
    ATTEMPT = 41
    LISTED = 42
    READ = 43
    OUTCOME = 44


def frame(type_: Type, payload: bytes = b"", *, checksum: bool = True) -> bytes:
    """Return payload with its header."""
    head = _CHECKED.pack(type_, checksum, len(payload), crc32(payload) if checksum else 0)
    return head + struct.pack("<H", crc32(head) & 0xFFFF) + payload


def numbers(type_: Type, *values: int) -> bytes:
    """Return a frame whose fields are all u64."""
    return frame(type_, struct.pack(f"<{len(values)}Q", *values))


def pack_bytes(data: bytes) -> bytes:
    """Return a bytes or text field."""
    return struct.pack("<I", len(data)) + data


def pack_list(items: Collection[bytes]) -> bytes:
    """Return a list field."""
    return struct.pack("<H", len(items)) + b"".join(items)


def pack_set(indexes: Collection[int]) -> bytes:
    """Return a set field."""
    bitmap = bytearray(max(indexes, default=-1) // 8 + 1)
    for i in indexes:
        bitmap[i // 8] |= 1 << i % 8
    return pack_bytes(bytes(bitmap))


class Fields:
    """Reads a payload from the front. Bytes after the last field are ignored."""

    def __init__(self, payload: bytes) -> None:
        self._payload = payload
        self._at = 0

    def remaining(self) -> int:
        """Return the number of bytes not yet read."""
        return len(self._payload) - self._at

    def take(self, size: int) -> bytes:
        """Read size bytes."""
        if size > self.remaining():
            raise Error(f"the daemon sent a frame {size - self.remaining()} bytes too short")
        self._at += size
        return self._payload[self._at - size : self._at]

    def unpack(self, layout: str) -> tuple[Any, ...]:
        """Read numbers laid out in the struct module's notation."""
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def read_bytes(self) -> bytes:
        """Read a bytes field."""
        return self.take(*self.unpack("<I"))

    def read_text(self) -> str:
        """Read a text field."""
        return self.read_bytes().decode(errors="replace")

    def read_message(self) -> str:
        """Read a message field. It is bound for terminals, so control characters become spaces."""
        return _CONTROL.sub(" ", self.read_text())

    def read_numbers(self) -> tuple[int, ...]:
        """Read a list of u64."""
        return self.unpack(f"<{self.unpack('<H')[0]}Q")

    def read_set(self) -> set[int]:
        """Read a set field."""
        bitmap = self.read_bytes()
        return {8 * i + bit for i, byte in enumerate(bitmap) for bit in range(8) if byte >> bit & 1}


class Splitter:
    """Cuts one connection's bytes into verified frames."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[int, Fields]]:
        """Yield the type and payload of each frame that data completes."""
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _HEADER.size:
            type_, flags, length, checksum, check = _HEADER.unpack_from(buffer)
            if crc32(buffer[: _CHECKED.size]) & 0xFFFF != check:
                raise LinkError("a frame's header is damaged, or the peer is not a shuffled daemon")
            if length > MAX_PAYLOAD_BYTES:
                raise LinkError(f"a frame has {length} bytes; the limit is {MAX_PAYLOAD_BYTES}")
            end = _HEADER.size + length
            if len(buffer) < end:
                return
            payload = bytes(memoryview(buffer)[_HEADER.size : end])
            del buffer[:end]
            if flags & 1 and crc32(payload) != checksum:
                raise LinkError("a frame failed its checksum")
            yield type_, Fields(payload)
