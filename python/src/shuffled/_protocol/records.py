"""Records, between Python's values and the wire's bytes."""

import datetime
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .. import _checks
from .._errors import Error, TooLargeError, stray_stop
from .declaration import KEY_TYPES, Declaration
from .key_values import plain
from .messages import Fragment

Value = bytes | bytearray | memoryview
KeyPart = str | int | Value | datetime.date | datetime.time | datetime.timedelta | None
Key = KeyPart | tuple[KeyPart, ...]
Partition = Callable[[Any, int], int]

_INTEGER_BYTES = {"int32": 4, "int64": 8}
_SHORT = 0x800
_SHORT_VARINTS = [bytes([n] if n < 0x80 else [n & 0x7F | 0x80, n >> 7]) for n in range(_SHORT)]
# In a buffer's format: a field's name, and the codes of objects and of every kind of pointer.
_FIELD_NAME = re.compile(r":[^:]*:")
_POINTER = re.compile(r"[OPXz&]|Z(?![efdg])")


@dataclass(slots=True)
class Record:
    """A record as a consumer gets it. The application may keep it.

    Attributes:
        key: A str, int or bytes, by the exchange's key type. A record sent without one
            has "", None or b"".
        value: The value.
        producer: The sender's index.
        redelivered: Whether an earlier consumer of this index may have seen the record.
        partition: The channel that it belongs to, in a group or a stored exchange. Otherwise 0.
    """

    key: Any
    value: bytes
    producer: int
    redelivered: bool
    partition: int = 0


def encoder(declaration: Declaration, partition: Partition | None) -> Callable[[Key, Value], bytes]:
    """Return a function that checks a record and encodes it for a batch."""
    encode_key = key_encoder(KEY_TYPES[declaration.key_type], required=declaration.is_hashed())
    limit, consumers = declaration.max_record_bytes, declaration.consumers

    strings = KEY_TYPES[declaration.key_type] == "string"

    def encode(key: Key, value: Value) -> bytes:
        raw = key.encode() if strings and type(key) is str and key.isascii() else encode_key(key)
        if type(value) is not bytes:
            value = as_bytes("a value", value)
        k, v = len(raw), len(value)
        if k + v > limit:
            raise TooLargeError(
                f"a record has {k + v} bytes; the limit is {limit}: raise max_record_bytes"
            )
        if k < _SHORT and v < _SHORT:
            record = b"".join((_SHORT_VARINTS[k], _SHORT_VARINTS[v], raw, value))
        else:
            record = b"".join((_varint(k), _varint(v), raw, value))
        if partition is None:
            return record
        try:
            chosen = partition(key, consumers)
        except StopIteration as error:
            raise stray_stop("the partitioner") from error
        channel = _checks.integer("the chosen consumer", chosen, 0, consumers - 1)
        return channel.to_bytes(2, "little") + record

    return encode


def decode(
    fragment: Fragment, key_type: int, producer: int, redelivered: bool, partition: int = 0
) -> list[Record]:
    """Return a fragment's records."""
    body, at = fragment.body, 0
    strings = KEY_TYPES[key_type] == "string"
    width = _INTEGER_BYTES.get(KEY_TYPES[key_type])
    new = object.__new__  # this loop is most of a consumer's work, and __init__ would add a third
    records = []
    try:
        for _ in range(fragment.records):
            k = body[at]
            v = body[at + 1]
            if k < 0x80 and v < 0x80:
                at += 2
            elif k < 0x80 and (high := body[at + 2]) < 0x80:  # the value's length has two bytes
                v += (high - 1) * 0x80
                at += 3
            else:
                k, at = _read_varint(body, at)
                v, at = _read_varint(body, at)
            split = at + k
            key = body[at:split]
            at = split + v
            record = new(Record)
            if strings:
                record.key = key.decode() if key.isascii() else key.decode(errors="surrogateescape")
            elif k == width:
                record.key = int.from_bytes(key, "big", signed=True)
            else:  # only a hash exchange holds integer keys to their width
                record.key = key or None if width else key
            record.value = body[split:at]
            record.producer = producer
            record.redelivered = redelivered
            record.partition = partition
            records.append(record)
    except IndexError:
        at = -1
    if at != len(body):
        raise Error(f"the daemon sent {len(body)} bytes that are not {fragment.records} records")
    return records


def key_encoder(key_type: str, *, required: bool) -> Callable[[Key], bytes]:
    """Return a function that checks a key and encodes it. A required integer cannot be None."""
    name = f"a key of key_type={key_type!r}"
    width = _INTEGER_BYTES.get(key_type, 8)
    high = (1 << 8 * width - 1) - 1

    def string(key: Key) -> bytes:
        if isinstance(key, str):
            return key.encode("utf-8", "surrogateescape")
        if key is None:
            return b""
        if isinstance(key, tuple):
            return _composite(key)
        raise TypeError(f"{name} must be a str, not {type(key).__name__}")

    def integer(key: Key) -> bytes:
        if type(key) is not int:
            key = plain(key)
        if key is None and not required:
            return b""
        return _checks.integer(name, key, -high - 1, high).to_bytes(width, "big", signed=True)

    def binary(key: Key) -> bytes:
        if type(key) is bytes:
            return key
        if isinstance(key, tuple):
            return _composite(key)
        return b"" if key is None else as_bytes(name, key)

    return (string, integer, integer, binary)[KEY_TYPES.index(key_type)]


def _composite(key: tuple[Any, ...]) -> bytes:
    """Return each part after its length, as the command does for several keys."""
    parts = []
    for given in key:
        part = given if type(given) in (str, int) else plain(given)
        if isinstance(part, str):
            parts.append(part.encode("utf-8", "surrogateescape"))
        elif part is None or isinstance(part, Value):
            parts.append(bytes(part or b""))
        elif hasattr(part, "__index__"):
            parts.append(b"%d" % part)
        else:
            raise TypeError(
                "a key's part must be a str, an int, bytes, a date, a time or None, "
                f"not {type(part).__name__}"
            )
    return b"".join(b"%d:%s" % (len(part), part) for part in parts)


def as_bytes(name: str, data: Any) -> bytes:
    """Return a copy of a buffer of plain data."""
    try:
        view = memoryview(data)
    except (TypeError, ValueError):
        view = None
    if view is None or isinstance(data, str):  # NumPy's str is a buffer of UTF-32
        raise TypeError(f"{name} must be bytes, not {type(data).__name__}")
    if view.format != "B" and _POINTER.search(_FIELD_NAME.sub("", view.format)):
        raise TypeError(
            f"{name} must be bytes, but this {type(data).__name__} holds the addresses of "
            "objects: serialize it first"
        )
    return view.tobytes()


def _varint(n: int) -> bytes:
    return _SHORT_VARINTS[n] if n < _SHORT else bytes((n & 0x7F | 0x80,)) + _varint(n >> 7)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    n = shift = 0
    while data[at] >= 0x80:
        n |= (data[at] & 0x7F) << shift
        shift += 7
        at += 1
    return n | data[at] << shift, at + 1
