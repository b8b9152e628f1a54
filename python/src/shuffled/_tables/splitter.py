"""Cuts tables into records, each of which has rows for one consumer."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._errors import TooLargeError
from .._protocol.declaration import MAX_SCHEMA_BYTES, Declaration, KeyType
from .._protocol.messages import clip
from .._protocol.records import Key, Value
from .._protocol.routing import channel_of
from . import TableLike, ipc, schemas
from .hashing import hash_keys
from .keys import KeyColumns

_RECORD_BYTES = 1 << 20  # the size to aim for
_MAX_STEP_BYTES = 32 << 20  # how much is partitioned at a time

Rows = NDArray[np.intp]
Pairs = Iterator[tuple[Key, Value]]


class Splitter:
    """A producer's schema and key columns.

    A record has the key of one of its rows, so the daemon sends it where all of them belong.
    """

    def __init__(
        self, schema: TableLike, key: str | Sequence[str] | None, key_type: KeyType | None
    ) -> None:
        self.schema = schemas.schema_of(schema)
        self._has_dictionary = ipc.has_dictionary(self.schema)
        self._keys = None if key is None else KeyColumns(self.schema, key, key_type)
        self.key_type = self._keys.key_type if self._keys else key_type or "string"

    def route_nulls_as(self, key: bytes) -> None:
        """Send the nulls of a binary key column where key goes."""
        if self._keys and self.key_type == "bytes":
            self._keys.null_bytes = key

    def describe(self) -> str:
        """Return the text on which the exchange's producers must agree."""
        key = f" by {', '.join(self._keys.names)}" if self._keys else ""
        text = f"table{key}; {schemas.describe(self.schema)}"
        if len(text.encode()) <= MAX_SCHEMA_BYTES:
            return text
        digest = hashlib.sha256(text.encode()).hexdigest()
        return clip(text, MAX_SCHEMA_BYTES - len(digest)).decode() + digest

    def split(self, data: TableLike, declaration: Declaration) -> tuple[Iterator[Pairs], bool]:
        """Check data. Return the records of each table in it, and whether it is a reader."""
        source = schemas.open_table(data, self.schema)
        tables = schemas.conform(source, self.schema)
        return (self._split(t, declaration) for t in tables), not isinstance(source, pa.Table)

    def _split(self, table: pa.Table, declaration: Declaration) -> Pairs:
        if not table.num_rows:
            return
        limit = declaration.max_record_bytes
        row_bytes = max(table.nbytes / table.num_rows, 1)
        record_rows = max(int(min(_RECORD_BYTES, limit // 2) / row_bytes), 1)
        step = min(record_rows * declaration.consumers, max(int(_MAX_STEP_BYTES / row_bytes), 1))
        for start in range(0, table.num_rows, step):
            part = table.slice(start, step)
            if not self._has_dictionary:  # merging those could overflow their indexes
                part = part.combine_chunks()
            for batch in filter(len, part.to_batches()):
                for key, rows in self._shares(batch, declaration):
                    for piece in np.array_split(rows, max(round(len(rows) / record_rows), 1)):
                        yield from self._records(batch, piece, key, limit)

    def _shares(
        self, batch: pa.RecordBatch, declaration: Declaration
    ) -> Iterator[tuple[Key, Rows]]:
        """Yield a key for each consumer that has rows, and those rows in order."""
        if self._keys is None:
            yield None, np.arange(len(batch))
            return
        keys = self._keys.read(batch)
        hashes = hash_keys(keys, self.key_type)
        channels = channel_of(hashes, declaration.key_groups, declaration.consumers)
        order = np.argsort(channels.astype(np.uint16), kind="stable")
        counts = np.bincount(channels)
        for rows in np.split(order, np.cumsum(counts[counts > 0])[:-1]):
            key = keys[rows[0]].as_py()
            yield key.decode(errors="surrogateescape") if self.key_type == "string" else key, rows

    def _records(self, batch: pa.RecordBatch, rows: Rows, key: Key, limit: int) -> Pairs:
        """Yield rows as one record, or as several if that would be over the limit."""
        room = limit - _key_bytes(key)
        share = batch.take(rows)
        value = ipc.write(ipc.trim_dictionaries(share, room) if self._has_dictionary else share)
        if len(value) <= room:
            yield key, value
        elif len(rows) > 1:
            for half in np.array_split(rows, 2):
                yield from self._records(batch, half, key, limit)
        else:
            raise TooLargeError(
                f"one row takes {len(value) + limit - room} bytes, with its key and schema; "
                f"the limit is {limit}: raise max_record_bytes"
            )


def _key_bytes(key: Key) -> int:
    if isinstance(key, str):
        return len(key.encode(errors="surrogateescape"))
    return len(key) if isinstance(key, bytes) else 8
