"""Tables as records: each holds some rows for one consumer, as a whole Arrow IPC stream.

The modules here need pyarrow and NumPy, so the rest of the package imports them only on use.
"""

import contextlib
import sys
from typing import Any, TypeAlias

from .. import _checks

# A pyarrow table, batch or batch reader, a pandas or Polars frame, or any other Arrow stream.
TableLike: TypeAlias = Any
# A pyarrow.RecordBatch. Naming it would make type checkers need pyarrow, which has no types.
ArrowBatch: TypeAlias = Any


def is_table(data: object) -> bool:
    """Report whether data is table-like, without importing anything."""
    is_column = hasattr(data, "dtype")  # a Series is an Arrow stream too
    return is_frame_of("pandas", data) or (hasattr(data, "__arrow_c_stream__") and not is_column)


def is_frame_of(library: str, data: object) -> bool:
    """Report whether data is a library's DataFrame, without importing the library."""
    return isinstance(data, getattr(sys.modules.get(library), "DataFrame", ()))


def refuse_lookalike(data: object) -> None:
    """Raise if data is one step from being a table, and name the step."""
    if isinstance(data, getattr(sys.modules.get("polars"), "LazyFrame", ())):
        raise TypeError("a Polars LazyFrame has no rows yet: call its .collect()")
    pa = sys.modules.get("pyarrow")
    if pa and isinstance(data, pa.ChunkedArray) and not pa.types.is_struct(data.type):
        raise TypeError(
            "a pyarrow ChunkedArray is one column, not a table: use pyarrow.table({'name': column})"
            ", or column.to_pylist() for records"
        )


def importing() -> contextlib.AbstractContextManager[None]:
    """Guard the import of a module of this package."""
    return _checks.extra("tables", "sending or reading tables")
