"""The public way from a key to its consumer."""

from . import _checks
from ._protocol.declaration import KEY_TYPES, MAX_PARALLELISM, KeyType
from ._protocol.records import Key, key_encoder
from ._protocol.routing import channel_of, hash_key

_ENCODERS = {key_type: key_encoder(key_type, required=False) for key_type in KEY_TYPES}


def consumer_of(
    key: Key, consumers: int, *, key_type: KeyType | None = None, key_groups: int = MAX_PARALLELISM
) -> int:
    """Return the index of the consumer that the hash partitioner gives a key to.

    The other arguments are the producer's. By default key_type follows the key: "int64" for
    an int, "bytes" for bytes, and "string" for a str, a tuple or None.
    """
    consumers = _checks.integer("consumers", consumers, 1, MAX_PARALLELISM)
    key_groups = _checks.integer("key_groups", key_groups, consumers, MAX_PARALLELISM)
    key_type = key_type or _type_of(key)
    _checks.choice("key_type", key_type, KEY_TYPES)
    return channel_of(hash_key(_ENCODERS[key_type](key), key_type), key_groups, consumers)


def _type_of(key: object) -> KeyType:
    if key is None or isinstance(key, str | tuple):
        return "string"
    if isinstance(key, bytes | bytearray | memoryview):
        return "bytes"
    if hasattr(key, "__index__"):
        return "int64"
    raise TypeError(
        "a key must be a str, an int, bytes, None or a tuple of those, "
        f"not the {type(key).__name__} {key!r:.80}"
    )
