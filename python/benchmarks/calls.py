"""Measure the client's records per second, and its CPU time per record.

Each direction runs against a Go command at the other end, through a daemon of its own:

    go build ./cmd/shuffled && python python/benchmarks/calls.py ./shuffled
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import shuffled

# A key of 10 bytes and a value of 90, as pairs and as lines that make such records.
PAIRS = [(f"key-{n:06}", f"key-{n:06} {'x' * 79}".encode()) for n in range(1000)]
LINES = b"".join(value + b"\n" for _, value in PAIRS)


@contextmanager
def running(*command: str | Path, **settings: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **settings) as process:
        try:
            yield process
        finally:
            process.kill()


def send_batch(addr: str, rounds: int) -> int:
    with shuffled.Producer("bench", consumers=1, addr=addr) as producer:
        for _ in range(rounds):
            producer.send_batch(PAIRS)
    return rounds * len(PAIRS)


def send(addr: str, rounds: int) -> int:
    with shuffled.Producer("bench", consumers=1, addr=addr) as producer:
        for _ in range(rounds):
            for key, value in PAIRS:
                producer.send(key, value)
    return rounds * len(PAIRS)


def batches(addr: str, rounds: int) -> int:
    with shuffled.Consumer("bench", addr=addr) as consumer:
        return sum(map(len, consumer.batches()))


def iterate(addr: str, rounds: int) -> int:
    with shuffled.Consumer("bench", addr=addr) as consumer:
        return sum(1 for _ in consumer)


def measure(call: Callable[[str, int], int], binary: Path, directory: Path, rounds: int) -> None:
    addr = f"unix:{directory}/{call.__name__}.sock"
    peer = ["recv", "--index=0"]
    if call in (batches, iterate):
        peer = ["send", "--consumers=1", "--key=field:1", *[str(directory / "lines")] * rounds]
    with (
        running(binary, "serve", "--listen", addr, "--admin=off", "--log-level=error"),
        running(binary, *peer, "--addr", addr, "--exchange=bench"),
    ):
        wall, cpu = time.perf_counter(), time.process_time()
        records = call(addr, rounds)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    if records != rounds * len(PAIRS):
        raise SystemExit(f"{call.__name__} saw {records} records of {rounds * len(PAIRS)}")
    print(f"{call.__name__:10} {records / wall:10,.0f} records/s {cpu / records * 1e6:5.2f} µs CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the Python client on 100-byte records.")
    parser.add_argument("binary", type=Path, help="the shuffled command")
    parser.add_argument("--thousands", type=int, default=3000, help="of records for each call")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "lines").write_bytes(LINES)
        for call in (send_batch, send, batches, iterate):
            measure(call, args.binary.resolve(), directory, args.thousands)


if __name__ == "__main__":
    main()
