"""SQL, settings and bad input, in a local Spark."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from rig import Daemon, on_shuffled, session, wait_for

LEASE_SECONDS = 4
ZSTD_MAGIC = bytes.fromhex("28b52ffd")
SHORT_OF_MEMORY = {
    "spark.testing.memory": "40000000",
    "spark.testing.reservedMemory": "0",
    "spark.buffer.pageSize": "1m",
}


def test_adaptive_execution_splits_skew_and_coalesces(daemon: Daemon) -> None:
    settings = {
        "spark.sql.autoBroadcastJoinThreshold": "-1",
        "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes": "100k",
        "spark.sql.adaptive.advisoryPartitionSizeInBytes": "100k",
    }
    with session("local[2]", settings | on_shuffled(daemon.address)) as spark:
        skewed = "SELECT id, if(id % 2 = 0, 0, id % 1000) AS k FROM range(0, 400000, 1, 8)"
        joined = spark.sql(
            f"SELECT count(*), sum(a.id + b.id) FROM ({skewed}) a JOIN range(1000) b ON a.k = b.id"
        )
        assert tuple(joined.collect()[0]) == (
            400_000,
            sum(n + n % 2 * (n % 1000) for n in range(400_000)),
        )
        assert "coalesced and skewed" in joined._jdf.queryExecution().executedPlan().toString()


@pytest.mark.parametrize(
    ("settings", "mark", "is_visible"),
    [
        ({"spark.io.encryption.enabled": "true"}, b"plain", False),
        ({"spark.io.compression.codec": "zstd"}, ZSTD_MAGIC, True),
        (
            {"spark.shuffle.compress": "false", "spark.shuffle.useOldFetchProtocol": "true"},
            b"plain" * 10,
            True,
        ),
        (SHORT_OF_MEMORY, b"plain", True),
    ],
    ids=["encrypted", "zstd", "uncompressed, old protocol", "short of memory"],
)
def test_sparks_settings_are_honoured(
    daemon: Daemon, settings: dict[str, str], mark: bytes, is_visible: bool
) -> None:
    rows = 600_000
    with session("local[2]", settings | on_shuffled(daemon.address)) as spark:
        texts = spark.range(0, rows, 1, 2).selectExpr(
            "id", "rpad(string(id), 100, 'plain') AS text"
        )
        sums = texts.repartition(100, "id").selectExpr("sum(id)", "sum(length(text))")
        assert tuple(sums.collect()[0]) == (sum(range(rows)), 100 * rows)
        assert any(mark in file.read_bytes() for file in daemon.committed()) == is_visible


@pytest.mark.parametrize("cause", ["Connection refused", "token", "--disk"])
def test_a_job_fails_with_the_cause(tmp_path: Path, cause: str) -> None:
    token = tmp_path / "secret"
    token.write_text("the-right-one-0123456789")
    with Daemon(tmp_path, f"--token-file={token}", "--disk=1MiB") as daemon:
        if cause == "Connection refused":
            daemon.kill()
        settings = {
            "spark.shuffled.timeout": "2s",
            "spark.shuffled.token": "wrong" if cause == "token" else token.read_text(),
        }
        with (
            pytest.raises(Exception, match=f"shuffled at {daemon.address}.*{cause}"),
            session("local[2]", settings | on_shuffled(daemon.address)) as spark,
        ):
            spark.range(1_000_000).repartition(4).selectExpr("sum(id)").collect()


def test_shuffles_last_while_their_driver_lives_and_then_expire(daemon: Daemon) -> None:
    settings = on_shuffled(daemon.address) | {"spark.shuffled.lease": f"{LEASE_SECONDS}s"}
    job = textwrap.dedent(f"""
        import rig
        kept = rig.session("local", {settings}).range(9).repartition(2)
        kept.collect()
        print(flush=True)
        input()
    """)
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", job],
        cwd=Path(__file__).parent,
        stdin=pipe,
        stdout=pipe,
        start_new_session=True,
    ) as driver:
        try:
            assert driver.stdout
            assert driver.stdout.readline()
            time.sleep(3 * LEASE_SECONDS)
            assert daemon.committed()
        finally:
            os.killpg(driver.pid, signal.SIGKILL)
    wait_for(lambda: not daemon.committed(), "the lease to run out")
