"""Splits a CSV file by its customer column with one library, and prints the seconds that took.

    peers.py polars|duckdb INPUT DIRECTORY PARTS

Starting Python and importing the library are not timed. Both may reorder rows, which shuffled may
not. Polars is a little faster when it infers the columns' types, and DuckDB when it takes text.
"""

import sys
import time
from collections.abc import Callable

Split = Callable[[str, str, int], None]


def load_polars() -> Split:
    import polars as pl

    def split(source: str, directory: str, parts: int) -> None:
        part = (pl.col("customer").hash() % parts).cast(pl.UInt8).alias("part")
        files = pl.PartitionBy(
            directory, key=part, include_key=False, approximate_bytes_per_file=None
        )
        rows = pl.scan_csv(source)
        rows.sink_csv(files, mkdir=True, maintain_order=False, engine="streaming")

    return split


def load_duckdb() -> Split:
    import duckdb

    def split(source: str, directory: str, parts: int) -> None:
        db = duckdb.connect(config={"preserve_insertion_order": False})
        db.execute("SET enable_progress_bar = false")
        db.execute("SET partitioned_write_flush_threshold = 65536")
        db.execute(
            """COPY (SELECT *, (hash(customer) % $parts)::UTINYINT AS part
                     FROM read_csv($source, header = true, all_varchar = true))
               TO $directory (FORMAT csv, HEADER, PARTITION_BY (part))""",
            {"source": source, "directory": directory, "parts": parts},
        )

    return split


if __name__ == "__main__":
    name, source, directory, parts = sys.argv[1:]
    split = {"polars": load_polars, "duckdb": load_duckdb}[name]()
    start = time.perf_counter()
    split(source, directory, int(parts))
    print(time.perf_counter() - start)
