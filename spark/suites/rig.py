"""Daemons and Spark sessions on loopback, for the long suites."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from pyspark.sql import SparkSession

ROOT = Path(__file__).resolve().parents[2]
JAR = ROOT / "spark/target/shuffled-spark.jar"


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 180
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)


class Daemon:
    """bin/shuffled, with its data and its log under home."""

    def __init__(self, home: Path, *flags: str) -> None:
        home.mkdir(parents=True, exist_ok=True)
        self.data, self.log, self.flags = home / "data", home / "log", flags
        self.address = "127.0.0.1:0"
        self.start()

    def start(self) -> None:
        """Starts it, at the address that it had before."""
        flags = [
            f"--listen={self.address}",
            "--admin=off",
            "--log-format=json",
            f"--data-dir={self.data}",
            *self.flags,
        ]
        with self.log.open("w") as log:
            self.process = subprocess.Popen([ROOT / "bin/shuffled", "serve", *flags], stderr=log)
        wait_for(lambda: '"serving"' in self.log.read_text(), f"a serving line in {self.log}")
        serving = next(line for line in self.log.read_text().splitlines() if '"serving"' in line)
        (self.address,) = json.loads(serving)["listen"]

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def wipe(self) -> None:
        shutil.rmtree(self.data)

    def committed(self) -> list[Path]:
        return list(self.data.glob("*.data"))

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()


def on_shuffled(*addresses: str) -> dict[str, str]:
    """Returns the settings that put Spark's shuffle on those daemons."""
    return {
        "spark.jars": str(JAR),
        "spark.shuffle.manager": "dev.shuffled.spark.ShuffledShuffleManager",
        "spark.shuffle.sort.io.plugin.class": "dev.shuffled.spark.ShuffledDataIO",
        "spark.shuffled.addresses": ",".join(addresses),
    }


def session(master: str, settings: Mapping[str, str]) -> SparkSession:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    builder = SparkSession.Builder().master(master)
    quiet = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "WARN",
    }
    for key, value in {**quiet, **settings}.items():
        builder = builder.config(key, value)
    return builder.getOrCreate()
