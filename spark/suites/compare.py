"""Compares Spark on shuffled with stock Spark: the same rows, and the time.

Each has a JVM of its own, and they take turns at each query. Which goes first alternates.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pyspark.sql import SparkSession
from rig import ROOT, Daemon, on_shuffled, session

QUERIES_JAR = ROOT / "spark/target/dependency/spark-sql_2.13-tests.jar"
WARM_UP_SCALE = 0.01
COLUMNS = 12
ROW_BYTES = 8 + 8 * COLUMNS  # as Spark lays a row out
MAP_BYTES = 128e6
SETTINGS = {
    "spark.driver.memory": "4g",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    # So that no query pays for writing out an earlier one's files.
    "spark.sql.classic.shuffleDependency.fileCleanup.enabled": "true",
    "spark.log.level": "ERROR",
}


def start(settings: Mapping[str, str]) -> None:
    session("local[*]", settings)


def execute(sql: str) -> tuple[float, list[str]]:
    """Returns the seconds that a statement takes in this process's Spark, and its rows, sorted."""
    began = time.perf_counter()
    rows = SparkSession.active().sql(sql).collect()
    return time.perf_counter() - began, sorted(map(repr, rows))


class Pair:
    """Stock Spark, and Spark on shuffled."""

    def __init__(self, stock: ProcessPoolExecutor, shuffled: ProcessPoolExecutor) -> None:
        self.engines = [stock, shuffled]
        self.turn = 0

    def prepare(self, sql: str) -> None:
        for engine in self.engines:
            engine.submit(execute, sql).result()

    def measure(self, name: str, sql: str) -> tuple[float, float]:
        """Returns the seconds of stock Spark and of shuffled. It exits if their rows differ."""
        self.turn ^= 1
        results = {
            side: self.engines[side].submit(execute, sql).result()
            for side in (self.turn, self.turn ^ 1)
        }
        (stock, expected), (shuffled, got) = results[0], results[1]
        if got != expected:
            sys.exit(f"{name}: the rows differ\nstock: {expected}\nshuffled: {got}")
        report(f"{name}, {len(got)} rows", [(stock, shuffled)])
        return stock, shuffled


def report(name: str, times: list[tuple[float, float]]) -> None:
    stock, shuffled = map(sum, zip(*times, strict=True))
    print(
        f"{name:<44} stock {stock:6.2f} s, shuffled {shuffled:6.2f} s: {shuffled / stock:.2f}",
        flush=True,
    )


@contextmanager
def started(work: Path) -> Iterator[Pair]:
    with ExitStack() as stack:
        daemon = stack.enter_context(Daemon(work / "daemon"))
        common = {
            **SETTINGS,
            "spark.local.dir": str(work / "spark"),
            "spark.sql.warehouse.dir": str(work / "warehouse"),
        }
        spawn = multiprocessing.get_context("spawn")
        pools = [
            ProcessPoolExecutor(1, spawn, start, (settings,))
            for settings in (common, common | on_shuffled(daemon.address))
        ]
        yield Pair(*map(stack.enter_context, pools))


def load_tpch(pair: Pair, work: Path, scale: float) -> None:
    tables = work / f"tpch-{scale}"
    if not tables.exists():
        generator = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.run(
            [generator, "parquet", f"--scale-factor={scale}", f"--output-dir={tables}"], check=True
        )
    for table in tables.glob("*.parquet"):
        pair.prepare(
            f"CREATE OR REPLACE TEMPORARY VIEW {table.stem} USING parquet OPTIONS (path '{table}')"
        )


def tpch_query(number: int) -> str:
    with zipfile.ZipFile(QUERIES_JAR) as jar:
        return jar.read(f"tpch/q{number}.sql").decode()


def tpch(pair: Pair, work: Path, scale: float, adaptive: bool) -> None:
    load_tpch(pair, work, scale)
    pair.prepare(f"SET spark.sql.adaptive.enabled={adaptive}")
    name = f"TPC-H {scale:g}, adaptive {'on' if adaptive else 'off'}"
    report(f"{name}, TOTAL", [pair.measure(f"{name}, q{n}", tpch_query(n)) for n in range(1, 23)])


def repartition_query(gigabytes: float) -> str:
    """Returns a query that deals incompressible rows into 200 partitions, and digests them all."""
    size = gigabytes * 1e9
    columns = ", ".join(f"xxhash64(id, {n}) AS c{n}" for n in range(COLUMNS))
    maps = max(round(size / MAP_BYTES), os.cpu_count() or 1)
    rows = f"SELECT {columns} FROM range(0, {int(size / ROW_BYTES)}, 1, {maps})"
    digest = " ^ ".join(f"c{n}" for n in range(COLUMNS))
    dealt = f"SELECT /*+ REPARTITION(200, c0) */ * FROM ({rows})"
    return f"SELECT count(*), bit_xor({digest}) FROM ({dealt})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--scale", type=float, default=1, help="of TPC-H, or 0 to leave it out (default: 1)"
    )
    parser.add_argument(
        "--gigabytes",
        type=float,
        default=5,
        help="to repartition, or 0 to leave it out (default: 5)",
    )
    parser.add_argument("--rounds", type=int, default=2, help="of the repartition (default: 2)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, started(Path(directory)) as pair:
        if args.scale:
            tpch(pair, Path(directory), WARM_UP_SCALE, adaptive=True)
            tpch(pair, Path(directory), args.scale, adaptive=True)
            tpch(pair, Path(directory), args.scale, adaptive=False)
        if args.gigabytes:
            pair.prepare("RESET spark.sql.adaptive.enabled")
            pair.measure("repartition, warming up", repartition_query(args.gigabytes / 20))
            name = f"repartition of {args.gigabytes:g} GB"
            report(
                f"{name}, TOTAL",
                [pair.measure(name, repartition_query(args.gigabytes)) for _ in range(args.rounds)],
            )


if __name__ == "__main__":
    main()
