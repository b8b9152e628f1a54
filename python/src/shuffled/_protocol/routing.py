"""Where the daemon's hash partitioner sends a key: as Flink would or, for bytes, as Kafka would.

The arithmetic works on Python's ints and, unchanged, on NumPy arrays of uint32.
"""

import struct
from typing import Any, TypeVar

_Hash = TypeVar("_Hash", bound=Any)

_MASK = 0xFFFFFFFF
_MURMUR2 = 0x5BD1E995
# Each byte that is not UTF-8 counts as U+FFFD.
_REPLACE_ESCAPES = dict.fromkeys(range(0xDC80, 0xDD00), 0xFFFD)

MURMUR2_SEED = 0x9747B28C


def hash_key(key: bytes, key_type: str) -> int:
    """Return the hash of an encoded key, below 2**31."""
    if key_type == "bytes":
        return _murmur2(key)
    if key_type == "string":
        return spread(_java_string_hash(key))
    number = int.from_bytes(key, "big")
    return spread((number ^ number >> 32) & _MASK)


def channel_of(hash_: _Hash, key_groups: int, consumers: int) -> _Hash:
    """Return the consumer that owns a hash's key group."""
    channel: _Hash = hash_ % key_groups * consumers // key_groups
    return channel


def spread(code: _Hash) -> _Hash:
    """Return Flink's MathUtils.murmurHash of a Java hash code."""
    x = _rotate(code * 0xCC9E2D51 & _MASK, 15) * 0x1B873593 & _MASK
    x = (_rotate(x, 13) * 5 + 0xE6546B64 & _MASK) ^ 4
    x = (x ^ x >> 16) * 0x85EBCA6B & _MASK
    x = (x ^ x >> 13) * 0xC2B2AE35 & _MASK
    x ^= x >> 16
    negative = x >> 31
    absolute: _Hash = (x ^ negative * _MASK) + negative & 0x7FFFFFFF
    return absolute


def murmur2_word(state: Any, word: Any) -> Any:
    """Mix four bytes into MurmurHash2's state."""
    k = word * _MURMUR2 & _MASK
    return (state * _MURMUR2 ^ (k ^ k >> 24) * _MURMUR2) & _MASK


def murmur2_tail(state: Any, tail: Any) -> Any:
    """Mix in the last one to three bytes."""
    return (state ^ tail) * _MURMUR2 & _MASK


def murmur2_finish(state: Any) -> Any:
    """Return the hash, made positive as Kafka does."""
    state = (state ^ state >> 13) * _MURMUR2 & _MASK
    return (state ^ state >> 15) & 0x7FFFFFFF


def _murmur2(key: bytes) -> int:
    words, rest = divmod(len(key), 4)
    state = MURMUR2_SEED ^ len(key)
    for word in struct.unpack_from(f"<{words}I", key):
        state = murmur2_word(state, word)
    if rest:
        state = murmur2_tail(state, int.from_bytes(key[-rest:], "little"))
    return int(murmur2_finish(state))


def _java_string_hash(key: bytes) -> int:
    units: bytes | tuple[int, ...] = key
    if not key.isascii():
        text = key.decode(errors="surrogateescape").translate(_REPLACE_ESCAPES)
        data = text.encode("utf-16-le")
        units = struct.unpack(f"<{len(data) // 2}H", data)
    code = 0
    for unit in units:
        code = code * 31 + unit & _MASK
    return code


def _rotate(x: Any, bits: int) -> Any:
    return (x << bits | x >> 32 - bits) & _MASK
