import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pyspark
import pytest
from rig import Daemon, wait_for


@pytest.fixture
def daemon(tmp_path: Path) -> Iterator[Daemon]:
    with Daemon(tmp_path / "daemon") as started:
        yield started


@pytest.fixture(scope="session")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """A standalone cluster. Its two workers have different addresses, as speculation needs."""
    home = tmp_path_factory.mktemp("cluster")
    spark_home = Path(pyspark.__file__).parent
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"spark://127.0.0.1:{port}"
    with ExitStack() as stack:

        def launch(role: str, host: str, *args: str) -> None:
            command = [
                str(spark_home / "bin/spark-class"),
                f"org.apache.spark.deploy.{role}",
                "--host",
                host,
                "--webui-port",
                "0",
                *args,
            ]
            env = os.environ | {
                "SPARK_HOME": str(spark_home),
                "SPARK_LOCAL_IP": host,
                "SPARK_SCALA_VERSION": "2.13",
            }
            env["SPARK_DAEMON_JAVA_OPTS"] = (
                "-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false"
            )
            process = stack.enter_context(
                subprocess.Popen(
                    command, env=env, stderr=stack.enter_context((home / f"{host}.log").open("w"))
                )
            )
            stack.callback(process.terminate)

        launch("master.Master", "127.0.0.1", "--port", str(port))
        wait_for(lambda: "ALIVE" in (home / "127.0.0.1.log").read_text(), "Spark's master")
        for host in ("127.0.0.2", "127.0.0.3"):
            launch(
                "worker.Worker",
                host,
                "--cores",
                "1",
                "--memory",
                "1g",
                "--work-dir",
                str(home / host),
                url,
            )
        yield url
