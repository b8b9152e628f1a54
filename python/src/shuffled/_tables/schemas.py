"""Turns any library's table into Arrow tables of one declared schema."""

import re
import sys
from collections import Counter
from collections.abc import Iterator

import pyarrow as pa

from .._errors import ConflictError, InvalidError
from . import TableLike, is_frame_of, is_table, refuse_lookalike

# The parts of a type's name that say how it is laid out, and not what its values are.
_LAYOUT = re.compile(r"large_|indices=\w+")
_INDEX_COLUMN = "__index_level_0__"  # pyarrow's name for a pandas index without one of its own


def open_table(
    data: TableLike, declared: pa.Schema | None = None
) -> pa.Table | pa.RecordBatchReader:
    """Return data as a table if all of it is at hand, and otherwise as a reader."""
    refuse_lookalike(data)
    if isinstance(data, pa.Table | pa.RecordBatchReader):
        return data
    if is_frame_of("pandas", data):
        return _from_pandas(data, declared is not None and _INDEX_COLUMN in declared.names)
    if is_frame_of("polars", data):
        return data.to_arrow()
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    if is_table(data):
        return pa.RecordBatchReader.from_stream(data)
    raise TypeError(
        "a table must be a pyarrow table, batch or batch reader, or a pandas or Polars frame, "
        f"not {type(data).__name__}"
    )


def schema_of(source: TableLike) -> pa.Schema:
    """Return the schema that consumers get, given a schema or a table."""
    is_schema = hasattr(source, "__arrow_c_schema__") and not is_table(source)
    given = pa.schema(source) if is_schema else open_table(source).schema
    if repeated := [name for name, count in Counter(given.names).items() if count > 1]:
        raise InvalidError(f"the table has more than one column named {repeated[0]!r}: rename one")
    fields = [field.with_type(_plain(field.type)).with_nullable(True) for field in given]
    for field in fields:
        try:
            pa.nulls(1, field.type).take([0])
        except pa.ArrowNotImplementedError:
            raise TypeError(
                f"column {field.name!r} is of type {field.type}, whose rows pyarrow cannot select: "
                "convert it"
            ) from None
    return pa.schema(fields, given.metadata)


def describe(schema: pa.Schema) -> str:
    """Return text that is equal for equal schemas, whatever their metadata."""
    return ", ".join(f"{field.name}: {field.type}" for field in schema)


def conform(source: pa.Table | pa.RecordBatchReader, schema: pa.Schema) -> Iterator[pa.Table]:
    """Check that source has the schema's columns, and return its tables, to be read lazily."""
    _check_columns(source.schema, schema)
    tables = [source] if isinstance(source, pa.Table) else map(pa.table, source)
    return (pa.table([_cast(table, field) for field in schema], schema=schema) for table in tables)


def _from_pandas(frame: TableLike, needs_index: bool) -> pa.Table:
    """Make columns of the index's levels whose names are free, and keep others as pyarrow does.

    An unnamed range is row numbers, which mean nothing in a share. It is kept only on demand,
    since of several filtered frames some have a range by chance.
    """
    if free := [n for n in frame.index.names if n is not None and n not in frame.columns]:
        frame = frame.reset_index(free)
    is_range = isinstance(frame.index, sys.modules["pandas"].RangeIndex)
    is_data = not is_range or frame.index.name is not None
    wanted = needs_index and _INDEX_COLUMN not in frame.columns
    return pa.Table.from_pandas(frame, preserve_index=is_data or wanted)


def _cast(table: pa.Table, field: pa.Field) -> pa.ChunkedArray:
    column = table.column(field.name)
    if pa.types.is_dictionary(column.type) and column.type.value_type == field.type:
        return pa.chunked_array([chunk.dictionary_decode() for chunk in column.chunks], field.type)
    try:
        return column if column.type == field.type else column.cast(field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise ConflictError(
            f"column {field.name!r} does not fit the producer's type for it, {field.type}: {error}"
        ) from error


def _check_columns(given: pa.Schema, declared: pa.Schema) -> None:
    problems = [f"column {n!r} is missing" for n in declared.names if n not in given.names]
    extra = Counter(given.names) - Counter(declared.names)
    problems += [f"column {name!r} is extra" for name in extra]
    for field in given:
        if field.name in declared.names and not pa.types.is_null(field.type):
            want = declared.field(field.name).type
            if _LAYOUT.sub("", str(_plain(field.type))) != _LAYOUT.sub("", str(want)):
                problems.append(f"column {field.name!r} is {field.type}, not {want}")
    if _INDEX_COLUMN in extra:
        problems.append("to leave a pandas index out, call reset_index(drop=True)")
    if problems:
        raise ConflictError(f"the table differs from the producer's schema: {'; '.join(problems)}")


def _plain(type_: pa.DataType) -> pa.DataType:
    """Return a type without views, which share their buffers, or names for lists' items."""
    types = pa.types
    if types.is_string_view(type_):
        return pa.large_string()
    if types.is_binary_view(type_):
        return pa.large_binary()
    if types.is_dictionary(type_):
        if isinstance(type_.value_type, pa.BaseExtensionType):  # pyarrow cannot read these back
            return type_.value_type
        return pa.dictionary(type_.index_type, _plain(type_.value_type), type_.ordered)
    if types.is_struct(type_):
        return pa.struct([field.with_type(_plain(field.type)) for field in type_])
    if types.is_map(type_):
        return pa.map_(_plain(type_.key_type), _plain(type_.item_type), type_.keys_sorted)
    if types.is_list(type_):
        return pa.list_(_plain(type_.value_type))
    if types.is_large_list(type_):
        return pa.large_list(_plain(type_.value_type))
    if types.is_fixed_size_list(type_):
        return pa.list_(_plain(type_.value_type), type_.list_size)
    return type_
