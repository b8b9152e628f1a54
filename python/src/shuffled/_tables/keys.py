"""A table's key columns, as the keys that its rows would have if sent one by one."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import InvalidError
from .._protocol.declaration import KeyType

_BINARY = pa.large_binary()
_MICROSECONDS = {"s": 10**6, "ms": 10**3, "us": 1}
_DAY_MILLISECONDS = 24 * 3600 * 1000


class KeyColumns:
    """The columns that make the key, checked against a schema."""

    def __init__(self, schema: pa.Schema, key: Any, key_type: KeyType | None) -> None:
        names = key if isinstance(key, list | tuple) else [key]
        # pandas may label columns with numbers, which Arrow turns into text.
        self.names = [str(name) if isinstance(name, int) else name for name in names]
        if not self.names:
            raise InvalidError("key is empty; it needs the name of at least one column")
        natural = [_key_type_of(schema, name) for name in self.names]
        default: KeyType = natural[0] if len(natural) == 1 else "string"
        self.key_type = key_type or default
        self.null_bytes = b""  # what a null is routed as in a lone column that is not of integers
        if _is_integer(self.key_type) != _is_integer(default):
            raise TypeError(
                f"the key {key!r} cannot have key_type={key_type!r}: leave key_type out, "
                f"and it will be {default!r}"
            )

    def read(self, batch: pa.RecordBatch) -> pa.Array:
        """Return each row's key, as an integer or as large_binary. A null is 0, or empty."""
        columns = [_values(batch.column(name)) for name in self.names]
        if _is_integer(self.key_type):
            numbers = columns[0].view("int64") if columns[0].type == "uint64" else columns[0]
            try:
                return numbers.cast(self.key_type).fill_null(0)
            except pa.ArrowInvalid as error:
                raise InvalidError(
                    f"key column {self.names[0]!r} does not fit key_type={self.key_type!r}: {error}"
                ) from None
        if len(columns) == 1:
            return _as_bytes(columns[0], self.null_bytes)
        parts = [_as_bytes(column) for column in columns]
        colon, nothing = pa.scalar(b":", _BINARY), pa.scalar(b"", _BINARY)
        pieces = [x for part in parts for x in (_as_bytes(pc.binary_length(part)), colon, part)]
        return pc.binary_join_element_wise(*pieces, nothing)


def _key_type_of(schema: pa.Schema, name: object) -> KeyType:
    if not isinstance(name, str):
        raise TypeError(f"a table's key must be a column's name or a list of them, not {name!r}")
    if name not in schema.names:
        raise InvalidError(f"the table has no key column {name!r}; its columns are {schema.names}")
    types, type_ = pa.types, schema.field(name).type
    if types.is_dictionary(type_):
        type_ = type_.value_type
    if types.is_string(type_) or types.is_large_string(type_) or types.is_null(type_):
        return "string"
    if types.is_binary(type_) or types.is_large_binary(type_) or types.is_fixed_size_binary(type_):
        return "bytes"
    if types.is_integer(type_) or types.is_boolean(type_) or _is_time(type_):
        return "int64"
    hint = " (pandas makes floats of integers with gaps; astype('Int64') undoes that)"
    raise TypeError(
        f"key column {name!r} is of type {type_}, which cannot be a key: convert it to strings, "
        f"integers, bytes, booleans or times{hint if types.is_floating(type_) else ''}"
    )


def _values(column: pa.Array) -> pa.Array:
    """Return a column's strings, bytes or integers."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_boolean(column.type):
        return column.cast(pa.int8())
    return _time_numbers(column) if _is_time(column.type) else column


def _time_numbers(column: pa.Array) -> pa.Array:
    """Return dates as days and other times as microseconds, as key_values.plain does."""
    type_ = column.type
    stored = np.asarray(column.view(f"int{type_.bit_width}").fill_null(0), np.int64)
    if pa.types.is_date(type_):
        numbers = stored // _DAY_MILLISECONDS if pa.types.is_date64(type_) else stored
    else:
        numbers = stored // 1000 if type_.unit == "ns" else stored * _MICROSECONDS[type_.unit]
    return pa.array(numbers, mask=np.asarray(column.is_null()))


def _as_bytes(column: pa.Array, null: bytes = b"") -> pa.Array:
    if pa.types.is_integer(column.type):
        column = column.cast(pa.large_string())
    return column.cast(_BINARY).fill_null(null)


def _is_time(type_: pa.DataType) -> bool:
    return bool(pa.types.is_temporal(type_) and not pa.types.is_interval(type_))


def _is_integer(key_type: str) -> bool:
    return key_type in ("int32", "int64")
