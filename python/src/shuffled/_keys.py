"""The public way from a key to its consumer."""

from . import _checks
from ._protocol.declaration import KEY_TYPES, MAX_PARALLELISM, KeyType
from ._protocol.key_values import plain, signed
from ._protocol.records import Key, key_encoder
from ._protocol.routing import channel_of, hash_key

_ENCODERS = {key_type: key_encoder(key_type, required=False) for key_type in KEY_TYPES}


def consumer_of(
    key: Key, consumers: int, *, key_type: KeyType | None = None, key_groups: int = MAX_PARALLELISM
) -> int:
    """Return the index of the consumer that the hash partitioner gives a key to.

    The other arguments are the producer's. By default key_type follows the key: "int64" for
    an int, a date or a time, "bytes" for bytes, and "string" for a str, a tuple or None.
    """
    consumers = _checks.integer("consumers", consumers, 1, MAX_PARALLELISM)
    key_groups = _checks.integer("key_groups", key_groups, consumers, MAX_PARALLELISM)
    key = plain(key)
    key_type = key_type or _type_of(key)
    _checks.choice("key_type", key_type, KEY_TYPES)
    if key_type == "int64" and isinstance(key, int) and key >> 63 == 1:
        key = signed(key)  # as in a column of uint64
    return channel_of(hash_key(_ENCODERS[key_type](key), key_type), key_groups, consumers)


def _type_of(key: object) -> KeyType:
    if key is None or isinstance(key, str | tuple):
        return "string"
    if isinstance(key, bytes | bytearray | memoryview):
        return "bytes"
    if hasattr(key, "__index__"):
        return "int64"
    hint = ": make it a tuple" if isinstance(key, list) else ""
    raise TypeError(
        "a key must be a str, an int, bytes, a date, a time, None or a tuple of those, "
        f"not the {type(key).__name__} {key!r:.80}{hint}"
    )
