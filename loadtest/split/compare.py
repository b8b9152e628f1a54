"""Times shuffled run, Polars and DuckDB in turn, as each splits one CSV file by key into 64 files.

It needs Linux, and room in TMPDIR for three times the file. `make split` runs it.
"""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import duckdb

PARTS = 64
ROW_BYTES = 60  # on average, rounded down
SAMPLE_SECONDS = 0.02
PEERS = ("polars", "duckdb")

# Orders by 100,000 customers. One note in eight needs quotes.
ORDERS = """
SELECT i AS "order",
    printf('c%06d', hash(i, 1) % 100000) AS customer,
    ['Lyon', 'Porto', 'São Paulo', 'Zürich', 'Kraków', 'Thessaloniki', 'Oslo', 'Nairobi']
        [1 + (hash(i, 2) % 8)::INT] AS city,
    DATE '2024-01-01' + (hash(i, 3) % 366)::INT AS date,
    ((hash(i, 4) % 100000) / 100)::DECIMAL(5, 2) AS amount,
    if(hash(i, 5) % 8 = 0, 'ring twice, then wait', 'leave at the door') AS note
FROM range($rows) AS numbers(i)
"""

CONTENTS = """
SELECT sum(n), sum(digest), count(DISTINCT filename), count(*) - count(DISTINCT customer)
FROM (
    SELECT filename, customer, count(*) AS n,
        sum(hash(concat_ws('|', "order", customer, city, date, amount::DOUBLE, note))) AS digest
    FROM read_csv($files, header = true, all_varchar = true, filename = true,
                  hive_partitioning = false)
    GROUP BY ALL
)
"""


@dataclass(frozen=True)
class Contents:
    rows: int
    digest: int  # of every cell, whatever the order of the rows, and with 1.50 the same as 1.5
    files: int
    divided_keys: int


@dataclass(frozen=True)
class Cost:
    seconds: float
    resident_mib: float
    own_mib: float  # without the pages of mapped files, which the system can drop


def contents(files: Path) -> Contents:
    (row,) = duckdb.execute(CONTENTS, {"files": str(files)}).fetchall()
    return Contents(*row)


def memory_mib(pid: str) -> tuple[float, float]:
    """Returns the resident and the own memory of a process and all that descend from it."""
    resident = own = 0.0
    with contextlib.suppress(OSError):  # it has just gone
        for line in Path("/proc", pid, "status").read_text().splitlines():
            if line.startswith("Rss"):
                mib = int(line.split()[1]) / 1024
                resident += mib
                own += 0 if line.startswith("RssFile") else mib
        for task in Path("/proc", pid, "task").iterdir():
            for child in (task / "children").read_text().split():
                more_resident, more_own = memory_mib(child)
                resident, own = resident + more_resident, own + more_own
    return resident, own


def measure(command: list[str]) -> Cost:
    """Runs a command. One that prints its own time is taken at its word."""
    samples: list[tuple[float, float]] = []
    ended = threading.Event()
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:

        def sample() -> None:
            while not ended.wait(SAMPLE_SECONDS):
                samples.append(memory_mib(str(process.pid)))

        threading.Thread(target=sample, daemon=True).start()
        printed, complaints = process.communicate()
    seconds = time.perf_counter() - start
    ended.set()
    if process.returncode != 0:
        sys.exit(f"{command} failed:\n{complaints.decode()}")
    return Cost(float(printed or seconds), max(s[0] for s in samples), max(s[1] for s in samples))


def compare(shuffled: str, megabytes: int, rounds: int, scratch: Path) -> dict[str, list[Cost]]:
    source, out = scratch / "orders.csv", scratch / "out"
    duckdb.execute("SET enable_progress_bar = false")
    rows = megabytes * 1_000_000 // ROW_BYTES
    duckdb.execute(f"COPY ({ORDERS}) TO $file", {"rows": rows, "file": str(source)})
    wanted = Contents(rows, contents(source).digest, PARTS, divided_keys=0)
    print(f"{rows:,} rows in {source.stat().st_size:,} bytes", file=sys.stderr)

    flags = f"run --consumers {PARTS} --jobs 2 --key csv:customer --output".split()
    commands = {"shuffled": [shuffled, *flags, f"{out}/part-{{}}.csv", str(source), "--", "cat"]}
    script = str(Path(__file__).with_name("peers.py"))
    for peer in PEERS:
        commands[peer] = [sys.executable, script, peer, str(source), str(out), str(PARTS)]

    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for turn in range(rounds):
        for name, command in commands.items():
            os.sync()  # nobody pays for another's writes
            costs[name].append(measure(command))
            print(name, costs[name][-1], file=sys.stderr)
            if turn == 0 and (got := contents(out / "**" / "*.csv")) != wanted:
                sys.exit(f"{name} wrote {got}, and not {wanted}")
            shutil.rmtree(out)
    return costs


def report(costs: dict[str, list[Cost]]) -> None:
    medians = {}
    print("| | Seconds (min to max) | Peak resident MiB | Without mapped files |")
    print("| --- | --- | --- | --- |")
    for name, runs in costs.items():
        seconds = [run.seconds for run in runs]
        m = medians[name] = Cost(
            statistics.median(seconds),
            statistics.median(run.resident_mib for run in runs),
            statistics.median(run.own_mib for run in runs),
        )
        spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
        print(f"| {name} | {m.seconds:.2f} ({spread}) | {m.resident_mib:.0f} | {m.own_mib:.0f} |")
    ours = medians["shuffled"]
    for peer in PEERS:
        theirs = medians[peer]
        print(
            f"shuffled is {theirs.seconds / ours.seconds:.2f} times as fast as {peer},",
            f"in {ours.resident_mib / theirs.resident_mib:.2f} of its resident memory,",
            f"or {ours.own_mib / theirs.own_mib:.2f} without mapped files",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shuffled", help="the command to measure")
    parser.add_argument("--megabytes", type=int, default=1000, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        report(compare(args.shuffled, args.megabytes, args.rounds, Path(scratch)))
