"""The daemon's key hashes, for a whole array of keys at once."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._protocol import routing

Hashes = NDArray[np.uint32]

_INVERSE_OF_31 = pow(31, -1, 1 << 32)


def hash_keys(keys: pa.Array, key_type: str) -> Hashes:
    """Return routing.hash_key of each key. They are integers or large_binary, with no nulls."""
    if pa.types.is_integer(keys.type):
        numbers = np.asarray(keys)
        codes = numbers ^ numbers >> 32 if key_type == "int64" else numbers
        return routing.spread(codes.astype(np.uint32))
    distinct = keys.dictionary_encode()
    hashes: Hashes = _hash_bytes(distinct.dictionary, key_type)[np.asarray(distinct.indices)]
    return hashes


def _hash_bytes(keys: pa.Array, key_type: str) -> Hashes:
    _, offset_buffer, data_buffer = keys.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(keys) + 1)
    data = np.frombuffer(data_buffer, np.uint8, offsets[-1])
    if key_type == "bytes":
        return _murmur2(data, offsets)
    try:
        keys.cast(pa.large_string())
    except pa.ArrowInvalid:  # the binary parts of a composite key need not be UTF-8
        return np.array([routing.hash_key(key, key_type) for key in keys.to_pylist()], np.uint32)
    return routing.spread(_java_string_hash(data, offsets))


def _java_string_hash(text: NDArray[np.uint8], offsets: NDArray[np.int64]) -> Hashes:
    """Return each key's polynomial in 31, as a difference of two prefix sums over all keys."""
    units = np.frombuffer(text.tobytes().decode().encode("utf-16-le"), "<u2")
    if len(units) != len(text):
        # A character starts at each byte that does not continue one. Four bytes make two units.
        units_per_byte = (text & 0xC0 != 0x80).astype(np.uint8) + (text >= 0xF0)
        offsets = np.append(0, np.cumsum(units_per_byte, dtype=np.int64))[offsets]
    sums = np.zeros(len(units) + 1, np.uint32)
    np.cumsum(units * _powers(_INVERSE_OF_31, len(units))[1:], dtype=np.uint32, out=sums[1:])
    starts, ends = offsets[:-1], offsets[1:]
    return (sums[ends] - sums[starts]) * _powers(31, len(units))[ends]


def _powers(base: int, highest: int) -> Hashes:
    factors = np.full(highest + 1, base, np.uint32)
    factors[0] = 1
    return np.cumprod(factors, dtype=np.uint32)


def _murmur2(data: NDArray[np.uint8], offsets: NDArray[np.int64]) -> Hashes:
    padded = np.append(data, np.zeros(4, np.uint8))
    word_at: Hashes = np.ndarray(len(data) + 1, "<u4", padded, strides=(1,))
    at, ends = offsets[:-1].copy(), offsets[1:]
    state = (ends - at).astype(np.uint32) ^ np.uint32(routing.MURMUR2_SEED)
    unfinished = np.arange(len(at))
    while len(unfinished := unfinished[ends[unfinished] - at[unfinished] >= 4]):
        state[unfinished] = routing.murmur2_word(state[unfinished], word_at[at[unfinished]])
        at[unfinished] += 4
    tails = word_at[at] & ((1 << 8 * (ends - at)) - 1).astype(np.uint32)
    state = np.where(at < ends, routing.murmur2_tail(state, tails), state)
    hashes: Hashes = routing.murmur2_finish(state)
    return hashes
