import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import ROOT, Daemon, Proxy

from shuffled import Consumer, Producer

pytest.register_assert_rewrite("ledger")


@pytest.fixture(scope="session")
def binaries(tmp_path_factory):
    """The directory with the Go programs."""
    directory = tmp_path_factory.mktemp("bin")
    packages = ["./cmd/shuffled", "./python/tests/peer", "./examples/python-workers"]
    subprocess.run(
        ["go", "build", "-buildvcs=false", "-o", directory, *packages], cwd=ROOT, check=True
    )
    return directory


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """The paths of a self-signed certificate for 127.0.0.1, and of its key."""
    directory = tmp_path_factory.mktemp("tls")
    cert, key = directory / "tls.crt", directory / "tls.key"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    flags = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*command.split(), *flags], check=True, capture_output=True)
    return cert, key


@pytest.fixture
def on_path(binaries, monkeypatch):
    """Let Daemon find the command, which an editable install does not carry."""
    monkeypatch.setenv("PATH", str(binaries), prepend=os.pathsep)


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def new_daemon(binaries, cleanup):
    # pytest's own directories are too long for a socket's path on macOS.
    directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    numbers = itertools.count()

    def start(*flags, env=None):
        daemon = Daemon(binaries / "shuffled", directory / f"{next(numbers)}.sock", *flags, env=env)
        cleanup.callback(daemon.kill)
        return daemon

    return start


@pytest.fixture
def daemon(new_daemon):
    return new_daemon()


@pytest.fixture
def new_proxy(cleanup):
    return lambda daemon, **how: cleanup.enter_context(contextlib.closing(Proxy(daemon, **how)))


@pytest.fixture
def spawn(cleanup):
    """Start a process that ends with the test."""

    def start(*command, **settings):
        process = subprocess.Popen(list(map(str, command)), encoding="utf-8", **settings)
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        return process

    return start


@pytest.fixture
def script(spawn, tmp_path):
    """Start Python on some source, with its output in pipes."""
    numbers = itertools.count()

    def start(source, *args, **settings):
        path = tmp_path / f"script{next(numbers)}.py"
        path.write_text(source, encoding="utf-8")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return spawn(sys.executable, path, *args, cwd=tmp_path, **pipes, **settings)

    return start


@pytest.fixture
def producer(daemon, cleanup):
    """Make a producer, by default of one consumer at the test's daemon."""

    def make(exchange="x", **settings):
        client = Producer(exchange, **{"addr": daemon.addr, "consumers": 1, **settings})
        cleanup.callback(client.abort)
        return client

    return make


@pytest.fixture
def consumer(daemon, cleanup):
    """Make a consumer, by default at the test's daemon."""

    def make(exchange="x", **settings):
        client = Consumer(exchange, **{"addr": daemon.addr, **settings})
        cleanup.callback(client.close)
        return client

    return make
