"""Rows to a record's value, and back."""

import pyarrow as pa
import pyarrow.compute as pc

from .._errors import InvalidError

# A dictionary up to this size travels whole, so that consumers see the same categories.
_SMALL_DICTIONARY_BYTES = 32 << 10
_STREAM_START = b"\xff\xff\xff\xff"


def trim_dictionaries(batch: pa.RecordBatch, limit: int) -> pa.RecordBatch:
    """Return a batch that take has made, without the values that would crowd a record."""
    small = _SMALL_DICTIONARY_BYTES if batch.nbytes < limit // 2 else 0
    columns = [_trim(column, small) for column in batch.columns]
    return pa.RecordBatch.from_arrays(columns, schema=batch.schema)


def write(batch: pa.RecordBatch) -> pa.Buffer:
    """Return a batch as an IPC stream."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def read(value: bytes) -> pa.RecordBatch:
    """Return the batch in a record's value."""
    try:
        if not value.startswith(_STREAM_START):
            raise ValueError(f"it starts with {value[:16]!r}")
        [batch] = pa.ipc.open_stream(value)
        batch.validate()
    except (ValueError, OSError) as error:
        raise InvalidError(
            f"a record is not an Arrow batch ({error}): its producer must use send_table"
        ) from error
    return batch


def has_dictionary(fields: pa.Schema | list[pa.Field]) -> bool:
    """Report whether any of fields has a dictionary, at any depth."""
    return any(pa.types.is_dictionary(f.type) or has_dictionary(_children(f.type)) for f in fields)


def _children(type_: pa.DataType) -> list[pa.Field]:
    return [type_.field(i) for i in range(type_.num_fields)]


def _trim(array: pa.Array, small: int) -> pa.Array:
    """Drop the unused values of dictionaries over small bytes, keeping the order of the rest."""
    type_ = array.type
    if pa.types.is_dictionary(type_) and array.dictionary.nbytes > small:
        used = array.indices.unique().drop_null().sort()
        indices = pc.index_in(array.indices, used).cast(type_.index_type)
        values = array.dictionary.take(used)
        return pa.DictionaryArray.from_arrays(indices, values, ordered=type_.ordered)
    if not has_dictionary(_children(type_)) or pa.types.is_union(type_):
        return array
    is_struct = pa.types.is_struct(type_)
    children = map(array.field, range(type_.num_fields)) if is_struct else [array.values]
    buffers = array.buffers()[: type_.num_buffers]
    trimmed = [_trim(child, small) for child in children]
    return pa.Array.from_buffers(type_, len(array), buffers, array.null_count, children=trimmed)
