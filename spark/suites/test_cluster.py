"""Faults and scheduling, with executors in processes of their own."""

import os
import signal
import subprocess
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from operator import add
from pathlib import Path

import pytest
from pyspark import RDD, TaskContext
from pyspark.sql import SparkSession
from rig import Daemon, on_shuffled, session, wait_for

MAPS = 6
SUMS = {key: sum(range(key, 6000, 10)) for key in range(10)}
ROWS = 3_000_000
SHORT_LIVED = {
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.sql.shuffle.partitions": "8",
}


def sums(spark: SparkSession, log: Path, stall: bool = False) -> "RDD[tuple[int, int]]":
    """Returns a shuffle whose maps log their executors. With stall, one first attempt hangs."""

    def pairs(numbers: Iterable[int]) -> Iterator[tuple[int, int]]:
        with log.open(
            "a"
        ) as out:  # the worker's parent is PySpark's daemon, and that one's is the executor
            out.write(
                subprocess.check_output(["ps", "-o", "ppid=", "-p", str(os.getppid())], text=True)
            )
        yield from ((n % 10, n) for n in numbers)
        task = TaskContext.get()
        if stall and task and (task.partitionId(), task.attemptNumber()) == (MAPS - 1, 0):
            time.sleep(3600)

    return (
        spark.sparkContext.parallelize(range(6000), MAPS).mapPartitions(pairs).reduceByKey(add, 2)
    )


def executors(log: Path) -> list[int]:
    """Returns the executor's process for each map that has run."""
    return [int(pid) for pid in log.read_text().split()]


def is_gone(pid: int) -> bool:
    return subprocess.run(["ps", "-p", str(pid)], capture_output=True, check=False).returncode != 0


class TestFaults:
    @pytest.fixture(scope="class")
    def daemons(self, tmp_path_factory: pytest.TempPathFactory) -> Iterator[list[Daemon]]:
        with (
            Daemon(tmp_path_factory.mktemp("east")) as east,
            Daemon(tmp_path_factory.mktemp("west")) as west,
        ):
            yield [east, west]

    @pytest.fixture(scope="class")
    def spark(self, cluster: str, daemons: list[Daemon]) -> Iterator[SparkSession]:
        with session(cluster, SHORT_LIVED | on_shuffled(*(d.address for d in daemons))) as spark:
            yield spark

    @pytest.mark.parametrize(
        ("stage", "wipe"), [(1, False), (2, False), (2, True)], ids=["writing", "reading", "wiped"]
    )
    def test_a_daemon_killed_in_mid_query(
        self, spark: SparkSession, daemons: list[Daemon], stage: int, wipe: bool
    ) -> None:
        # A map that runs again deals its rows differently, so Spark must also redo whatever has
        # read the old ones. It knows that from their checksums.
        rows = f"SELECT id, reflect('java.lang.Math', 'random') AS luck FROM range(0, {ROWS}, 1, 8)"
        dealt = f"SELECT /*+ REPARTITION(16, luck) */ * FROM ({rows})"
        query = f"SELECT id % 10, count(*), sum(id) FROM ({dealt}) GROUP BY 1"
        victim = daemons[0]

        def shuffles() -> set[str]:
            return {file.name.split("-")[0] for file in victim.committed()}

        earlier = shuffles()
        with ThreadPoolExecutor() as pool:
            result = pool.submit(spark.sql(query).collect)
            wait_for(lambda: len(shuffles() - earlier) >= stage, "that stage's first output")
            victim.kill()
            assert not result.done()
            if wipe:
                victim.wipe()
            time.sleep(2)  # the outage
            victim.start()
            assert sorted(map(tuple, result.result())) == [
                (key, ROWS // 10, sum(range(key, ROWS, 10))) for key in range(10)
            ]

    def test_killed_executors_cause_no_map_to_run_again(
        self, spark: SparkSession, tmp_path: Path
    ) -> None:
        log = tmp_path / "maps"
        shuffled = sums(spark, log)
        assert shuffled.collectAsMap() == SUMS
        for pid in set(executors(log)):
            os.kill(pid, signal.SIGKILL)
        assert shuffled.collectAsMap() == SUMS
        assert len(executors(log)) == MAPS


def test_speculation_and_scaling_down(cluster: str, daemon: Daemon, tmp_path: Path) -> None:
    settings = {
        "spark.speculation": "true",
        "spark.speculation.quantile": "0.5",
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.initialExecutors": "2",
        "spark.dynamicAllocation.executorIdleTimeout": "5s",
        "spark.executor.cores": "1",
    }
    log = tmp_path / "maps"
    with session(cluster, SHORT_LIVED | settings | on_shuffled(daemon.address)) as spark:
        shuffled = sums(spark, log, stall=True)
        assert shuffled.collectAsMap() == SUMS
        ran = executors(log)
        assert len(ran) > MAPS
        wait_for(lambda: all(map(is_gone, set(ran))), "Spark to let every executor go")
        assert shuffled.collectAsMap() == SUMS
        assert executors(log) == ran
